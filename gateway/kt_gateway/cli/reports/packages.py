"""What the subcommands for packages ask and print."""

import logging
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import typer

from kt_engine.packages import Package, get_package, list_packages, marketplace
from kt_engine.packages.dependencies import missing_dependencies
from kt_engine.packages.git import without_password
from kt_engine.packages.index import Listing
from kt_engine.packages.installer import Consent, InstallResult, PackageOrigin
from kt_engine.packages.manifest import KINDS
from kt_engine.util.text import scrubbed
from kt_gateway.cli.common import Report


@contextmanager
def printing_warnings() -> Iterator[None]:
    """Print what the package code logs as plain lines."""
    logger, handler = logging.getLogger("kt_engine.packages"), _Warnings()
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)


def _show(lines: Iterable[str], data: object = None, as_json: bool = False) -> None:
    Report([*map(_harmless, lines)], data).print(as_json)


def consent(yes: bool, no_deps: bool) -> Consent:
    if yes and no_deps:
        raise typer.BadParameter("give --yes or --no-deps, not both")

    def ask(requirements: Sequence[str]) -> bool:
        _show(["It needs these Python libraries:", *(f"  {r}" for r in requirements)])
        if yes or no_deps:
            return yes
        if not sys.stdin.isatty():
            typer.echo("There is no terminal to ask on.")
            return False
        try:
            return typer.confirm(f"Install them into {sys.prefix}? This can run their code")
        except typer.Abort:
            raise KeyboardInterrupt from None

    return ask


def fetching(origin: PackageOrigin) -> None:
    """Says what an index's name stands for, before any of its code is here."""
    if origin.name:
        _show([f"Fetching {origin.name} {origin.ref} from {without_password(origin.location)}"])


def installed(outcome: InstallResult) -> None:
    package = outcome.package
    _show([f"Installed {_title(package)}.", *_runnable(package), *_still_needed(outcome)])


def updated(outcome: InstallResult) -> None:
    title = _title(outcome.package)
    line = f"Updated to {title}." if outcome.changed else f"Up to date: {title}."
    _show([line, *_still_needed(outcome)])


@printing_warnings()
def packages(as_json: bool) -> None:
    found = list_packages()
    lines = [line for each in found for line in (_title(each), *_runnable(each))]
    _show(lines, [_facts(each) for each in found], as_json)


@printing_warnings()
def package(name: str, as_json: bool) -> None:
    found = get_package(name)
    lines = [_title(found), found.manifest.description, f"folder: {found.root}"]
    for kind in KINDS:
        if entries := found.manifest.entries(kind):
            lines += [f"{kind}:", *(f"  {each.name}  {each.description}" for each in entries)]
    if missing := missing_dependencies(found):
        lines.append(f"missing Python libraries: {', '.join(missing)}")
    _show(list(filter(None, lines)), _facts(found) | {"missing_dependencies": missing}, as_json)


@printing_warnings()
def indexes(as_json: bool) -> None:
    rows = [(source.name, without_password(source.location)) for source in marketplace.sources()]
    lines = [f"{name}  {location}" for name, location in rows]
    data = [{"name": name, "location": location} for name, location in rows]
    _show(lines, data, as_json)


@printing_warnings()
def search(query: str, as_json: bool) -> None:
    found = marketplace.search(query)
    lines = [f"@{source.name}/{each.name}  {each.description}" for source, each in found]
    _show(lines or ["No package matches."], [_listed(*pair) for pair in found], as_json)


@printing_warnings()
def listing(name: str, as_json: bool) -> None:
    source, found = marketplace.find_listing(name)
    facts = _listed(source, found)
    keys = ("repo", "author", "license", "homepage")
    lines = [f"@{source.name}/{found.name}  {found.description}"]
    lines += [*(f"{key}: {facts[key]}" for key in keys if facts[key]), "versions:"]
    for release in found.versions:
        words = (release.tag, release.released, "yanked" if release.yanked else "", release.notes)
        lines.append(f"  {'  '.join(filter(None, words))}")
    _show(lines, facts, as_json)


def _title(package: Package) -> str:
    if not (receipt := package.receipt):
        origin = "from Python" if package.keeper == "python" else "from KohakuTerrarium, read-only"
    else:
        origin = f"{'editable in' if receipt.editable else 'from'} {receipt.source}"
        origin += f" at {receipt.commit[:12]}" if receipt.commit else ""
    words = (package.name, package.manifest.version, f"({without_password(origin)})")
    return " ".join(filter(None, words))


def _runnable(package: Package) -> list[str]:
    found = package.provided("creatures", "terrariums")
    return [f"  {each.reference}  {each.entry.description}" for each in found]


def _still_needed(outcome: InstallResult) -> list[str]:
    command = f"kt update {outcome.package.name} --yes"
    line = f"Its Python libraries were not installed. To add them, run `{command}`."
    return [line] if outcome.missing else []


def _facts(package: Package) -> dict[str, object]:
    manifest, receipt = package.manifest, package.receipt
    return {
        "name": package.name,
        "version": manifest.version,
        "description": manifest.description,
        "path": str(package.root),
        "installed_by": package.keeper,
        "source": receipt and without_password(receipt.source),
        "ref": receipt and receipt.ref,
        "commit": receipt and receipt.commit,
        "editable": bool(receipt and receipt.editable),
        **{kind: [entry.name for entry in manifest.entries(kind)] for kind in KINDS},
    }


def _listed(source: marketplace.Marketplace, found: Listing) -> dict[str, object]:
    return {"index": source.name, **found.model_dump(), "repo": without_password(found.repo)}


def _harmless(line: str) -> str:
    """A stranger's text must not move the cursor, or pose as a line of ours."""
    return scrubbed(line).rstrip()


class _Warnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        typer.echo(f"Warning: {_harmless(record.getMessage())}", err=True)
