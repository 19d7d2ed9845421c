"""The browser chat's history."""

from base64 import b64decode, b64encode
from collections.abc import Sequence
from dataclasses import replace

from pydantic import TypeAdapter

from kt_adapters import ChatId, MessageId, ThreadId, UserId
from kt_adapters.web import OPERATOR, ChatMessage, chat_with
from kt_engine.store.database import GuardError, Row, Statement, Value
from kt_engine.store.store import Store
from kt_gateway.config.schema import WEB

_ENTRY = TypeAdapter(ChatMessage)
_SELECT = (
    "SELECT number, body, (SELECT MAX(number) FROM browser_messages WHERE thread = entry.id)"
    " FROM browser_messages entry"
)
_THEIRS = "DELETE FROM browser_messages WHERE (chat = ? OR substr(chat, 1, ?) = ?)"
_END = 2**63 - 1


class StoredChatHistory:
    """Keeps the browser chat's messages and files in the database."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._database = store.database

    async def knows(self, user: UserId) -> bool:
        sql = "SELECT 1 FROM pairings WHERE account = ? AND user_id = ? AND expires_at IS NULL"
        return user == OPERATOR or bool(await self._database.query(sql, WEB, user))

    async def add(
        self, entry: ChatMessage, content: bytes | None = None, attached: Sequence[bytes] = ()
    ) -> ChatMessage:
        sql = (
            "INSERT INTO browser_messages (id, chat, thread, author, body) VALUES (?, ?, ?, ?, ?)"
            " ON CONFLICT DO NOTHING"
        )
        values = [entry.id, entry.chat, entry.thread or "", entry.author, _body(entry)]
        batch = [Statement(sql, values, guard=True, lock=f"browser {entry.chat}")]
        if content is not None:
            sql = "INSERT INTO browser_files VALUES (?, ?)"
            batch.append(Statement(sql, [entry.id, b64encode(content).decode()]))
        for number, upload in enumerate(attached):
            sql = "INSERT INTO browser_uploads VALUES (?, ?, ?)"
            batch.append(Statement(sql, [entry.id, number, b64encode(upload).decode()]))
        stored = Statement(f"{_SELECT} WHERE id = ?", [entry.id])
        try:
            *_, [row] = await self._database.commit(*batch, stored)
        except GuardError:
            return await self.get(entry.id) or await self.add(entry, content, attached)
        return _entry(row)

    async def replace(self, entry: ChatMessage) -> None:
        sql = "UPDATE browser_messages SET body = ? WHERE id = ?"
        await self._database.commit(Statement(sql, [_body(entry), entry.id]))

    async def remove(self, id: MessageId) -> None:
        await self._database.commit(Statement("DELETE FROM browser_messages WHERE id = ?", [id]))

    async def get(self, id: MessageId) -> ChatMessage | None:
        rows = await self._database.query(f"{_SELECT} WHERE id = ?", id)
        return _entry(rows[0]) if rows else None

    async def content(self, id: MessageId, number: int | None = None) -> bytes | None:
        if number is None:
            sql = "SELECT content FROM browser_files WHERE message = ?"
            rows = await self._database.query(sql, id)
        else:
            sql = "SELECT content FROM browser_uploads WHERE message = ? AND number = ?"
            rows = await self._database.query(sql, id, number)
        return b64decode(rows[0][0]) if rows else None

    async def latest(
        self, thread: ThreadId | None, count: int, before: int | None, chat: ChatId
    ) -> list[ChatMessage]:
        sql = f"{_SELECT} WHERE chat = ? AND thread = ? AND number < ? ORDER BY number DESC LIMIT ?"
        end = _END if before is None else before
        rows = await self._database.query(sql, chat, thread or "", end, count)
        return [_entry(row) for row in reversed(rows)]

    async def last_received(self) -> ChatMessage | None:
        sql = f"{_SELECT} WHERE author = 'operator' ORDER BY number DESC LIMIT 1"
        rows = await self._database.query(sql)
        return _entry(rows[0]) if rows else None


def erase(user: UserId) -> Statement:
    """All of a person's chats, with their files."""
    return Statement(_THEIRS, _chats_of(user))


def erase_sent(user: UserId, last_output: int) -> Statement:
    """What the outbox has put in them, up to one of its rows."""
    sql = f"{_THEIRS} AND id IN (SELECT key FROM sent_parts WHERE account = ? AND outbox_id <= ?)"
    return Statement(sql, [*_chats_of(user), WEB, last_output])


def _chats_of(user: UserId) -> list[Value]:
    start = chat_with(user, "")
    return [user, len(start), start]


def _body(entry: ChatMessage) -> str:
    return _ENTRY.dump_json(entry, exclude={"position", "thread_end"}).decode()


def _entry(row: Row) -> ChatMessage:
    return replace(_ENTRY.validate_json(row[1]), position=row[0], thread_end=row[2] or 0)
