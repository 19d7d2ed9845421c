"""What `knowledge status`, `search` and `sync` do."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict

import typer

from kt_engine.config.hints import nearest
from kt_engine.errors import ConfigError
from kt_engine.models.catalog import Models
from kt_engine.store.store import Store
from kt_engine.tools.knowledge import indexer
from kt_engine.util.text import printable, well_formed
from kt_gateway.app.creatures import load_creatures
from kt_gateway.cli.common import Report, iso
from kt_gateway.cli.reports.progress import progress_bar
from kt_gateway.config.load import Config
from kt_gateway.core.knowledge import KnowledgeAdmin, KnowledgeResult, SourceSummary
from kt_gateway.db.storage import open_store

_NOT_INDEXED = "not indexed yet. Run `kt-gateway knowledge sync`, or start the gateway"


async def status(creature: str | None, config: Config, store: Store) -> Report:
    return _status_report(await _admin(creature, config, store).status())


async def search(question: str, creature: str | None, config: Config, store: Store) -> Report:
    admin = _admin(creature, config, store)
    for summary in await admin.status():
        if not summary.checked_at:
            typer.echo(printable(f"{summary.source} is {_NOT_INDEXED}."), err=True)
    results = await admin.search(well_formed(question))
    return Report(_paragraphs(map(_result_lines, results)), [asdict(each) for each in results])


async def sync(creature: str | None, config: Config) -> tuple[Report, bool]:
    """Returns the status afterwards, and whether a source failed."""
    async with open_store(config) as store:
        admin = _admin(creature, config, store)
        with _showing_progress() as progress:
            await admin.sync(progress)
        summaries = await admin.status()
    return _status_report(summaries), any(summary.problem for summary in summaries)


def _admin(name: str | None, config: Config, store: Store) -> KnowledgeAdmin:
    creatures = load_creatures(config, Models(config.models))
    if name and name not in creatures:
        raise ConfigError(f"there is no creature `{name}`. {nearest(name, creatures)}")
    admin = KnowledgeAdmin([creatures[name]] if name else creatures.values(), store)
    if not admin.bases:
        problem = f"`{name}` has no knowledge" if name else "no creature has knowledge"
        raise ConfigError(f"{problem}. Add `knowledge: [{{path: ./docs}}]` to a creature's config")
    return admin


@contextmanager
def _showing_progress() -> Iterator[Callable[[str, int, int], None]]:
    # The report gives each problem, which the indexer's warning would print raw.
    indexer.log.addHandler(silent := logging.NullHandler())
    try:
        with progress_bar() as bar:
            task = bar.add_task("", total=None)
            yield lambda name, done, total: bar.update(
                task, description=printable(name)[-40:], completed=done, total=total
            )
    finally:
        indexer.log.removeHandler(silent)


def _status_report(summaries: Sequence[SourceSummary]) -> Report:
    data = [asdict(s) | {"checked_at": s.checked_at and iso(s.checked_at)} for s in summaries]
    return Report(_paragraphs(map(_source_lines, summaries)), data)


def _source_lines(summary: SourceSummary) -> Iterator[str]:
    yield f"{summary.creature}: {summary.source}"
    if summary.checked_at:
        counts = f"pages: {summary.pages:,}, passages: {summary.passages:,}"
        yield f"  {counts}, checked: {iso(summary.checked_at)}"
    else:
        yield f"  It is {_NOT_INDEXED}."
    if summary.problem:
        yield f"  failed: {summary.problem}"
    for page in summary.unread:
        yield f"  not read in full: {page.location}: {page.problem}"
    if summary.skipped:
        yield f"  skipped: {summary.skipped}"


def _result_lines(result: KnowledgeResult) -> Iterator[str]:
    yield f"{result.creature}: {result.verdict}"
    for number, passage in enumerate(result.passages, 1):
        yield ""
        yield f"  [{number}] {passage.title} ({passage.url or passage.location})"
        yield from (f"      {line.expandtabs(4)}".rstrip() for line in passage.text.splitlines())


def _paragraphs(paragraphs: Iterable[Iterable[str]]) -> list[str]:
    return ["\n\n".join("\n".join(map(printable, lines)) for lines in paragraphs)]
