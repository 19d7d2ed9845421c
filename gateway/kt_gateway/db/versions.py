"""The versions of each creature that have been live, and how their turns went."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise

from kt_engine.creature.creature import Creature
from kt_engine.session.events import LogEntry, TurnFinished
from kt_engine.session.parties import SessionId, family_of
from kt_engine.store.database import Database, Statement
from kt_engine.store.journal import Journal
from kt_gateway.db.turn_totals import FIGURES, figures_of

KEPT = 100
"""How many versions of one creature are kept."""

_ADD_TURN = f"""
INSERT INTO turn_versions
    (session, position, creature, version, seconds, counted, failed, timed, tokens, usd)
SELECT ?, ?, ?, ?, seconds, {FIGURES}
"""
_GO_LIVE = """
INSERT INTO creature_versions VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (creature, version)
DO UPDATE SET reference = excluded.reference, texts = excluded.texts, live_at = excluded.live_at
"""
_LATEST = "FROM creature_versions WHERE creature = ? ORDER BY live_at DESC LIMIT ?"
_RATED = """
SELECT rating, COUNT(*) FROM (
    SELECT DISTINCT session, position, rater, rating
    FROM ratings JOIN turn_versions USING (session, position) WHERE creature = ? AND version = ?
) given GROUP BY rating
"""
_TURNS = """
SELECT SUM(counted), SUM(failed), SUM(timed), SUM(seconds), SUM(tokens), SUM(usd)
FROM turn_versions WHERE creature = ? AND version = ?
"""
# The turn before the stretch is there to compare its first one with.
_IN_STRETCH = """
SELECT position, version FROM turn_versions WHERE session = ? AND position <= ? AND position >=
    COALESCE((SELECT MAX(position) FROM turn_versions WHERE session = ? AND position < ?), 0)
ORDER BY position
"""


@dataclass(frozen=True, slots=True)
class StoredVersion:
    id: str
    model: str
    reference: str
    """How the config named the creature."""
    live_at: float
    """When it last went live."""


@dataclass(frozen=True, slots=True)
class VersionTotals:
    """Of the turns whose sessions have not been deleted."""

    turns: int
    failed: int
    timed: int
    seconds: float
    tokens: int
    usd: float
    liked: int
    disliked: int

    @property
    def mean_seconds(self) -> float | None:
        return self.seconds / self.timed if self.timed else None

    @property
    def mean_tokens(self) -> int | None:
        return round(self.tokens / self.turns) if self.turns else None

    @property
    def mean_usd(self) -> float | None:
        return self.usd / self.turns if self.turns else None


def record_version(creatures: Mapping[str, Creature], journal: Journal, entry: LogEntry) -> None:
    """With `creatures` bound, this is a recorder for the worker that runs those creatures."""
    if not isinstance(entry.event, TurnFinished):
        return
    session = journal.session
    if (creature := creatures.get(family_of(session.creature))) and creature.version:
        turn = session.id, journal.turn.position, creature.name, creature.version.id
        journal.write(Statement(_ADD_TURN, [*turn, *figures_of(journal, entry.event, entry.at)]))


class VersionTable:
    """Stores the versions with their encrypted texts, and reads the figures of their turns."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def go_live(self, creature: str, version: StoredVersion, texts: str) -> list[Statement]:
        row = creature, version.id, version.model, version.reference, texts, version.live_at
        too_old = f"creature = ? AND version NOT IN (SELECT version {_LATEST})"
        return [
            Statement(_GO_LIVE, row, lock=f"versions {creature}"),
            Statement(f"DELETE FROM creature_versions WHERE {too_old}", [creature, creature, KEPT]),
        ]

    async def latest(self, creature: str, count: int = KEPT) -> list[StoredVersion]:
        sql = f"SELECT version, model, reference, live_at {_LATEST}"
        return [StoredVersion(*row) for row in await self._database.query(sql, creature, count)]

    async def files(self, creature: str) -> list[tuple[str, str, str]]:
        """Returns each version's id, reference and encrypted texts."""
        sql = "SELECT version, reference, texts FROM creature_versions WHERE creature = ?"
        return list(await self._database.scan(sql, creature))

    async def totals(self, creature: str, version: str) -> VersionTotals:
        [sums] = await self._database.scan(_TURNS, creature, version)
        rated: dict[int, int] = dict(await self._database.scan(_RATED, creature, version))
        turns, failed, timed, seconds, tokens, usd = (total or 0 for total in sums)
        figures = int(turns), int(failed), int(timed), seconds, int(tokens), usd
        return VersionTotals(*figures, liked=rated.get(1, 0), disliked=rated.get(-1, 0))

    async def changes(self, session: SessionId, first: int, last: int) -> dict[int, str]:
        """The version of each turn in a stretch of a log, if the turn before had another."""
        rows = await self._database.query(_IN_STRETCH, session, last, session, first)
        return {position: new for (_, old), (position, new) in pairwise(rows) if new != old}
