"""People's ratings of turns, and the other reasons for which a turn waits for review."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from kt_engine.session.parties import PrincipalId, SessionId, family_of
from kt_engine.store.database import Statement, placeholders
from kt_engine.store.store import Store

Rating = Literal[1, -1]
Reason = Literal["disliked", "retried", "failed", "handed_over", "no_knowledge"]

_OF_TURN = "session = ? AND position = ?"
# Whoever has linked their accounts may have rated under an earlier id.
_BY_RATER = "(rater = ? OR rater IN (SELECT id FROM people WHERE merged_into = ?))"
_REASONS = """(
    SELECT session, position, reason, at, '' AS rater FROM turn_flags UNION ALL
    SELECT session, position, 'disliked', at, rater FROM ratings WHERE rating = -1 AND reviewed = 0
) reasons"""
# Gaps in knowledge can be many, and must not crowd out what people have complained of.
_WAITING = f"""
SELECT session, position, creature, reason, MAX(at), COUNT(DISTINCT rater)
FROM {_REASONS} JOIN sessions ON id = session
WHERE ? IN ('', reason) AND (? IN ('', creature) OR substr(creature, 1, ?) = ?)
GROUP BY session, position, creature, reason
ORDER BY reason = 'no_knowledge', MAX(at) DESC LIMIT ?
"""


@dataclass(frozen=True, slots=True)
class TurnKey:
    session: SessionId
    position: int
    """Of the event that started it."""

    @property
    def id(self) -> str:
        return f"{self.session}:{self.position}"


@dataclass(frozen=True, slots=True)
class Flag:
    turn: TurnKey
    creature: str
    """For a team's member, the team."""
    reason: Reason
    at: float
    count: int
    """How many people gave a thumbs down, or 1 for any other reason."""


class ReviewTable:
    """Stores ratings and flags. Neither holds any text."""

    def __init__(self, store: Store) -> None:
        self._database = store.database
        self._now = store.clock.now

    def rate(
        self, turn: TurnKey, asker: PrincipalId, rater: PrincipalId, rating: Rating, message: str
    ) -> Statement:
        return Statement(
            "INSERT INTO ratings SELECT id, ?, ?, ?, ?, ?, ?, 0 FROM sessions WHERE id = ?"
            " ON CONFLICT DO NOTHING",
            [turn.position, rater, rating, message, asker, self._now(), turn.session],
        )

    def withdraw(
        self, turn: TurnKey, rater: PrincipalId | None, rating: Rating, message: str
    ) -> Statement:
        """With no rater, it withdraws everyone's."""
        sql = f"DELETE FROM ratings WHERE {_OF_TURN} AND rating = ? AND message = ?"
        row = turn.session, turn.position, rating, message
        if rater:
            return Statement(f"{sql} AND {_BY_RATER}", [*row, rater, rater])
        return Statement(sql, row)

    async def rating_by(self, rater: PrincipalId, turn: TurnKey) -> Rating | None:
        sql = f"SELECT rating FROM ratings WHERE {_OF_TURN} AND {_BY_RATER}"
        rows = await self._database.query(sql, turn.session, turn.position, rater, rater)
        return rows[0][0] if rows else None

    def flag(self, turn: TurnKey, asker: PrincipalId, reason: Reason) -> Statement:
        row = turn.session, turn.position, reason, asker, self._now()
        return Statement(
            "INSERT INTO turn_flags VALUES (?, ?, ?, ?, ?) ON CONFLICT DO NOTHING", row
        )

    async def waiting(self, creature: str | None, only: Reason | None, limit: int) -> list[Flag]:
        members = f"{creature}/"
        wanted = only or "", creature or "", len(members), members
        rows = await self._database.scan(_WAITING, *wanted, limit)
        return [
            Flag(TurnKey(session, position), family_of(name), reason, at, count)
            for session, position, name, reason, at, count in rows
        ]

    def close(self, turn: TurnKey) -> list[Statement]:
        """The ratings stay, for the figures of the version that answered."""
        key = turn.session, turn.position
        return [
            Statement(f"DELETE FROM turn_flags WHERE {_OF_TURN}", key),
            Statement(f"UPDATE ratings SET reviewed = 1 WHERE {_OF_TURN}", key),
        ]


def erase_feedback(people: Sequence[PrincipalId]) -> list[Statement]:
    """Deletes the ratings that they gave, and whatever points at a turn of theirs."""
    named = ("ratings", "rater"), ("ratings", "asker"), ("turn_flags", "asker")
    return [
        Statement(f"DELETE FROM {table} WHERE {column} IN ({placeholders(people)})", people)
        for table, column in named
    ]
