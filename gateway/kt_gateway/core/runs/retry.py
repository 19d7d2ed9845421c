"""Has a run that failed tried again, for the command line and the API alike."""

from dataclasses import replace

from kt_engine.errors import ConflictError
from kt_engine.session.events import MessageHeard
from kt_engine.store.database import GuardError
from kt_engine.store.store import Store
from kt_gateway.core.runs.pools import CALLERS
from kt_gateway.db.addresses import Origin
from kt_gateway.db.runs import Run, RunTable


async def retry_run(store: Store, run: Run, wait_seconds: float, *, in_bulk: bool = False) -> None:
    """The run keeps its id and its session, and may wait `wait_seconds` for its model."""
    if run.status != "failed":
        raise ConflictError(f"run {run.id} has not failed: it is {run.status}")
    for entry in await store.log.read(run.session) if run.session else ():
        if not isinstance(entry.event, MessageHeard):
            continue
        origin = Origin.from_ref((task := entry.event.message).ref)
        if origin and origin.run and origin.run.id == run.id:
            if origin.run.pool == CALLERS and not origin.run.wait_until:
                raise ConflictError(f"run {run.id} had a caller waiting, who may have asked again")
            if in_bulk and origin.run.recurs and not await _is_latest(store, run):
                raise ConflictError(f"a later run of its schedule has taken the place of {run.id}")
            renewed = replace(origin.run, wait_until=store.clock.now() + wait_seconds, recurs=False)
            task = replace(task, ref=replace(origin, run=renewed).ref)
            try:
                await store.database.commit(RunTable(store).requeue(run.id, task))
            except GuardError:
                raise ConflictError(f"run {run.id} is being tried again already") from None
            return
    raise ConflictError(f"run {run.id} never had a task for the model, so there is none to retry")


async def _is_latest(store: Store, run: Run) -> bool:
    return [latest.id for latest in await RunTable(store).history(run.source, 1)] == [run.id]
