"""A package that is on this machine, and the paths within it."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

from kt_engine.errors import PackagePathNotFoundError, PackageRefError
from kt_engine.packages.installed import InstallRecord
from kt_engine.packages.manifest import Kind, Manifest, ManifestItem, read_manifest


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
        """Of a creature, team, skill or prompt."""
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
