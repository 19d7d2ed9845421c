"""Finds a creature's config file, or a team's recipe, from the way that it is named."""

from pathlib import Path

from kt_engine.config.files import is_file, relative
from kt_engine.config.hints import nearest
from kt_engine.errors import ConfigNotFoundError, PackagePathNotFoundError
from kt_engine.packages.lookup import Package, get_package
from kt_engine.packages.manifest import CREATURE_FILES, RECIPE_FILES, manifest_file

_FILE_NAMES = (*CREATURE_FILES, *RECIPE_FILES)


def locate(reference: str | Path, folder: Path) -> Path:
    """`reference` is `@package/path`, `@/path`, or a folder or file, relative to `folder`."""
    text = str(reference)
    if text.startswith("@"):
        return _locate_in(*_split(text, folder))
    path = folder / relative(text)
    if text.startswith("creatures/"):  # by habit, this names a folder further up
        path = next((up / text for up in (folder, *folder.parents) if (up / text).exists()), path)
    if file := _config_at(path):
        return file.resolve()
    raise ConfigNotFoundError(_absence(path, _siblings(path)))


def in_package(reference: str, folder: Path | None = None) -> Path:
    """Any file or folder, written `@package/path`, or `@/path` for the project around `folder`."""
    package, inside = _split(reference, folder or Path.cwd())
    return package.path(inside)


def _split(reference: str, folder: Path) -> tuple[Package, str]:
    name, _, inside = reference[1:].strip().replace("\\", "/").partition("/")
    return get_package(name) if name else _project(folder.resolve()), inside


def _project(folder: Path) -> Package:
    """The nearest folder with a manifest, or else the working directory."""
    return Package("", next(filter(manifest_file, (folder, *folder.parents)), Path.cwd()))


def _locate_in(package: Package, inside: str) -> Path:
    path = package.path(inside)
    if not (file := _config_at(path)):
        listed = package.provided("terrariums", "creatures")
        named = {each.entry.name: each for each in listed}
        path = named[inside].path if inside in named else path
        if not (file := _config_at(path)):
            others = {*_siblings(path), *named} - {inside} if inside else set(named)
            raise PackagePathNotFoundError(f"@{package.name}/{inside}: {_absence(path, others)}")
    return package.path(str(file.relative_to(package.root))).resolve()  # it may itself be a link


def _config_at(path: Path) -> Path | None:
    files = (path, *(path / name for name in _FILE_NAMES))
    return next(filter(is_file, files), None)


def _siblings(path: Path) -> set[str]:
    if path.is_dir():
        return set()
    return {file.parent.name for name in _FILE_NAMES for file in path.parent.glob(f"*/{name}")}


def _absence(path: Path, others: set[str]) -> str:
    problem = f"{path} holds no config.yaml" if path.is_dir() else f"there is no creature at {path}"
    return f"{problem}. {nearest(path.name, others)}" if others else problem
