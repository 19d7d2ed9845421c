"""The browser chat's history.

Each message belongs to a conversation, which is a session, and is deleted with it. A chat shows
the conversations that it is bound to, and the messages that wait for the next one to begin.
"""

from base64 import b64decode, b64encode
from collections.abc import Sequence
from dataclasses import replace

from pydantic import TypeAdapter

from kt_adapters import ChatId, MessageGone, MessageId, ThreadId, UserId
from kt_adapters.web import OPERATOR, ChatConversation, ChatMessage, ChatState, chat_with, user_of
from kt_engine.session.parties import SessionId
from kt_engine.store.database import GuardError, Row, Statement, Value
from kt_engine.store.retiring import with_descendants
from kt_engine.store.sessions import BUSY, family
from kt_engine.store.store import Store
from kt_gateway.config.schema import WEB
from kt_gateway.db.people import People
from kt_gateway.db.session_cards import cards_of

_ENTRY = TypeAdapter(ChatMessage)
_SELECT = (
    "SELECT number, body, (SELECT MAX(number) FROM browser_messages WHERE thread = entry.id),"
    " session FROM browser_messages entry"
)
_BOUND = f"SELECT session FROM bindings WHERE account = '{WEB}' AND chat = ? AND thread = ''"
_SHOWN = f"chat = ? AND thread = '' AND (session IS NULL OR session IN ({_BOUND}))"
_PERSON = f"SELECT person FROM platform_users WHERE account = '{WEB}' AND user_id = ?"

# A message goes with the one that it is under, or else with the conversation of this chat that
# wrote it, which may have been left since, or else with the one that is open.
_INSERT = f"""
INSERT INTO browser_messages (id, chat, thread, author, body, session) VALUES (?, ?, ?, ?, ?,
    COALESCE(
        (SELECT session FROM browser_messages WHERE id = ?),
        (SELECT MAX(p.session) FROM sent_parts p WHERE p.account = '{WEB}' AND p.key = ?
            AND EXISTS (SELECT 1 FROM browser_messages WHERE session = p.session AND chat = ?)),
        (SELECT id FROM sessions WHERE id IN ({_BOUND}) ORDER BY updated_at DESC LIMIT 1)
    )
) ON CONFLICT DO NOTHING
"""
_CONVERSATIONS = f"""
SELECT id, (id IN ({_BOUND})) IS TRUE AS is_open, o.chat <> ? OR o.account <> '{WEB}'
FROM sessions JOIN session_origins o ON o.session = id WHERE audience_id = ({_PERSON})
AND (id IN ({_BOUND})
    OR EXISTS (SELECT 1 FROM browser_messages m WHERE m.session = sessions.id AND m.chat = ?))
ORDER BY is_open DESC, updated_at DESC LIMIT 30
"""
_BUSY = f"""
{family(f"SELECT session FROM bindings WHERE account = '{WEB}' AND chat = ?")}
SELECT DISTINCT thread FROM bindings WHERE account = '{WEB}' AND chat = ?
AND session IN (SELECT root FROM family JOIN sessions USING (id) WHERE {BUSY}) ORDER BY thread
"""
_THEIRS = "DELETE FROM browser_messages WHERE (chat = ? OR substr(chat, 1, ?) = ?)"
_SEPARATOR = chat_with(UserId(""), "")
_COPIES = f"""
DELETE FROM browser_messages WHERE id IN (
    SELECT key FROM sent_parts JOIN sessions s ON s.id = session
    WHERE account = '{WEB}' AND session IN {{}}
    AND (audience_kind = 'person' OR audience_id LIKE 'caller:%')
    AND NOT EXISTS (SELECT 1 FROM platform_users WHERE account = '{WEB}' AND person = audience_id
        AND substr(chat || '{_SEPARATOR}', 1, length(user_id) + 1) = user_id || '{_SEPARATOR}')
)"""
_END = 2**63 - 1


