"""The terminals' chats. Each holds one session, and whoever has its lock is that session's host."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout
from pydantic import TypeAdapter

from kt_adapters import ChatId, Cursor
from kt_engine.errors import ConfigError, SessionLockedError
from kt_engine.session.parties import Audience, SessionId
from kt_engine.store.store import Store
from kt_gateway.db.conversations import Conversation, Conversations, PastSession
from kt_gateway.db.hosts import TERMINAL

_CHATS = (
    "SELECT o.chat, c.value, s.id, o.title, s.updated_at FROM session_origins o"
    " JOIN sessions s ON s.id = o.session"
    " JOIN cursors c ON c.account = o.account AND c.name = o.chat WHERE o.account = ?"
)


@dataclass(frozen=True, slots=True)
class Launch:
    """What a session was begun with, and goes on with. It is stored: add fields with defaults."""

    creature: str
    """`@package/path`, or a file's whole path."""
    folder: str
    name: str | None = None
    llm: str | None = None
    sandbox: bool = False


_LAUNCH = TypeAdapter(Launch)


@dataclass(frozen=True, slots=True)
class TerminalChat:
    id: ChatId
    launch: Launch
    session: SessionId | None = None
    title: str = ""
    updated_at: float = 0

    @property
    def cursor(self) -> Cursor:
        """As the account's cursor, the launch shares the commit that begins the session."""
        return Cursor(self.id, _LAUNCH.dump_json(self.launch).decode())


class TerminalChats:
    """Finds the stored terminal chats, and locks each to the one terminal that has it open."""

    def __init__(self, store: Store, data_dir: Path) -> None:
        self._database = store.database
        self._locks = data_dir / "terminals"

    async def latest(self, limit: int) -> list[TerminalChat]:
        return await self._select(f"ORDER BY s.updated_at DESC LIMIT {limit:d}")

    async def find(self, id: str) -> TerminalChat:
        """Find a chat by its session's id, or the start of that."""
        wanted = id.strip("` ").lower()
        found = await self._select(f"AND substr(s.id, 1, {len(wanted)}) = ? LIMIT 2", wanted)
        if len(found) != 1:
            how_many = "more than one" if found else "no"
            raise ConfigError(
                f"{how_many} terminal session has an id that starts with {json.dumps(id)}."
                " `kt resume` lists them"
            )
        return found[0]

    async def bound(self, conversation: Conversation) -> SessionId | None:
        rows = await self._database.query(
            "SELECT session FROM bindings"
            " WHERE account = ? AND chat = ? AND thread = ? AND member = ? AND creature = ?",
            *conversation.key,
        )
        return rows[0][0] if rows else None

    @contextmanager
    def lock(self, chat: TerminalChat) -> Iterator[None]:
        """The system releases the lock when its holder dies, so none is ever stale."""
        self._locks.mkdir(mode=0o700, exist_ok=True)
        try:  # `is_open` takes it for an instant
            held = FileLock(self._lock_file(chat)).acquire(timeout=0.2)
        except Timeout:
            raise SessionLockedError(
                f"session {chat.session} is open in another terminal. Leave it there first"
            ) from None
        with held:
            yield
            self._lock_file(chat).unlink(missing_ok=True)  # or a script would leave one each time

    def is_open(self, chat: TerminalChat) -> bool:
        if not self._lock_file(chat).exists():
            return False
        try:
            with FileLock(self._lock_file(chat)).acquire(blocking=False):
                return False
        except Timeout:
            return True

    def _lock_file(self, chat: TerminalChat) -> Path:
        return self._locks / f"{chat.id}.lock"

    async def _select(self, rest: str, *values: str) -> list[TerminalChat]:
        rows = await self._database.query(f"{_CHATS} {rest}", TERMINAL, *values)
        return [
            TerminalChat(id, _LAUNCH.validate_json(launch), *more) for id, launch, *more in rows
        ]


class FreeConversations(Conversations):
    """Keeps `/sessions` and `/resume` from offering what another terminal has open."""

    def __init__(self, store: Store, chats: TerminalChats) -> None:
        super().__init__(store.database)
        self._chats = chats

    async def past(self, conversation: Conversation, audience: Audience) -> list[PastSession]:
        # Any that is open is likely to be recent. For an older one, taking the lock fails.
        others = [c for c in await self._chats.latest(100) if c.id != conversation.place.chat]
        taken = {chat.session for chat in others if self._chats.is_open(chat)}
        return [s for s in await super().past(conversation, audience) if s.id not in taken]
