"""What has lately been said and done in rooms, and how much of it each session has been shown."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Literal

from pydantic import TypeAdapter

from kt_adapters import Attachment, ChatId
from kt_engine.session.parties import Address, SessionId
from kt_engine.store.database import Statement
from kt_engine.store.store import Store
from kt_engine.util.text import well_formed

_THERE = "outlet = ? AND target = ?"
_FILES = TypeAdapter(tuple[Attachment, ...])


@dataclass(frozen=True, slots=True)
class LogSize:
    """How much is kept of each place."""

    lines: int
    characters: int
    seconds: float


RECENT = LogSize(30, 400, 3 * 86400)
"""This is as much as a creature overhears."""
ARCHIVE = LogSize(1000, 4096, 14 * 86400)
"""This stands in for the history of a platform that has none."""


@dataclass(frozen=True, slots=True)
class RoomLine:
    kind: Literal["person", "creature", "event"]
    author: str
    text: str
    session: SessionId | None = None
    """The session that already has this line in its own log."""
    user: str = ""
    """The author's id. Our own creatures have none."""
    message: str = ""
    sent_at: float | None = None
    id: int = 0
    at: float = 0.0
    """When it was stored."""
    files: tuple[Attachment, ...] = ()


@dataclass(frozen=True, slots=True)
class Perceived:
    last_line: int = 0
    snapshot: str = ""


class RoomLog:
    """Stores each room's latest lines, and how far each session has read them."""

    def __init__(self, store: Store) -> None:
        self._database = store.database
        self._now = store.clock.now

    def add(self, place: Address, line: RoomLine, size: LogSize = RECENT) -> list[Statement]:
        there, now, most = (place.outlet, place.target), self._now(), size.characters
        text = line.text if len(line.text) <= most else line.text[:most] + "…"
        files = json.dumps([asdict(file) for file in line.files], ensure_ascii=False)
        return [
            Statement(
                "INSERT INTO room_lines (outlet, target, kind, author, text, session, user_id,"
                " message, sent_at, at, files, expires_at)"
                " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                [
                    *(*there, line.kind, well_formed(line.author), well_formed(text), line.session),
                    *(line.user, line.message, line.sent_at, now, well_formed(files)),
                    now + size.seconds,
                ],
                lock=f"room {place.target}",  # readers go on from the last id that they saw
            ),
            Statement(
                f"DELETE FROM room_lines WHERE {_THERE} AND id <= (SELECT id FROM room_lines"
                f" WHERE {_THERE} ORDER BY id DESC LIMIT 1 OFFSET {size.lines})",
                [*there, *there],
            ),
            Statement("DELETE FROM room_lines WHERE expires_at < ?", [now]),
        ]

    async def lines(self, place: Address, size: LogSize = RECENT) -> Sequence[RoomLine]:
        """The latest, oldest first."""
        rows = await self._database.query(
            "SELECT kind, author, text, session, user_id, message, sent_at, id, at, files"
            f" FROM room_lines WHERE {_THERE} AND at >= ? ORDER BY id DESC LIMIT ?",
            *(place.outlet, place.target, self._now() - size.seconds, size.lines),
        )
        return [
            replace(RoomLine(*row[:-1]), files=_FILES.validate_json(row[-1])) for row in rows[::-1]
        ]

    async def is_in_use(self, place: Address, chat: ChatId) -> bool:
        """Whether people's talk is kept of the place already, or its chat has a conversation."""
        [(found,)] = await self._database.query(
            f"SELECT EXISTS (SELECT 1 FROM room_lines WHERE {_THERE} AND kind = 'person')"
            " OR EXISTS (SELECT 1 FROM bindings WHERE account = ? AND chat = ?)",
            *(place.outlet, place.target, place.outlet, chat),
        )
        return bool(found)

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
