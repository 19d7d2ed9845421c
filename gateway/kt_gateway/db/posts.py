"""What runs have posted in chats, and the threads that they have opened."""

from collections.abc import Collection
from dataclasses import dataclass

from kt_adapters import MessageId, Place, ThreadId
from kt_engine.models.tokens import clipped
from kt_engine.session.parties import Address, SessionId
from kt_engine.store.database import Statement, placeholders
from kt_engine.store.store import Store

POSTS_KEPT = 10
_MOST_TOKENS = 1000
_HERE = "account = ? AND chat = ? AND thread = ?"


@dataclass(frozen=True, slots=True)
class Post:
    id: int
    session: SessionId
    author: str
    text: str
    at: float


@dataclass(frozen=True, slots=True)
class Anchor:
    """A first post, and the thread under it if there is one."""

    message: MessageId
    thread: ThreadId | None


class Posts:
    """Stores what runs have posted in chats, and the threads that they opened."""

    def __init__(self, store: Store) -> None:
        self._database = store.database
        self._now = store.clock.now

    def add(
        self, account: str, place: Place, session: SessionId, author: str, text: str
    ) -> list[Statement]:
        here = (account, place.chat, place.thread or "")
        return [
            Statement(
                "INSERT INTO posts (account, chat, thread, session, author, text, at)"
                " SELECT ?, ?, ?, id, ?, ?, ? FROM sessions WHERE id = ?",
                [*here, author, clipped(text, _MOST_TOKENS), self._now(), session],
                lock=f"posts {place.chat}",  # readers go on from the last id that they saw
            ),
            Statement(
                f"DELETE FROM posts WHERE {_HERE} AND id <= (SELECT id FROM posts"
                f" WHERE {_HERE} ORDER BY id DESC LIMIT 1 OFFSET {POSTS_KEPT})",
                [*here, *here],
            ),
        ]

    async def after(self, account: str, place: Place, last: int) -> list[Post]:
        rows = await self._database.query(
            f"SELECT id, session, author, text, at FROM posts WHERE {_HERE} AND id > ? ORDER BY id",
            *(account, place.chat, place.thread or "", last),
        )
        return [Post(*row) for row in rows]

    async def anchor(self, key: str, address: Address) -> Anchor | None:
        rows = await self._database.query(
            "SELECT message, thread FROM run_threads WHERE key = ? AND outlet = ? AND target = ?",
            *(key, address.outlet, address.target),
        )
        return Anchor(rows[0][0], rows[0][1] or None) if rows else None

    async def threads(self, keys: Collection[str], address: Address) -> dict[str, ThreadId]:
        """The threads of those keys that have one."""
        if not keys:
            return {}
        rows = await self._database.query(
            f"SELECT key, thread FROM run_threads WHERE key IN ({placeholders(keys)})"
            " AND outlet = ? AND target = ? AND thread <> ''",
            *(*keys, address.outlet, address.target),
        )
        return {row[0]: row[1] for row in rows}

    def set_anchor(
        self, key: str, address: Address, place: Place, anchor: Anchor, session: SessionId
    ) -> Statement:
        return Statement(
            "INSERT INTO run_threads SELECT ?, ?, ?, ?, ?, ?, id FROM sessions WHERE id = ?"
            " ON CONFLICT DO NOTHING",
            [
                *(key, address.outlet, address.target),
                *(anchor.message, place.chat, anchor.thread or "", session),
            ],
        )

    def drop_anchor(self, key: str, address: Address) -> Statement:
        return Statement(
            "DELETE FROM run_threads WHERE key = ? AND outlet = ? AND target = ?",
            [key, address.outlet, address.target],
        )

    async def opener_of(self, account: str, place: Place) -> tuple[SessionId, str] | None:
        """The session and the creature of the run that opened a thread, if one did."""
        rows = await self._database.query(
            "SELECT session, creature FROM run_threads JOIN sessions ON id = session"
            " WHERE outlet = ? AND chat = ? AND thread = ?",
            *(account, place.chat, place.thread),
        )
        return (rows[0][0], rows[0][1]) if rows else None
