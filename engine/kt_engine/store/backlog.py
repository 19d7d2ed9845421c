"""How much work is in hand."""

from dataclasses import dataclass

from kt_engine.store.database import Database


@dataclass(frozen=True, slots=True)
class Backlog:
    running: int
    waiting: int
    inputs: int
    outbox: dict[tuple[str, str], int]
    """By outlet and state."""


async def read_backlog(database: Database, host: str) -> Backlog:
    [(turns, waiting, inputs)] = await database.scan(
        "SELECT COUNT(*), COUNT(wake_at), (SELECT COUNT(*) FROM inbox)"
        " FROM sessions WHERE host = ? AND turn_principal IS NOT NULL",
        host,
    )
    rows = await database.scan(
        "SELECT outlet, state, COUNT(*) FROM outbox WHERE state <> 'draft' GROUP BY state, outlet"
    )
    outbox = {(outlet, state): count for outlet, state, count in rows}
    return Backlog(turns - waiting, waiting, inputs, outbox)
