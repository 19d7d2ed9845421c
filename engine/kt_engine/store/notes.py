"""The notes that a creature keeps for an audience, from one session to the next."""

import hashlib
import secrets
from dataclasses import dataclass

from kt_engine.session.parties import Audience, SessionId
from kt_engine.store.database import Database, Statement
from kt_engine.store.search.scope import of_audiences
from kt_engine.store.store import Store

_OF_AUDIENCE = "audience_kind = ? AND audience_id = ?"
_OWN = f"{_OF_AUDIENCE} AND creature = ?"


@dataclass(frozen=True, slots=True)
class MemoryNote:
    audience: Audience
    creature: str
    key: str
    text: str
    updated_at: float

    @property
    def id(self) -> str:
        """Short enough for a button. It stays the same when the text changes."""
        name = repr((self.audience.id, self.creature, self.key))
        return hashlib.sha256(name.encode()).hexdigest()[:8]


class Notes:
    """Methods that return statements are for a caller's own transaction."""

    def __init__(self, store: Store) -> None:
        self._database = store.database
        self._clock = store.clock

    async def read(
        self, audiences: tuple[Audience, ...] | None, creature: str | None = None
    ) -> list[MemoryNote]:
        """The latest first. None stands for every audience, or every creature."""
        theirs = of_audiences(audiences)
        read = self._database.scan if audiences is None else self._database.query
        rows = await read(
            "SELECT audience_kind, audience_id, creature, key, text, updated_at FROM notes"
            f" WHERE {theirs.sql} AND creature = COALESCE(?, creature)"
            " ORDER BY updated_at DESC, key",
            *theirs.values,
            creature,
        )
        return [MemoryNote(Audience(kind, id), *rest) for kind, id, *rest in rows]

    async def put(self, audience: Audience, creature: str, key: str, text: str, most: int) -> bool:
        """Add or replace a note. Returns False if it is new, and there are `most` already."""
        own = [audience.kind, audience.id, creature]
        [written] = await self._database.commit(
            Statement(
                "INSERT INTO notes SELECT ?, ?, ?, ?, ?, ?"
                f" WHERE (SELECT COUNT(*) FROM notes WHERE {_OWN}) < ?"
                f" OR EXISTS (SELECT 1 FROM notes WHERE {_OWN} AND key = ?)"
                " ON CONFLICT (audience_kind, audience_id, creature, key)"
                " DO UPDATE SET text = excluded.text, updated_at = excluded.updated_at"
                " RETURNING key",
                [*own, key, text, self._clock.now(), *own, most, *own, key],
                lock=f"notes {audience.id}",
            )
        )
        return bool(written)

    async def remove(self, audience: Audience, creature: str, key: str) -> bool:
        """Returns whether there was such a note."""
        [removed] = await self._database.commit(self.delete(audience, creature, key))
        return bool(removed)

    def delete(self, audience: Audience, creature: str, key: str) -> Statement:
        sql = f"DELETE FROM notes WHERE {_OWN} AND key = ? RETURNING key"
        return Statement(sql, [audience.kind, audience.id, creature, key])

    def erase(self, audience: Audience) -> Statement:
        """Deletes an audience's notes, whichever creature kept them."""
        return Statement(f"DELETE FROM notes WHERE {_OF_AUDIENCE}", [audience.kind, audience.id])

    def merge(self, old: Audience, new: Audience) -> list[Statement]:
        """Joins the notes of two audiences. Notes that differ under one key both stay."""
        if old == new:
            return []
        olds, news = [old.kind, old.id], [new.kind, new.id]
        twin = (
            f"SELECT 1 FROM notes twin WHERE {_OF_AUDIENCE}"
            " AND twin.creature = notes.creature AND twin.key = notes.key"
        )
        return [
            Statement(
                f"DELETE FROM notes WHERE {_OF_AUDIENCE}"
                f" AND EXISTS ({twin} AND twin.text = notes.text)",
                [*olds, *news],
            ),
            Statement(
                f"UPDATE notes SET key = key || ? WHERE {_OF_AUDIENCE} AND EXISTS ({twin})",
                [f"-{secrets.token_hex(3)}", *olds, *news],
            ),
            Statement(
                f"UPDATE notes SET audience_kind = ?, audience_id = ? WHERE {_OF_AUDIENCE}",
                [*news, *olds],
            ),
        ]


@dataclass(frozen=True, slots=True)
class Scratchpad:
    """Working notes that last only as long as their session."""

    _database: Database
    _session: SessionId

    async def read(self) -> dict[str, str]:
        sql = "SELECT key, value FROM scratchpad WHERE session = ? ORDER BY key"
        return dict(await self._database.query(sql, self._session))

    async def set(self, key: str, value: str) -> None:
        sql = "INSERT INTO scratchpad VALUES (?, ?, ?) ON CONFLICT (session, key)"
        put = Statement(f"{sql} DO UPDATE SET value = excluded.value", [self._session, key, value])
        await self._database.commit(put)

    async def delete(self, key: str | None) -> None:
        """Deletes one entry, or all of them if there is no key."""
        sql = "DELETE FROM scratchpad WHERE session = ? AND key = COALESCE(?, key)"
        await self._database.commit(Statement(sql, [self._session, key]))
