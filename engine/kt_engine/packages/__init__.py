"""Packages of creatures, teams, skills and tools: finding them, and installing them."""

from kt_engine.packages.lookup import find_entry, get_package, list_entries, list_packages
from kt_engine.packages.manifest import Manifest
from kt_engine.packages.on_demand import ensure
from kt_engine.packages.package import Package, Provided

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
