"""The browser chat's history."""

from base64 import b64decode, b64encode
from dataclasses import replace

from pydantic import TypeAdapter

from kt_adapters import MessageId, ThreadId
from kt_adapters.web import Entry
from kt_engine.store.database import Database, Row, Statement

_ENTRY = TypeAdapter(Entry)
_SELECT = (
    "SELECT number, body, (SELECT MAX(number) FROM browser_messages WHERE thread = entry.id)"
    " FROM browser_messages entry"
)
_END = 2**63 - 1


class StoredTranscript:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def add(self, entry: Entry, content: bytes | None = None) -> Entry:
        sql = (
            "INSERT INTO browser_messages (id, thread, author, body) VALUES (?, ?, ?, ?)"
            " ON CONFLICT DO NOTHING"
        )
        batch = [Statement(sql, [entry.id, entry.thread or "", entry.author, _body(entry)])]
        if content is not None:
            sql = "INSERT INTO browser_files VALUES (?, ?) ON CONFLICT DO NOTHING"
            batch.append(Statement(sql, [entry.id, b64encode(content).decode()]))
        stored = Statement(f"{_SELECT} WHERE id = ?", [entry.id])
        *_, [row] = await self._database.commit(*batch, stored)
        return _entry(row)

    async def replace(self, entry: Entry) -> None:
        sql = "UPDATE browser_messages SET body = ? WHERE id = ?"
        await self._database.commit(Statement(sql, [_body(entry), entry.id]))

    async def remove(self, id: MessageId) -> None:
        await self._database.commit(Statement("DELETE FROM browser_messages WHERE id = ?", [id]))

    async def get(self, id: MessageId) -> Entry | None:
        rows = await self._database.query(f"{_SELECT} WHERE id = ?", id)
        return _entry(rows[0]) if rows else None

    async def content(self, id: MessageId) -> bytes | None:
        rows = await self._database.query("SELECT content FROM browser_files WHERE message = ?", id)
        return b64decode(rows[0][0]) if rows else None

    async def latest(self, thread: ThreadId | None, count: int, before: int | None) -> list[Entry]:
        sql = f"{_SELECT} WHERE thread = ? AND number < ? ORDER BY number DESC LIMIT ?"
        end = _END if before is None else before
        rows = await self._database.query(sql, thread or "", end, count)
        return [_entry(row) for row in reversed(rows)]

    async def last_said(self) -> Entry | None:
        sql = f"{_SELECT} WHERE author = 'operator' ORDER BY number DESC LIMIT 1"
        rows = await self._database.query(sql)
        return _entry(rows[0]) if rows else None


def _body(entry: Entry) -> str:
    return _ENTRY.dump_json(entry, exclude={"position", "thread_end"}).decode()


def _entry(row: Row) -> Entry:
    return replace(_ENTRY.validate_json(row[1]), position=row[0], thread_end=row[2] or 0)
