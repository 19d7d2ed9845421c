"""Finds a creature's config file from the way that it is named."""

import os
from importlib.metadata import entry_points
from pathlib import Path

from kt_engine.config.hints import nearest
from kt_engine.errors import ConfigError, ConfigNotFoundError

_FILE_NAMES = ("config.yaml", "config.yml", "config.json", "config.toml")


def locate(reference: str | Path, folder: Path) -> Path:
    """`reference` is `@package/path`, or a folder or file, relative to `folder`."""
    text = str(reference)
    path = in_package(text) if text.startswith("@") else folder / relative(text)
    if text.startswith("creatures/"):  # by habit, this names a folder further up
        path = next((up / text for up in (folder, *folder.parents) if (up / text).exists()), path)
    for candidate in (path, *(path / name for name in _FILE_NAMES)):
        if candidate.is_file():
            return candidate.resolve()
    if path.is_dir():
        raise ConfigNotFoundError(f"{path} holds no config.yaml")
    siblings = [file.parent.name for file in path.parent.glob("*/config.*")]
    hint = f". {nearest(path.name, siblings)}" if siblings else ""
    raise ConfigNotFoundError(f"there is no creature at {path}{hint}")


def relative(text: str) -> Path:
    """A path from a config, which may have been written on Windows."""
    return Path(os.path.expanduser(text.replace("\\", "/")))  # noqa: PTH111 (it never raises)


def in_package(reference: str) -> Path:
    name, _, inside = reference[1:].partition("/")
    packages = entry_points(group="kt_engine.packages")
    if name not in packages.names:
        raise ConfigNotFoundError(
            f"no package `{name}` is installed. {nearest(name, packages.names)}"
        )
    root = Path(packages[name].load().__file__).parent.resolve()
    if not (root / inside).resolve().is_relative_to(root):
        raise ConfigError(f"{reference} leads out of its package")
    return root / inside
