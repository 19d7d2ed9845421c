"""Installs, updates and removes packages. Each change happens whole or not at all."""

import logging
import re
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from filecmp import cmp
from pathlib import Path

from kt_engine.config.files import relative
from kt_engine.errors import ConfigError, ConflictError, PackageError, PackageRefError
from kt_engine.packages import git, installed
from kt_engine.packages.dependencies import install_dependencies, missing_dependencies
from kt_engine.packages.git import without_password
from kt_engine.packages.installed import InstallRecord
from kt_engine.packages.lookup import Package, find_package, get_package
from kt_engine.packages.manifest import KINDS, read_manifest
from kt_engine.packages.marketplace import find_listing
from kt_engine.util.home import home

log = logging.getLogger(__name__)

Consent = Callable[[Sequence[str]], bool]
"""Is shown the Python dependencies that are missing, and says whether to install them."""
_LISTED = re.compile(r"@(?P<listing>(?:[\w.-]+/)?(?P<name>[\w.-]+))(?:@(?P<version>\S+))?")
_NOT_COPIED = (".git", ".venv", "venv", "__pycache__", "node_modules", ".env")


@dataclass(frozen=True, slots=True)
class PackageOrigin:
    source: str
    """As the user wrote it, but good in any working directory."""
    location: str
    is_git: bool = False
    ref: str | None = None
    pin: str | None = None
    name: str | None = None
    """An index's name for it, which wins over the manifest's so that `@name/...` works."""

    @classmethod
    def of(cls, source: str, *, refresh: bool = False) -> "PackageOrigin":
        source = source.strip()
        if source.startswith("@"):
            return cls._listed(source, refresh)
        if git.is_url(source):
            url, _, ref = source.removeprefix("git+").partition("#")
            return cls(source, url, is_git=True, ref=ref or None)
        folder = relative(source).resolve()
        if not source or not folder.is_dir():
            raise PackageRefError(
                f"there is no folder `{source}`. Give a package's folder, its git URL or `@name`"
            )
        is_bare = (folder / "HEAD").is_file() and (folder / "objects").is_dir()
        return cls(str(folder), str(folder), is_git=is_bare)

    @classmethod
    def _listed(cls, source: str, refresh: bool) -> "PackageOrigin":
        wanted = parse_listed(source)
        index, listing = find_listing(wanted["listing"], refresh=refresh)
        release, repo = listing.release(wanted["version"]), listing.repo
        if index.is_local and not git.is_url(repo):
            repo = str((Path(index.location).parent / repo).resolve())
        return cls(source, repo, True, release.tag, release.commit, listing.name)

    @property
    def last_word(self) -> str:
        """The name of a package that gives itself none."""
        word = re.split(r"[/:\\]", self.location.rstrip("/"))[-1].removesuffix(".git")
        return re.sub(r"[^\w.-]+", "-", word).strip(".-")

    def fetch(self, target: Path) -> str | None:
        """Put the files in a new folder. Returns the commit, if they came from git."""
        if self.is_git:
            return git.check_out(self.location, self.ref, self.pin, target)
        _copy(Path(self.location), target)
        return None


def parse_listed(source: str) -> re.Match[str]:
    if not (match := _LISTED.fullmatch(source)):
        raise PackageRefError(f"write `@name`, `@name@version` or `@index/name`, not `{source}`")
    return match


def _copy(folder: Path, target: Path) -> None:
    ours = (home().resolve(), installed.files_folder().resolve())  # either may lie in the folder

    def ignored(parent: str, names: list[str]) -> list[str]:
        return [name for name in names if name in _NOT_COPIED or Path(parent, name) in ours]

    try:
        shutil.copytree(folder, target, symlinks=True, ignore=ignored)
    except shutil.Error as error:
        file, _, reason = error.args[0][0]
        raise PackageError(f"{file} could not be copied: {reason}") from None
    finally:  # a copy of a read-only folder could never be removed
        for path in (target, *target.rglob("*")):
            if path.is_dir() and not path.is_symlink():
                path.chmod(path.stat().st_mode | 0o700)


@dataclass(frozen=True, slots=True)
class InstallResult:
    package: Package
    changed: bool = True
    missing: Sequence[str] = ()
    """The Python dependencies that were not consented to."""


def install(
    source: str,
    consent: Consent,
    *,
    name: str | None = None,
    editable: bool = False,
    if_absent: bool = False,
    announce: Callable[[PackageOrigin], None] = lambda origin: None,
) -> InstallResult:
    """A package from the same place is replaced. One from another place keeps its name."""
    origin = PackageOrigin.of(source)
    if editable and origin.is_git:
        raise PackageRefError("only a folder can be editable. Clone the repository first")
    announce(origin)
    with installed.changing():
        package, receipt = _stage(origin, name, editable)
        present = find_package(package.name)
        if present and if_absent:
            return InstallResult(present, changed=False)
        if present:
            _check_replaceable(present, origin)
        return _publish(package, receipt, consent)


