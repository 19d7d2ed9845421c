"""Installs, updates and removes packages. Each change happens whole or not at all."""

import logging
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from filecmp import cmp
from pathlib import Path

from kt_engine.errors import ConfigError, ConflictError, PackageError, PackageRefError
from kt_engine.packages import installed
from kt_engine.packages.dependencies import install_dependencies, missing_dependencies
from kt_engine.packages.git import without_password
from kt_engine.packages.installed import InstallRecord
from kt_engine.packages.lookup import find_package, get_package
from kt_engine.packages.manifest import KINDS, read_manifest
from kt_engine.packages.origin import PackageOrigin
from kt_engine.packages.package import Package

log = logging.getLogger(__name__)

Consent = Callable[[Sequence[str]], bool]
"""Is shown the Python dependencies that are missing, and says whether to install them."""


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
) -> InstallResult:
    """A package from the same place is replaced. One from another place keeps its name."""
    origin = PackageOrigin.of(source)
    if editable and origin.is_git:
        raise PackageRefError("only a folder can be editable. Clone the repository first")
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
        receipt = receipt.model_copy(
            update={"commit": origin.fetch(root), "slot": root.parent.name}
        )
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
