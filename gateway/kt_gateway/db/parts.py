"""The platform messages that an outbox row has become, or may have."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from kt_adapters import ChatId, MessageId, Place
from kt_engine.session.parties import SessionId
from kt_engine.store.database import Database, Statement, placeholders
from kt_engine.store.outbox import OUTBOX_IDS, OutboxRow
from kt_gateway.config.schema import WEB

_RECENT = 100
_OF_UNDELIVERED = f"SELECT outbox_id FROM sent_parts WHERE outbox_id IN {OUTBOX_IDS}"


@dataclass(frozen=True, slots=True)
class SentPart:
    number: int
    key: str
    tries: int
    """How many sends of it may have arrived."""
    marked_at: float
    text: str
    streaming: bool
    message: MessageId | None = None
    """None while it is not known whether it arrived."""
    final: bool = False


@dataclass(frozen=True, slots=True)
class SentMessage:
    session: SessionId | None
    creature: str | None
    thread: str
    position: int
    """A position within the turn that it is a reply of, or else 0."""


class Parts:
    """Stores which platform messages each outbox row was sent as."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def of(self, row: OutboxRow) -> dict[int, SentPart]:
        found = await self._database.query(
            "SELECT number, key, tries, marked_at, text, streaming, message, final"
            " FROM sent_parts WHERE outbox_id = ?",
            row.id,
        )
        return {
            number: SentPart(
                number, key, tries, at, json.loads(text), bool(streams), id, bool(final)
            )
            for number, key, tries, at, text, streams, id, final in found
        }

    async def sent(self, account: str, chat: ChatId, message: MessageId) -> SentMessage | None:
        """None if the message is not ours."""
        rows = await self._database.query(
            "SELECT session, creature, thread, position"
            " FROM sent_parts LEFT JOIN sessions ON id = session"
            " WHERE account = ? AND chat = ? AND message = ?",
            *(account, chat, message),
        )
        return SentMessage(*rows[0]) if rows else None

    async def in_browser(self, ids: Sequence[str]) -> list[tuple[str, ChatId, SessionId, int]]:
        """Lists the id, chat, session and position of each such message that is a turn's reply.

        There a message's id is its key, which is stored before the message is shown.
        """
        if not ids:
            return []
        return await self._database.scan(
            "SELECT shown.id, shown.chat, part.session, position FROM browser_messages shown"
            " JOIN sent_parts part ON account = ? AND part.chat = shown.chat AND key = shown.id"
            f" WHERE position > 0 AND shown.id IN ({placeholders(ids)})",
            *(WEB, *ids),
        )

    async def recent(self, account: str, place: Place) -> frozenset[MessageId]:
        rows = await self._database.query(
            "SELECT message FROM sent_parts WHERE account = ? AND chat = ? AND message IS NOT NULL"
            " ORDER BY marked_at DESC LIMIT ?",
            account,
            place.chat,
            _RECENT,
        )
        return frozenset(message for (message,) in rows)

    async def begun(self) -> set[int]:
        """The ids of the outbox rows that have a part."""
        return {id for (id,) in await self._database.query(_OF_UNDELIVERED)}

    async def previewed(self) -> set[int]:
        """The ids of the outbox rows that have a part which is shown and not final."""
        sql = f"{_OF_UNDELIVERED} AND message IS NOT NULL AND final = 0"
        return {id for (id,) in await self._database.query(sql)}

    def keep_all_but_last(self, outbox_id: int) -> Statement:
        """Makes the parts of a preview final, but for the one that was still growing."""
        return Statement(
            "UPDATE sent_parts SET final = 1 WHERE outbox_id = ? AND message IS NOT NULL"
            " AND number < (SELECT MAX(number) FROM sent_parts WHERE outbox_id = ?)",
            [outbox_id, outbox_id],
        )

    def save(self, row: OutboxRow, place: Place, part: SentPart) -> Statement:
        # A request for approval is no reply, and a digest holds the posts of several turns.
        position = 0 if row.output.choices or row.digest else row.output.position
        return Statement(
            "INSERT INTO sent_parts VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
            " ON CONFLICT (outbox_id, number) DO UPDATE SET tries = excluded.tries,"
            " marked_at = excluded.marked_at, text = excluded.text, position = excluded.position,"
            " streaming = excluded.streaming, message = excluded.message, final = excluded.final",
            [
                *(row.id, part.number, row.address.outlet, place.chat, place.thread or ""),
                *(row.session, part.key, part.tries, part.marked_at),
                json.dumps("" if part.message else part.text),
                *(int(part.streaming), part.message, int(part.final), position),
            ],
        )

    def forget(self, row: OutboxRow, number: int) -> Statement:
        return Statement(
            "DELETE FROM sent_parts WHERE outbox_id = ? AND number = ?", [row.id, number]
        )

    def allow_more_tries(self, outbox_id: int) -> Statement:
        return Statement(
            "UPDATE sent_parts SET tries = 1 WHERE outbox_id = ? AND message IS NULL", [outbox_id]
        )