def update(name: str, consent: Consent) -> InstallResult:
    """Install it again from its source. A version that was asked for stays as it is."""
    before = _own_receipt(name)
    origin = PackageOrigin.of(before.source, refresh=True)
    with installed.changing():
        if (current := _own_receipt(name)).source != before.source:
            raise ConflictError(f"`{name}` was installed anew meanwhile. Run the update again")
        _check_replaceable(get_package(name), origin)  # Another index may now answer for the name.
        package, receipt = _stage(origin, name, current.editable)
        same = (receipt.commit, receipt.ref) == (current.commit, current.ref)
        if current.editable or (same and _same_files(current.root(name), package.root)):
            return InstallResult(get_package(name), False, _settle_dependencies(package, consent))
        return _publish(package, receipt, consent)


def uninstall(name: str) -> None:
    """An editable package's own folder, and any Python dependencies, stay."""
    with installed.changing():
        if name not in installed.names():  # if it is, even a damaged receipt can go
            _own_receipt(name)
        installed.remove_receipt(name)


def _stage(
    origin: PackageOrigin, name: str | None, editable: bool
) -> tuple[Package, InstallRecord]:
    receipt = InstallRecord(source=origin.source, location=origin.location, ref=origin.ref)
    root = Path(origin.location)
    if not editable:
        root = installed.new_slot() / ".incoming"
        commit = origin.fetch(root)
        receipt = receipt.model_copy(update={"commit": commit, "slot": root.parent.name})
    try:
        declared = read_manifest(root).name
    except ConfigError as error:  # the copy's path would mean nothing to the reader
        problem = str(error).replace(str(root), without_password(origin.location))
        raise PackageRefError(problem) from None
    name = name or origin.name or declared or origin.last_word
    if not re.fullmatch(r"\w[\w.-]{0,99}", name):
        raise PackageRefError(
            f"`{name}` cannot be a package's name. Give it a --name of letters, digits and `._-`"
        )
    package = Package(name, root if editable else root.rename(root.with_name(name)))
    _check_contents(package, editable)
    return package, receipt


def _check_contents(package: Package, editable: bool) -> None:
    for path in () if editable else package.root.rglob("*"):
        if path.is_symlink():
            package.path(path.relative_to(package.root).as_posix())
    for each in package.provided(*KINDS):
        if not (each.module_file or each.entry.module or each.path.exists()):
            log.warning("%s is in the manifest, but its files are missing.", each.reference)
    if unsupported := package.manifest.unsupported:
        log.warning("These parts of the manifest are not used: %s.", ", ".join(unsupported))


def _check_replaceable(present: Package, origin: PackageOrigin) -> None:
    if present.keeper == "python":
        raise ConflictError(f"`{present.name}` comes with a Python library. Use another --name")
    if present.receipt and _place(present.receipt.location) != _place(origin.location):
        raise ConflictError(
            f"`{present.name}` is already installed from"
            f" {without_password(present.receipt.location)}."
            f" Run `kt uninstall {present.name}` first, or use another --name"
        )


def _place(location: str) -> str:
    return without_password(location).removeprefix("file://").rstrip("/").removesuffix(".git")


def _same_files(present: Path, fetched: Path) -> bool:
    """Python's caches aside, the two have the same files."""
    ours, theirs = (
        [p.relative_to(root) for p in sorted(root.rglob("*")) if p.is_file() and p.suffix != ".pyc"]
        for root in (present, fetched)
    )
    return ours == theirs and all(cmp(present / p, fetched / p, shallow=False) for p in ours)


def _publish(package: Package, receipt: InstallRecord, consent: Consent) -> InstallResult:
    missing = _settle_dependencies(package, consent)
    if old := installed.read_receipt(package.name):
        receipt = receipt.model_copy(update={"previous_slot": old.slot})
    installed.write_receipt(package.name, receipt)
    return InstallResult(replace(package, receipt=receipt), missing=missing)


def _settle_dependencies(package: Package, consent: Consent) -> list[str]:
    if (missing := missing_dependencies(package)) and consent(missing):
        install_dependencies(missing)
        return []
    return missing


def _own_receipt(name: str) -> InstallRecord:
    package = get_package(name)
    if not package.receipt:
        keeper = "pip" if package.keeper == "python" else "KohakuTerrarium"
        raise PackageError(f"`{name}` in {package.root} belongs to {keeper}, and is only read")
    return package.receipt
