"""The models that are down, and the turns that wait for them."""

from dataclasses import astuple, dataclass

from kt_engine.session.parties import SessionId
from kt_engine.store.database import Statement, Value
from kt_engine.store.store import Store

SET_ASIDE_SECONDS = 300
FOR_NON_OWNERS = " (for non-owners)"
"""Follows a model's name where its subscriptions are passed over, since it can then fail apart."""

# Runs that post in one chat go one at a time, so that they post in the order they were due.
# A release that is too far off was timed by a clock that has since been set back.
_NEXT_UP = """
SELECT session FROM delayed_turns d WHERE model = ? AND (release_at <= ? OR release_at > ?)
AND NOT EXISTS (
    SELECT 1 FROM delayed_turns WHERE place = d.place AND place <> '' AND model = d.model
    AND (due_at, session) < (d.due_at, d.session)
) ORDER BY is_run, due_at LIMIT ?
"""


@dataclass(frozen=True, slots=True)
class Outage:
    model: str
    since: float
    fault: str
    cause: str
    failed_at: float
    retry_at: float | None
    """When it is next tried. None once it has answered again."""


@dataclass(frozen=True, slots=True)
class DelayedTurn:
    session: SessionId
    model: str
    place: str
    is_run: bool
    due_at: float
    release_at: float = 0


class OutageTable:
    def __init__(self, store: Store) -> None:
        self._database = store.database
        self.changed = store.wakeups.tables["outages"]
        """Set when a delayed turn may be due for release."""

    async def record(self, outage: Outage) -> Outage:
        """Stores an outage. If the model has one already, that keeps the time when it began."""
        [[row]] = await self._database.commit(
            self._change(
                "INSERT INTO outages VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (model) DO UPDATE SET"
                " fault = excluded.fault, cause = excluded.cause, failed_at = excluded.failed_at,"
                " retry_at = excluded.retry_at RETURNING *",
                *astuple(outage),
            )
        )
        return Outage(*row)

    def answered(self, model: str, asked_at: float) -> Statement:
        """An answer to a call from before the last failure does not show that it is back."""
        sql = "UPDATE outages SET retry_at = NULL WHERE model = ? AND failed_at <= ?"
        return self._change(sql, model, asked_at)

    def probe_failed(self, model: str, now: float, retry_at: float) -> Statement:
        sql = "UPDATE outages SET failed_at = ?, retry_at = ?"
        return self._change(f"{sql} WHERE model = ? AND retry_at IS NOT NULL", now, retry_at, model)

    def retry_all_now(self) -> Statement:
        """Called after a reload, which may have mended a key or an address."""
        return self._change("UPDATE outages SET retry_at = failed_at WHERE retry_at IS NOT NULL")

    def end(self, outage: Outage) -> Statement:
        """A guard, which fails if the model has failed again since."""
        sql = "DELETE FROM outages WHERE model = ? AND failed_at = ?"
        return Statement(sql, [outage.model, outage.failed_at], guard=True)

    def forget(self, outage: Outage) -> Statement:
        """Its turns are then released, and find out for themselves how the model is."""
        return self._change("DELETE FROM outages WHERE model = ?", outage.model)

    def add_turn(self, turn: DelayedTurn) -> Statement:
        """Queues a turn. One that is queued already keeps its position."""
        return self._change(
            "INSERT INTO delayed_turns VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (session) DO UPDATE"
            " SET model = excluded.model, place = excluded.place, release_at = excluded.release_at",
            *(turn.session, turn.model, turn.place, int(turn.is_run), turn.due_at, turn.release_at),
        )

    def move_turn(self, session: SessionId, model: str) -> Statement:
        return self._change("UPDATE delayed_turns SET model = ? WHERE session = ?", model, session)

    def release(self, session: SessionId) -> Statement:
        sql = "UPDATE delayed_turns SET release_at = NULL WHERE session = ?"
        return Statement(sql, [session], guard=True)

    def remove_turn(self, session: SessionId) -> Statement:
        return self._change("DELETE FROM delayed_turns WHERE session = ?", session)

    async def get(self, model: str) -> Outage | None:
        return next((outage for outage in await self.all() if outage.model == model), None)

    async def all(self) -> list[Outage]:
        return [Outage(*row) for row in await self._database.query("SELECT * FROM outages")]

    async def awaited(self) -> dict[str, int]:
        """How many turns wait for each model."""
        sql = "SELECT model, COUNT(*) FROM delayed_turns GROUP BY model"
        return dict(await self._database.query(sql))

    async def sessions(self) -> list[SessionId]:
        sql = "SELECT session FROM delayed_turns ORDER BY is_run, due_at"
        return [session for (session,) in await self._database.query(sql)]

    async def has_earlier(self, model: str, place: str, due_at: float) -> bool:
        sql = "SELECT 1 FROM delayed_turns WHERE place = ? AND model = ? AND due_at < ? LIMIT 1"
        return bool(place and await self._database.query(sql, place, model, due_at))

    async def next_up(self, model: str, now: float, limit: int) -> list[SessionId]:
        """People come before runs."""
        rows = await self._database.query(_NEXT_UP, model, now, now + 2 * SET_ASIDE_SECONDS, limit)
        return [session for (session,) in rows]

    def _change(self, sql: str, *values: Value) -> Statement:
        return Statement(sql, values, on_commit=lambda _: self.changed.set())
