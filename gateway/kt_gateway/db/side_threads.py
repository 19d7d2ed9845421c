"""Side threads: which forks are shown where."""

from dataclasses import dataclass

from kt_adapters import ChatId, Incoming, Place, ThreadId, UserId
from kt_engine.session.parties import SessionId
from kt_engine.store.database import Database, Statement, Value
from kt_engine.store.sessions import HAS_INPUT

SIDE_TITLE = "btw: "
"""How a side thread's title begins."""

_SELECT = (
    "SELECT t.session, parent, creature, t.chat, t.thread, home_thread, asker"
    " FROM side_threads t JOIN sessions ON id = t.session WHERE t.account = ? AND t.chat = ?"
)


@dataclass(frozen=True, slots=True)
class SideThread:
    session: SessionId
    parent: SessionId
    creature: str
    place: Place
    home: Place
    asker: UserId

    @property
    def is_chain(self) -> bool:
        return self.place == self.home

    @property
    def member(self) -> UserId:
        """It is bound as if it were a member of its place, apart from any other session there."""
        return UserId(f"side {self.session}")


class SideThreads:
    """Stores side threads, and finds the one that a message belongs to."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, account: str, side: SideThread) -> Statement:
        threads = side.place.thread or "", side.home.thread or ""
        return Statement(
            "INSERT INTO side_threads VALUES (?, ?, ?, ?, ?, ?)",
            [side.session, account, side.place.chat, *threads, side.asker],
        )

    def add_message(self, account: str, side: SideThread, message: Incoming) -> list[Statement]:
        """An album is recorded too, since only its first part says where it belongs."""
        sql = "INSERT INTO side_messages VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING"
        ids = filter(None, [message.id, message.album]) if side.is_chain else ()
        return [Statement(sql, [account, side.place.chat, id, side.session]) for id in ids]

    async def at_work(self, account: str, asker: UserId) -> int:
        [(count,)] = await self._database.query(
            "SELECT COUNT(*) FROM side_threads JOIN sessions ON id = session"
            " WHERE account = ? AND asker = ?"
            f" AND (turn_principal IS NOT NULL AND wake_at IS NULL OR {HAS_INPUT})",
            *(account, asker),
        )
        return int(count)

    async def in_thread(self, account: str, place: Place) -> SideThread | None:
        return await self._find(
            account, place, "t.thread = ? AND home_thread <> ?", place.thread, place.thread
        )

    async def by_message(
        self, account: str, place: Place, message: str, *, looks_ours: bool = False
    ) -> SideThread | None:
        """The chain that a message is part of.

        People can reply to one of ours before its id is on record, or to a copy whose id was lost.
        """
        key = account, place.chat
        exact = await self._find(
            account,
            place,
            "t.thread = home_thread AND t.session IN ("
            " SELECT session FROM side_messages WHERE account = ? AND chat = ? AND message = ?"
            " UNION SELECT session FROM sent_parts WHERE account = ? AND chat = ? AND message = ?)",
            *(*key, message, *key, message),
        )
        if exact or not looks_ours:
            return exact
        return await self._find(
            account, place, "t.thread = ? AND home_thread = t.thread", place.thread or ""
        )

    async def by_session(self, account: str, place: Place, session: str) -> SideThread | None:
        condition = "t.thread = ? AND t.session = ?"
        return await self._find(account, place, condition, place.thread or "", session)

    async def latest_chain(self, account: str, place: Place, asker: UserId) -> SideThread | None:
        condition = "t.thread = ? AND home_thread = t.thread AND asker = ?"
        return await self._find(account, place, condition, place.thread or "", asker)

    async def _find(
        self, account: str, place: Place, condition: str, *values: Value
    ) -> SideThread | None:
        sql = f"{_SELECT} AND {condition} ORDER BY updated_at DESC LIMIT 1"
        for session, parent, creature, chat, *threads, asker in await self._database.query(
            sql, account, place.chat, *values
        ):
            own, home = (Place(ChatId(chat), ThreadId(t) if t else None) for t in threads)
            return SideThread(session, parent, creature, own, home, asker)
        return None
