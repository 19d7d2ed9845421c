"""Chats whose id has changed. We keep to the first, so sessions, rules and files stay theirs."""

from dataclasses import replace
from typing import Self

from kt_adapters import ChatId, Place
from kt_engine.store.database import Database, Statement


class Moves:
    """Translates between a chat's first id, which we store, and its current one."""

    def __init__(self, database: Database, account: str, current: dict[ChatId, ChatId]) -> None:
        self._database = database
        self._account = account
        self._current = current
        self._first = {now: first for first, now in current.items()}

    @classmethod
    async def load(cls, database: Database, account: str) -> Self:
        sql = "SELECT first_id, current_id FROM moved_chats WHERE account = ?"
        return cls(database, account, dict(await database.query(sql, account)))

    def ours(self, place: Place) -> Place:
        return replace(place, chat=self._first[place.chat]) if place.chat in self._first else place

    def theirs(self, place: Place) -> Place:
        moved = place.chat in self._current
        return replace(place, chat=self._current[place.chat]) if moved else place

    async def record(self, old: ChatId, new: ChatId) -> None:
        first = self._first[new] = self._first.get(old, old)
        self._current[first] = new
        await self._database.commit(
            Statement(
                "INSERT INTO moved_chats VALUES (?, ?, ?)"
                " ON CONFLICT (account, first_id) DO UPDATE SET current_id = excluded.current_id",
                [self._account, first, new],
            )
        )
