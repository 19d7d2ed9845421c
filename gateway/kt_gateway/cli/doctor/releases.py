"""Whether a database's tables are those of this release. Asking does not migrate them."""

from collections.abc import Iterable
from importlib.resources import files

from kt_adapters import Finding
from kt_engine.store.database import Row

VERSIONS = "SELECT package, COUNT(*) FROM migrations GROUP BY package"

_OWNERS = {"kt_engine": "kt_engine.store", "kt_gateway": "kt_gateway.db"}


def release_finding(rows: Iterable[Row]) -> Finding:
    """From the rows of `VERSIONS`."""
    versions = {row[0]: row[1] for row in rows}
    known = {package: _latest(owner) for package, owner in _OWNERS.items()}
    for package, latest in known.items():
        if (version := versions.get(package, 0)) > latest:
            cause = (
                f"it is from a later release: it has version {version} of {package}'s tables,"
                f" and this release knows only {latest}"
            )
            return Finding("fault", cause, "Upgrade kt-gateway, or restore an earlier backup")
    if not versions:
        return Finding("ok", "its tables will be made at the first start")
    if any(versions.get(package, 0) < latest for package, latest in known.items()):
        cause = "its tables will be updated at the next start, and earlier releases then refuse it"
        return Finding("warning", cause, "Make a backup first, if you may want to go back")
    return Finding("ok", "its tables are those of this release")


def _latest(owner: str) -> int:
    scripts = (files(owner) / "migrations").iterdir()
    return max(int(script.name.partition("_")[0]) for script in scripts if script.name[0].isdigit())