class StoredChatHistory:
    """Keeps the browser chat's messages and files in the database."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._database = store.database

    async def knows(self, user: UserId) -> bool:
        return user == OPERATOR or await People(self._store).is_paired(WEB, user)

    async def add(
        self, entry: ChatMessage, content: bytes | None = None, attached: Sequence[bytes] = ()
    ) -> ChatMessage:
        batch = [_insert(entry)]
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

    async def move_to_end(self, entry: ChatMessage) -> ChatMessage:
        sql = "DELETE FROM browser_messages WHERE id = ?"
        delete = Statement(sql, [entry.id], guard=True, lock=f"browser {entry.chat}")
        stored = Statement(f"{_SELECT} WHERE id = ?", [entry.id])
        try:
            *_, [row] = await self._database.commit(delete, _insert(entry), stored)
        except GuardError:
            raise MessageGone("the message is no longer in the browser chat") from None
        return _entry(row)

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
        where = "chat = ? AND thread = ?" if thread else _SHOWN
        sql = f"{_SELECT} WHERE {where} AND number < ? ORDER BY number DESC LIMIT ?"
        end = _END if before is None else before
        rows = await self._database.query(sql, chat, thread or chat, end, count)
        return [_entry(row) for row in reversed(rows)]

    async def state(self, chat: ChatId) -> ChatState:
        query = self._database.query
        sql = f"SELECT id FROM browser_messages WHERE {_SHOWN} ORDER BY number LIMIT 1"
        first = await query(sql, chat, chat)
        return ChatState(
            conversations=await self._conversations(chat),
            busy=tuple(thread or None for (thread,) in await query(_BUSY, chat, chat)),
            tickets=await self._tickets(user_of(chat)),
            first=first[0][0] if first else None,
        )

    async def has_messages(self, chat: ChatId) -> bool:
        sql = "SELECT 1 FROM browser_messages WHERE chat = ? LIMIT 1"
        return bool(await self._database.query(sql, chat))

    async def last_received(self) -> ChatMessage | None:
        sql = f"{_SELECT} WHERE author = 'operator' ORDER BY number DESC LIMIT 1"
        rows = await self._database.query(sql)
        return _entry(rows[0]) if rows else None

    async def _conversations(self, chat: ChatId) -> tuple[ChatConversation, ...]:
        rows = await self._database.query(_CONVERSATIONS, chat, chat, user_of(chat), chat, chat)
        facts = {id: (bool(is_open), bool(elsewhere)) for id, is_open, elsewhere in rows}
        sessions = await self._store.listing.get(*facts)
        sessions.sort(key=lambda session: session.updated_at, reverse=True)
        return tuple(
            ChatConversation(card.session.id, card.title, *facts[card.session.id])
            for card in await cards_of(self._database, sessions)
        )

    async def _tickets(self, user: UserId) -> tuple[str, ...]:
        """The operator may answer for anyone."""
        if not (waits := await self._store.waits.open()):
            return ()
        own = {person for (person,) in await self._database.query(_PERSON, user)}
        return tuple(w.ticket for w in waits if user == OPERATOR or w.principal in own)


def assign(chat: ChatId, message: MessageId, session: SessionId) -> Statement:
    """Gives a conversation the message that it is to answer, and those that have none yet."""
    sql = "UPDATE browser_messages SET session = ? WHERE id = ? OR session IS NULL AND chat = ?"
    return Statement(sql, [session, message, chat], lock=f"browser {chat}")


def erase(user: UserId) -> Statement:
    """Deletes all of a person's chats, with their files."""
    return Statement(_THEIRS, _chats_of(user))


def erase_sent(user: UserId, last_output: int) -> Statement:
    """Deletes what the outbox has put in a person's chats, up to one of its rows."""
    sql = f"{_THEIRS} AND id IN (SELECT key FROM sent_parts WHERE account = ? AND outbox_id <= ?)"
    return Statement(sql, [*_chats_of(user), WEB, last_output])


def delete_copies(sessions: Sequence[SessionId], unless: Statement | None = None) -> Statement:
    """Deletes what private sessions have put in other people's chats, such as approval requests.

    Commit it before the sessions are deleted, since an erasure cannot find those messages later.
    """
    unless = unless or Statement("FALSE")
    sql = f"{_COPIES.format(with_descendants(sessions))} AND NOT {unless.sql}"
    return Statement(sql, [*sessions, *unless.values])


def _chats_of(user: UserId) -> list[Value]:
    start = chat_with(user, "")
    return [user, len(start), start]


def _insert(entry: ChatMessage) -> Statement:
    id, chat, thread = entry.id, entry.chat, entry.thread or ""
    values = [id, chat, thread, entry.author, _body(entry), thread, id, chat, chat]
    return Statement(_INSERT, values, guard=True, lock=f"browser {chat}")


def _body(entry: ChatMessage) -> str:
    return _ENTRY.dump_json(entry, exclude={"position", "thread_end", "conversation"}).decode()


def _entry(row: Row) -> ChatMessage:
    entry = _ENTRY.validate_json(row[1])
    return replace(entry, position=row[0], thread_end=row[2] or 0, conversation=row[3])
