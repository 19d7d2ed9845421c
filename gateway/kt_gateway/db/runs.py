"""The run history: all that a schedule, a webhook or an API caller has asked for."""

from dataclasses import dataclass
from typing import Literal

from pydantic import TypeAdapter

from kt_engine.models.messages import Usage
from kt_engine.session.inputs import Message
from kt_engine.session.parties import Address, PrincipalId, SessionId
from kt_engine.store.codec import reader_of
from kt_engine.store.database import Statement
from kt_engine.store.store import Store
from kt_engine.util.text import redact, well_formed

Ending = Literal["done", "silent", "failed", "stopped", "missed", "continued"]
Status = Literal["queued", "running", "waiting"] | Ending

_MESSAGE = TypeAdapter(Message)
_read_message = reader_of(_MESSAGE)
OUTAGE = "outage: "
"""The error of a run that waited for its model in vain begins with this."""
NOT_DELIVERED = "not delivered: "
"""The error of a run whose post was given up begins with this."""

_UNDER_WAY = "status IN ('running', 'waiting')"
_SELECT = (
    "SELECT number, id, source, session, status, due_at, finished_at, reply, error, tokens, usd"
    " FROM runs"
)


@dataclass(frozen=True, slots=True)
class Run:
    number: int
    id: str
    """Too long to guess, so it may stand for the right to see the result."""
    source: PrincipalId
    session: SessionId | None
    status: Status
    due_at: float
    finished_at: float | None
    reply: str
    error: str
    tokens: int
    usd: float

    @property
    def is_over(self) -> bool:
        return self.finished_at is not None


@dataclass(frozen=True, slots=True)
class NewRun:
    id: str
    source: PrincipalId
    key: str | None
    pool: str
    session: SessionId
    task: Message | None
    """None for a run that only posts a text, and so is over at once."""
    text: str
    timeout: float
    due_at: float
    payer: PrincipalId | None = None


@dataclass(frozen=True, slots=True)
class QueuedRun:
    id: str
    session: SessionId
    task: Message


