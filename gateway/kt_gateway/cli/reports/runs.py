"""What `kt-gateway runs` does."""

from kt_engine.errors import ConfigError, ConflictError
from kt_engine.store.store import Store
from kt_engine.util.text import scrubbed
from kt_gateway.cli.common import Report, iso, run_facts
from kt_gateway.config.load import Config
from kt_gateway.core.runs.retry import retry_run
from kt_gateway.db.runs import Run, RunTable


async def listing(hours: float, config: Config, store: Store) -> Report:
    runs = await _failed(store, hours)
    lines = [f"{r.id}  {iso(r.due_at)}  {r.source}  {scrubbed(r.error[:200])}" for r in runs]
    return Report(lines or [f"No run has failed in {hours:g} hours."], [*map(run_facts, runs)])


async def retry(ids: list[str], hours: float, config: Config, store: Store) -> Report:
    """With no ids, it retries every run that `listing` shows."""
    runs, lines = [] if ids else await _failed(store, hours), []
    for id in ids:
        if not (run := await RunTable(store).get(id)):
            raise ConfigError(f"there is no run {id!r}. `kt-gateway runs` lists those that failed")
        runs.append(run)
    for run in runs:
        try:
            await retry_run(store, run, config.settings.outages.runs, in_bulk=not ids)
        except ConflictError as error:
            if ids:
                raise
            lines.append(f"Left out: {error}.")
    return Report([*lines, f"{len(runs) - len(lines)} will be tried again."])


async def _failed(store: Store, hours: float) -> list[Run]:
    return await RunTable(store).failed(since=store.clock.now() - hours * 3600)
