"""What has lately been said and done in rooms, and how much of it each session has been shown."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from kt_engine.session.parties import Address, SessionId
from kt_engine.store.database import Statement
from kt_engine.store.store import Store
from kt_engine.util.text import well_formed

KEPT = 30
_LONGEST = 400
_KEPT_SECONDS = 3 * 86400
_THERE = "outlet = ? AND target = ?"


@dataclass(frozen=True, slots=True)
class RoomLine:
    kind: Literal["person", "creature", "event"]
    author: str
    text: str
    session: SessionId | None = None
    """The session that already has this line in its own log."""
    id: int = 0
    at: float = 0.0


@dataclass(frozen=True, slots=True)
class Perceived:
    last_line: int = 0
    snapshot: str = ""


class RoomLog:
    """Stores each room's latest lines, and how far each session has read them."""

    def __init__(self, store: Store) -> None:
        self._database = store.database
        self._now = store.clock.now

    def add(self, place: Address, line: RoomLine) -> list[Statement]:
        there, now = (place.outlet, place.target), self._now()
        text = line.text if len(line.text) <= _LONGEST else line.text[:_LONGEST] + "…"
        return [
            Statement(
                "INSERT INTO room_lines (outlet, target, kind, author, text, session, at)"
                " VALUES (?, ?, ?, ?, ?, ?, ?)",
                [*there, line.kind, well_formed(line.author), well_formed(text), line.session, now],
                lock=f"room {place.target}",  # readers go on from the last id that they saw
            ),
            Statement(
                f"DELETE FROM room_lines WHERE {_THERE} AND id NOT IN"
                f" (SELECT id FROM room_lines WHERE {_THERE} ORDER BY id DESC LIMIT ?)",
                [*there, *there, KEPT],
            ),
            Statement("DELETE FROM room_lines WHERE at < ?", [now - _KEPT_SECONDS]),
        ]

    async def lines(self, place: Address) -> Sequence[RoomLine]:
        rows = await self._database.query(
            f"SELECT kind, author, text, session, id, at FROM room_lines WHERE {_THERE} AND at >= ?"
            " ORDER BY id",
            *(place.outlet, place.target, self._now() - _KEPT_SECONDS),
        )
        return [RoomLine(*row) for row in rows]

    async def perceived(self, session: SessionId) -> Perceived:
        sql = "SELECT last_line, snapshot FROM perceptions WHERE session = ?"
        rows = await self._database.query(sql, session)
        return Perceived(*rows[0]) if rows else Perceived()

    def remember(self, session: SessionId, perceived: Perceived) -> Statement:
        return Statement(
            "INSERT INTO perceptions VALUES (?, ?, ?) ON CONFLICT (session)"
            " DO UPDATE SET last_line = excluded.last_line, snapshot = excluded.snapshot",
            [session, perceived.last_line, perceived.snapshot],
        )
