"""How much work is in hand, and what has been given up."""

from dataclasses import dataclass

from kt_engine.store.database import Database
from kt_engine.store.outbox import OutboxRow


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


@dataclass(frozen=True, slots=True)
class GivenUpOutputs:
    """The failed and expired outputs for one address."""

    count: int
    latest: OutboxRow


async def read_given_up(database: Database, limit: int) -> list[GivenUpOutputs]:
    """The address with the latest one comes first."""
    rows = await database.scan(
        "SELECT n, id, outlet, target, session, state, body, reason, queued_at, digest FROM ("
        " SELECT MAX(id) AS id, COUNT(*) AS n FROM outbox WHERE state IN ('failed', 'expired')"
        " GROUP BY outlet, target ORDER BY MAX(id) DESC LIMIT ?"
        ") latest JOIN outbox USING (id) ORDER BY id DESC",
        limit,
    )
    return [GivenUpOutputs(row[0], OutboxRow.from_row(row[1:])) for row in rows]
