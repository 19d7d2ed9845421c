"""Finds the packages on this machine, and what they provide, with no network.

A name is sought among Python's entry points, then our own installs, then KohakuTerrarium's.
"""

import logging
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.metadata import entry_points
from pathlib import Path
from typing import Literal

from kt_engine.config.files import read_text
from kt_engine.config.hints import nearest
from kt_engine.errors import (
    KTError,
    PackageNotInstalledError,
    PackagePathNotFoundError,
    PackageRefError,
)
from kt_engine.packages import installed
from kt_engine.packages.installed import InstallRecord
from kt_engine.packages.manifest import Kind, Manifest, ManifestItem, read_manifest

log = logging.getLogger(__name__)

_GROUP = "kt_engine.packages"


@dataclass(frozen=True)
class Package:
    name: str
    root: Path
    """Absolute, with no links left in it."""
    keeper: Literal["kt", "python", "kohakuterrarium"] = "kt"
    """What installed it. Only our own can be updated or removed."""
    receipt: InstallRecord | None = None

    @cached_property
    def manifest(self) -> Manifest:
        self._require_root()
        return read_manifest(self.root)

    def path(self, inside: str) -> Path:
        """It need not exist, but it may not leave the root."""
        self._require_root()
        return confined(self.root, inside, f"@{self.name}/{inside}")

    def provided(self, *kinds: Kind) -> list["Provided"]:
        return [
            Provided(self, kind, entry) for kind in kinds for entry in self.manifest.entries(kind)
        ]

    def _require_root(self) -> None:
        if not self.root.is_dir():
            raise PackagePathNotFoundError(
                f"the package `{self.name}` was in {self.root}, which is gone."
                " Put it back, or uninstall the package and install it again"
            )


@dataclass(frozen=True, slots=True)
class Provided:
    """An entry of some package's manifest."""

    package: Package
    kind: Kind
    entry: ManifestItem

    @property
    def reference(self) -> str:
        return f"@{self.package.name}/{self.entry.name}"

    @property
    def path(self) -> Path:
        """Where a creature, team, skill or prompt lies."""
        return self.package.path(self.entry.path or f"{self.kind}/{self.entry.name}")

    @property
    def module_file(self) -> Path | None:
        """None if the module is not among the package's files: a dependency may bring it."""
        if not (module := self.entry.module):
            return None
        stem = module.replace(".", "/")
        names = [f"{top}{stem}{end}" for top in ("", "src/") for end in (".py", "/__init__.py")]
        files = map(self.package.path, [module] if module.endswith(".py") else names)
        return next((file for file in files if file.is_file()), None)


def confined(root: Path, inside: str, reference: str) -> Path:
    """`root / inside`, unless `..`, a leading slash or a link takes that out of the root."""
    path = root / inside.replace("\\", "/")
    if "\0" in inside or not Path(os.path.realpath(path)).is_relative_to(root):
        raise PackageRefError(f"{reference} leads out of its package, which is {root}")
    return path


def find_package(name: str) -> Package | None:
    with suppress(KeyError):
        return Package(name, _root_in_python(name), "python")
    if name in installed.names() and (receipt := installed.read_receipt(name)):
        return Package(name, receipt.root(name), "kt", receipt)
    if path := _of_kohakuterrarium().get(name):
        root = Path(read_text(path).strip()) if path.is_file() else path
        return Package(name, (path.parent / root).resolve(), "kohakuterrarium")
    return None


@cache
def _root_in_python(name: str) -> Path:
    """Looking reads every distribution's metadata. A `KeyError` is not cached."""
    return Path(entry_points(group=_GROUP)[name].load().__file__).parent.resolve()


def get_package(name: str) -> Package:
    if package := find_package(name):
        return package
    raise PackageNotInstalledError(
        f"no package `{name}` is installed. {nearest(name, _names())}"
        f" To get it, run `kt install @{name}`, or `kt install` with its git URL or folder"
    )


def list_packages() -> list[Package]:
    """One that is broken is left out with a warning, so that it does not break the rest."""
    return list(_sound_packages())


def list_entries(kind: Kind) -> list[Provided]:
    return [found for package in list_packages() for found in package.provided(kind)]


def find_entry(kind: Kind, name: str) -> Provided | None:
    """`name` is an entry's own, or `@package/name`, which settles a clash between two packages."""
    if name.startswith("@"):
        package, _, name = name[1:].partition("/")
        candidates = get_package(package).provided(kind)
    else:
        candidates = list_entries(kind)
    found = {each.reference: each for each in candidates if each.entry.name == name}
    if len(found) > 1:
        choices = " or ".join(f"`{reference}`" for reference in found)
        raise PackageRefError(f"`{name}` is among the {kind} of several packages. Write {choices}")
    return next(iter(found.values()), None)


def _sound_packages() -> Iterator[Package]:
    for name in _names():
        try:
            if (package := find_package(name)) and package.manifest:
                yield package
        except KTError as error:
            log.warning("Skipped the package `%s`: %s", name, error)


def _names() -> list[str]:
    return sorted({*entry_points(group=_GROUP).names, *installed.names(), *_of_kohakuterrarium()})


def _of_kohakuterrarium() -> dict[str, Path]:
    """Each is a folder or, if editable, a `.link` file that holds a folder's path."""
    home = os.environ.get("KT_CONFIG_DIR") or "~/.kohakuterrarium"
    try:
        paths = sorted((Path(home).expanduser().absolute() / "packages").glob("[!.]*"))
    except (OSError, RuntimeError):  # a service's user may have no home
        return {}
    folders = {path.name: path for path in paths if path.is_dir()}
    return folders | {path.stem: path for path in paths if path.suffix == ".link"}
