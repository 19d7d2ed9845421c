"""Outputs that have not been delivered yet, in order for each address.

A session has at most one draft: the row under which its preview is shown. Its next output takes
that row over, so the preview becomes the reply, also after a restart.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from pydantic import TypeAdapter

from kt_engine.session.outputs import Output
from kt_engine.session.parties import Address, SessionId
from kt_engine.store.codec import reader_of
from kt_engine.store.database import Database, Row, Statement, Value, placeholders
from kt_engine.store.wakeups import Wakeups
from kt_engine.util.clock import Clock

_OUTPUT = TypeAdapter(Output)
_read_output = reader_of(_OUTPUT)
_INSERT = "INSERT INTO outbox (outlet, target, session, state, body, queued_at)"
_SELECT = "SELECT id, outlet, target, session, state, body, reason, queued_at, digest FROM outbox"
OUTBOX_IDS = "(SELECT id FROM outbox)"
_DRAFT = "session = ? AND state = 'draft'"
_PENDING = "state = 'pending' AND outlet = ? AND target = ?"


@dataclass(frozen=True, slots=True)
class OutboxRow:
    id: int
    address: Address
    session: SessionId | None
    state: Literal["draft", "pending", "failed", "expired"]
    output: Output
    reason: str
    queued_at: float
    digest: int | None = None
    """Rows with one such number are delivered as one message."""

    @classmethod
    def from_row(cls, row: Row) -> "OutboxRow":
        address, output = Address(row[1], row[2]), _read_output(row[5])
        return cls(row[0], address, row[3], row[4], output, row[6], row[7], row[8])


class Outbox:
    """Stores outputs until the host has delivered them."""

    def __init__(self, database: Database, clock: Clock, wakeups: Wakeups) -> None:
        self._database = database
        self._clock = clock
        self._wakeups = wakeups

    def post(self, address: Address, output: Output, session: SessionId | None = None) -> Statement:
        """An output that is no turn's reply: a command's answer, say."""
        return Statement(
            f"{_INSERT} VALUES (?, ?, ?, ?, ?, ?)",
            self._new(address, session, "pending", output),
            on_commit=lambda _: self._wakeups.address(address),
        )

    def post_unless_mid_turn(
        self, address: Address, output: Output, session: SessionId
    ) -> Statement:
        idle = "FROM sessions WHERE id = ? AND turn_principal IS NULL"
        return Statement(
            f"{_INSERT} SELECT ?, ?, ?, ?, ?, ? {idle}",
            [*self._new(address, None, "pending", output), session],
            on_commit=lambda _: self._wakeups.address(address),
        )

    def reply(self, session: SessionId, address: Address, output: Output) -> list[Statement]:
        """It takes over the session's draft. Delivery hears of it through the turn's signals."""
        return [
            Statement(
                f"{_INSERT} SELECT ?, ?, ?, ?, ?, ?"
                f" WHERE NOT EXISTS (SELECT 1 FROM outbox WHERE {_DRAFT})",
                [*self._new(address, session, "pending", output), session],
            ),
            self.close_draft(session, output),
        ]

    def close_draft(self, session: SessionId, output: Output) -> Statement:
        """With an empty output, delivery takes the preview down."""
        sql = f"UPDATE outbox SET state = 'pending', body = ?, queued_at = ? WHERE {_DRAFT}"
        return Statement(sql, [_OUTPUT.dump_json(output).decode(), self._clock.now(), session])

    async def draft(self, session: SessionId, address: Address, head: int) -> OutboxRow | None:
        """The session's draft, made if need be. None if its log has moved on from `head`."""
        blank = Output(position=head)
        at_head = "EXISTS (SELECT 1 FROM sessions WHERE id = ? AND head = ?)"
        *_, rows = await self._database.commit(
            # On PostgreSQL, this waits for an append that is under way.
            Statement("UPDATE sessions SET head = head WHERE id = ?", [session]),
            Statement(
                f"{_INSERT} SELECT ?, ?, ?, ?, ?, ? WHERE {at_head}"
                f" AND NOT EXISTS (SELECT 1 FROM outbox WHERE {_DRAFT})",
                [*self._new(address, session, "draft", blank), session, head, session],
            ),
            Statement(f"{_SELECT} WHERE {_DRAFT} AND {at_head}", [session, session, head]),
        )
        return OutboxRow.from_row(rows[0]) if rows else None

    def remove(self, row: int) -> Statement:
        return Statement("DELETE FROM outbox WHERE id = ?", [row])

    def discard(self, row: OutboxRow) -> Statement:
        """Removes a row that a worker may be waiting to send."""
        sql = "DELETE FROM outbox WHERE id = ?"
        return Statement(sql, [row.id], on_commit=lambda _: self._wakeups.address(row.address))

    def empty(self, row: OutboxRow) -> Statement:
        """Leaves nothing of a row to deliver but the taking down of its preview."""
        return Statement(
            "UPDATE outbox SET body = ?, queued_at = ? WHERE id = ?",
            [_OUTPUT.dump_json(Output()).decode(), self._clock.now(), row.id],
            on_commit=lambda _: self._wakeups.address(row.address),
        )

    def unchanged(self, row: OutboxRow) -> Statement:
        """Guards a commit against the row's having been removed, given up or queued anew."""
        return Statement(
            "SELECT 1 FROM outbox WHERE id = ? AND state = ? AND queued_at = ?",
            [row.id, row.state, row.queued_at],
            guard=True,
        )

    def combine(self, rows: Sequence[int], digest: int) -> Statement:
        sql = f"UPDATE outbox SET digest = ? WHERE id IN ({placeholders(rows)})"
        return Statement(sql, [digest, *rows])

    def give_up(self, row: int, state: Literal["failed", "expired"], reason: str) -> Statement:
        sql = "UPDATE outbox SET state = ?, reason = ? WHERE id = ?"
        return Statement(sql, [state, reason, row])

    def retry(self, row: int) -> Statement:
        return Statement(
            "UPDATE outbox SET state = 'pending', reason = '', queued_at = ?"
            " WHERE id = ? AND state IN ('failed', 'expired') RETURNING outlet, target",
            [self._clock.now(), row],
            guard=True,
            on_commit=lambda rows: self._wakeups.address(Address(*rows[0])),
        )

    async def pending(
        self, address: Address, known: Mapping[int, OutboxRow] | None = None
    ) -> list[OutboxRow]:
        """Rows that are `known` and unchanged are not read again, so a long queue stays cheap."""
        here, first = (address.outlet, address.target), 0
        rows: list[OutboxRow] = []
        if known:
            sql = f"SELECT id, queued_at, digest FROM outbox WHERE {_PENDING} ORDER BY id"
            for id, queued_at, digest in await self._database.query(sql, *here):
                if not (row := known.get(id)) or (row.queued_at, row.digest) != (queued_at, digest):
                    break
                rows.append(row)
                first = id
        sql = f"{_SELECT} WHERE {_PENDING} AND id > ? ORDER BY id"
        return [*rows, *map(OutboxRow.from_row, await self._database.query(sql, *here, first))]

    async def is_pending(self, row: int) -> bool:
        sql = "SELECT 1 FROM outbox WHERE id = ? AND state = 'pending'"
        return bool(await self._database.query(sql, row))

    async def waiting(self, address: Address) -> int:
        sql = f"SELECT COUNT(*) FROM outbox WHERE {_PENDING}"
        return int((await self._database.query(sql, address.outlet, address.target))[0][0])

    async def addresses(self) -> list[Address]:
        """Those with something pending."""
        sql = "SELECT DISTINCT outlet, target FROM outbox WHERE state = 'pending'"
        return [Address(*row) for row in await self._database.query(sql)]

    async def undelivered(
        self, state: str | None = None, after: int = 0, limit: int = 2**62
    ) -> list[OutboxRow]:
        """The oldest first, from after a row's id."""
        rows = await self._database.scan(
            f"{_SELECT} WHERE id > ? AND state {'=' if state else '<>'} ? ORDER BY id LIMIT ?",
            *(after, state or "draft", limit),
        )
        return [OutboxRow.from_row(row) for row in rows]

    async def last_id(self) -> int:
        return int((await self._database.query("SELECT COALESCE(MAX(id), 0) FROM outbox"))[0][0])

    async def count_given_up(self, failed_since: float, expired_since: float) -> int:
        [(count,)] = await self._database.scan(
            "SELECT COUNT(*) FROM outbox"
            " WHERE state = 'failed' AND queued_at > ? OR state = 'expired' AND queued_at > ?",
            *(failed_since, expired_since),
        )
        return int(count)

    def _new(
        self, address: Address, session: SessionId | None, state: str, output: Output
    ) -> list[Value]:
        body = _OUTPUT.dump_json(output).decode()
        return [address.outlet, address.target, session, state, body, self._clock.now()]
