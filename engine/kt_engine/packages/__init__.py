"""Packages of creatures, teams, skills and tools: finding them, and installing them."""

import logging
from pathlib import Path
from typing import Literal

from kt_engine.errors import InvalidRequestError
from kt_engine.packages.lookup import (
    Package,
    Provided,
    find_entry,
    find_package,
    get_package,
    list_entries,
    list_packages,
)
from kt_engine.packages.manifest import Manifest

__all__ = [
    "Manifest",
    "Package",
    "Provided",
    "ensure",
    "find_entry",
    "get_package",
    "list_entries",
    "list_packages",
]
log = logging.getLogger(__name__)


def ensure(spec: str | Path, *, deps: Literal["auto", "never"] = "never") -> str:
    """Install a folder, git URL or `@name[@version]` unless it is there, and return its name.

    `deps="auto"` is your consent to installing its Python dependencies too. Without it, those that
    are missing are named in a warning.
    """
    from kt_engine.packages.installer import install  # most programs never install anything

    if deps not in ("auto", "never"):
        raise InvalidRequestError(f'`deps` is "auto" or "never", not {deps!r}')
    if package := _present(str(spec).strip()):
        return package.name
    outcome = install(str(spec), lambda _: deps == "auto", if_absent=True)
    if outcome.missing:
        message = "`%s` was installed without %s. To add them, run `kt update %s --yes`."
        log.warning(message, outcome.package.name, ", ".join(outcome.missing), outcome.package.name)
    return outcome.package.name


def _present(source: str) -> Package | None:
    """Returns the package if it is installed, as far as can be told with no network."""
    from kt_engine.packages.installer import PackageOrigin, parse_listed

    if not source.startswith("@"):
        ours = {each.receipt.source: each for each in list_packages() if each.receipt}
        return ours.get(source) or ours.get(PackageOrigin.of(source).source)
    wanted = parse_listed(source)
    if (package := find_package(wanted["name"])) and (version := wanted["version"]):
        found = (package.receipt and package.receipt.ref) or package.manifest.version
        if found.removeprefix("v") != version.removeprefix("v"):
            log.warning("Another version is installed. To change it, run `kt install %s`.", source)
    return package