class RunTable:
    """Reads and writes the run history."""

    def __init__(self, store: Store) -> None:
        self._database = store.database
        self._now = store.clock.now

    async def is_shared_with_a_webhook(self, session: SessionId) -> bool:
        """Whether a webhook has run in this session, or in one that it descends from."""
        sql = (
            "WITH RECURSIVE line (id) AS (SELECT id FROM sessions WHERE id = ?"
            " UNION ALL SELECT parent FROM line JOIN sessions ON sessions.id = line.id)"
            " SELECT 1 FROM line JOIN runs ON session = line.id"
            " WHERE source LIKE 'webhook:%' LIMIT 1"
        )
        return bool(await self._database.query(sql, session))

    def add(self, run: NewRun) -> Statement:
        task = _MESSAGE.dump_json(run.task).decode() if run.task else None
        home = (run.task and run.task.address) or Address("", "")
        return Statement(
            "INSERT INTO runs (id, source, key, pool, session, status, task, timeout, due_at,"
            " finished_at, reply, outlet, target, payer)"
            " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            [
                *(run.id, run.source, run.key, run.pool, run.session),
                *("queued" if task else "done", task, run.timeout, run.due_at),
                *(None if task else self._now(), well_formed(run.text)),
                *(home.outlet, home.target, run.payer),
            ],
        )

    def add_unrun(
        self, id: str, source: PrincipalId, status: Ending, why: str, due_at: float
    ) -> Statement:
        """One that never reached a session: it was missed, or could not be made."""
        return Statement(
            "INSERT INTO runs (id, source, pool, status, due_at, finished_at, error)"
            " VALUES (?, ?, '', ?, ?, ?, ?)",
            [id, source, status, due_at, self._now(), well_formed(redact(why))],
        )

    def start(self, run: str, pool_limit: int) -> Statement:
        """Other nodes start runs too, so it checks again that its session and pool have room."""
        return Statement(
            "UPDATE runs SET status = 'running', task = NULL, deadline = ? + timeout"
            " WHERE id = ? AND status = 'queued'"
            f" AND NOT EXISTS (SELECT 1 FROM runs r WHERE session = runs.session AND {_UNDER_WAY})"
            " AND (SELECT COUNT(*) FROM runs r WHERE status = 'running' AND pool = runs.pool) < ?",
            [self._now(), run, pool_limit],
            guard=True,
            lock="runs",
        )

    def set_waiting(self, run: str, waiting: bool) -> Statement:
        status = "waiting" if waiting else "running"
        return Statement(f"UPDATE runs SET status = ? WHERE id = ? AND {_UNDER_WAY}", [status, run])

    def delay(self, run: str, *, keeps_slot: bool) -> Statement:
        """It waits for a model, and its timeout stands still meanwhile."""
        sql = f"UPDATE runs SET deadline = NULL, status = ? WHERE id = ? AND {_UNDER_WAY}"
        return Statement(sql, ["running" if keeps_slot else "waiting", run])

    def end_delay(self, run: str) -> Statement:
        sql = "UPDATE runs SET deadline = ? + timeout, status = 'running'"
        return Statement(f"{sql} WHERE id = ? AND {_UNDER_WAY}", [self._now(), run])

    def requeue(self, run: str, task: Message) -> Statement:
        """A guard, which fails unless the run has failed."""
        return Statement(
            "UPDATE runs SET status = 'queued', task = ?, open_turns = 1, finished_at = NULL,"
            " reply = '', error = '' WHERE id = ? AND status = 'failed'",
            [_MESSAGE.dump_json(task).decode(), run],
            guard=True,
        )

    def charge(self, run: str, usage: Usage) -> Statement:
        sql = "UPDATE runs SET tokens = tokens + ?, usd = usd + ? WHERE id = ?"
        return Statement(sql, [usage.total_tokens, usage.usd, run])

    def answered(self, run: str, reply: str) -> Statement:
        return Statement("UPDATE runs SET reply = ? WHERE id = ?", [reply, run])

    def hand_on(self, run: str, turns: int) -> Statement:
        return Statement("UPDATE runs SET open_turns = open_turns + ? WHERE id = ?", [turns, run])

    def finish(self, run: str, *, stopped: bool = False) -> Statement:
        """Ends the run, if none of its turns is still open."""
        return Statement(
            "UPDATE runs SET finished_at = ?, deadline = NULL, status = CASE"
            " WHEN error <> '' THEN 'failed' WHEN ? = 1 OR status = 'stopped' THEN 'stopped'"
            " WHEN reply = '' THEN 'silent' ELSE 'done' END WHERE id = ? AND open_turns <= 0",
            [self._now(), int(stopped), run],
        )

    def fault(self, run: str, error: str) -> Statement:
        """Records an error, so that the run counts as failed once it has ended."""
        return Statement(
            "UPDATE runs SET error = CASE WHEN error = '' THEN ? ELSE error END,"
            " status = CASE WHEN finished_at IS NULL THEN status ELSE 'failed' END WHERE id = ?",
            [well_formed(redact(error)), run],
        )

    def redeliver(self, run: str) -> Statement:
        """Takes back the failure of a run whose fault was that a post was given up."""
        return Statement(
            "UPDATE runs SET error = '', status = CASE WHEN finished_at IS NULL THEN status"
            " WHEN reply = '' THEN 'silent' ELSE 'done' END WHERE id = ? AND error LIKE ?",
            [run, f"{NOT_DELIVERED}%"],
        )

    def call_off(self, run: str) -> Statement:
        """Guards a stop, which must not reach the session's next run."""
        sql = f"UPDATE runs SET open_turns = 0 WHERE id = ? AND {_UNDER_WAY}"
        return Statement(sql, [run], guard=True)

    def mark_continued(self, run: str) -> Statement:
        """Guards the results of a run's calls. It fails if the session has had a later run."""
        return Statement(
            "UPDATE runs SET status = 'continued' WHERE id = ? AND status IN ('done', 'silent')"
            " AND NOT EXISTS"
            " (SELECT 1 FROM runs later WHERE session = runs.session AND number > runs.number)",
            [run],
            guard=True,
        )

    def withdraw(self, run: str) -> Statement:
        return Statement(
            "UPDATE runs SET status = 'stopped', task = NULL, finished_at = ?"
            " WHERE id = ? AND status = 'queued'",
            [self._now(), run],
        )

    def stop_all_of(self, source: PrincipalId) -> Statement:
        """Ends a source's unfinished runs. Their turns need a stop of their own."""
        return Statement(
            "UPDATE runs SET status = 'stopped', task = NULL, open_turns = 0, deadline = NULL,"
            " finished_at = ? WHERE source = ? AND finished_at IS NULL",
            [self._now(), source],
        )

    async def get(self, run: str) -> Run | None:
        rows = await self._database.query(f"{_SELECT} WHERE id = ?", run)
        return Run(*rows[0]) if rows else None

    async def address_of(self, run: str) -> Address | None:
        """Where its turn answers, if anywhere."""
        sql = "SELECT outlet, target FROM runs WHERE id = ? AND outlet <> ''"
        return next((Address(*row) for row in await self._database.query(sql, run)), None)

    async def by_key(self, key: str) -> Run | None:
        sql = f"{_SELECT} WHERE key = ? ORDER BY number DESC LIMIT 1"
        return next((Run(*row) for row in await self._database.query(sql, key)), None)

    async def history(self, source: str, limit: int, before: int | None = None) -> list[Run]:
        """The latest first. `before` is a run's number."""
        sql = f"{_SELECT} WHERE source = ? AND number < ? ORDER BY number DESC LIMIT ?"
        rows = await self._database.query(sql, source, before or 2**62, limit)
        return [Run(*row) for row in rows]

    async def failed(self, since: float) -> list[Run]:
        """The oldest first, of those that reached a session."""
        sql = f"{_SELECT} WHERE status = 'failed' AND session IS NOT NULL AND finished_at >= ?"
        return [Run(*row) for row in await self._database.scan(f"{sql} ORDER BY number", since)]

    async def backlogs(self) -> dict[str, int]:
        sql = "SELECT pool, COUNT(*) FROM runs WHERE status = 'queued' GROUP BY pool"
        return dict(await self._database.query(sql))

    async def running(self, pool: str) -> int:
        sql = "SELECT COUNT(*) FROM runs WHERE status = 'running' AND pool = ?"
        return int((await self._database.query(sql, pool))[0][0])

    async def next_up(self, pool: str, limit: int) -> list[QueuedRun]:
        """The oldest that can start: those whose session has nothing else to do."""
        rows = await self._database.query(
            "SELECT id, session, task FROM runs r WHERE status = 'queued' AND pool = ?"
            f" AND NOT EXISTS (SELECT 1 FROM runs WHERE session = r.session AND {_UNDER_WAY})"
            " AND NOT EXISTS (SELECT 1 FROM sessions WHERE id = r.session AND"
            " turn_principal IS NOT NULL)"
            " ORDER BY number LIMIT ?",
            pool,
            limit,
        )
        first = {session: (id, task) for id, session, task in reversed(rows)}
        return [
            QueuedRun(id, session, _read_message(task))
            for id, session, task in rows
            if first[session][0] == id
        ]

    async def has_queued(self, pool: str) -> bool:
        sql = "SELECT 1 FROM runs WHERE status = 'queued' AND pool = ? LIMIT 1"
        return bool(await self._database.query(sql, pool))

    async def queued_in(self, session: SessionId) -> list[str]:
        sql = "SELECT id FROM runs WHERE session = ? AND status = 'queued'"
        return [id for (id,) in await self._database.query(sql, session)]

    async def under_way_at(self, address: Address) -> list[tuple[str, PrincipalId | None]]:
        """Lists the runs that answer at an address, each with the person who pays, if any."""
        sql = f"SELECT id, payer FROM runs WHERE {_UNDER_WAY} AND outlet = ? AND target = ?"
        rows = await self._database.query(sql, address.outlet, address.target)
        return [(id, payer) for id, payer in rows]

    def excuse_outage(self) -> Statement:
        """A run whose time ran out while no gateway was there gets it anew."""
        now = self._now()
        return Statement("UPDATE runs SET deadline = ? + timeout WHERE deadline < ?", [now, now])

    async def deadlines(self) -> list[tuple[float, str]]:
        """Returns the earliest deadlines, each with its run's id."""
        sql = "SELECT deadline, id FROM runs WHERE deadline IS NOT NULL ORDER BY deadline LIMIT 50"
        return [(at, run) for at, run in await self._database.query(sql)]
