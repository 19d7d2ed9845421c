"""Replays, with the turns that each is to run and the comparisons that it has made."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from kt_engine.errors import NotFoundError
from kt_engine.session.parties import PrincipalId, SessionId
from kt_engine.store.database import Row, Statement, Value, placeholders
from kt_engine.store.sessions import IN_REACH
from kt_engine.store.store import Store

GATEWAY = "gateway"
"""The runner of the replays that are started in Studio."""
KEPT = 20
"""How many replays of one creature are kept."""

ReplayState = Literal["ready", "running", "stopped", "done"]

_SILENT_SECONDS = 600  # A command that has begun no turn for so long has been killed.
_TURNS = f"(SELECT t.* FROM replayed_turns t JOIN sessions ON id = session WHERE {IN_REACH}) turns"
_REPLAYS = f"""
SELECT id, creature, change, version, runner, problem, created_at, updated_at,
    COUNT(session), COUNT(comparison),
    SUM(CASE WHEN comparison IS NULL THEN tokens END),
    SUM(CASE WHEN comparison IS NULL THEN usd END)
FROM replays LEFT JOIN {_TURNS} ON replay = id WHERE {{}} GROUP BY id ORDER BY created_at DESC
"""


class Change(BaseModel, frozen=True):
    """What is tried in place of a creature as it is. It is stored: add fields with defaults."""

    folder: str | None = None
    """The full path of another creature's config."""
    draft: bool = False
    llm: str | None = None

    def __str__(self) -> str:
        file = self.folder and "/".join(Path(self.folder).parts[-2:])
        parts = ["its draft" if self.draft else file, self.llm and f"the model {self.llm}"]
        return " and ".join(filter(None, parts)) or "its present files"


@dataclass(frozen=True, slots=True)
class PlannedTurn:
    session: SessionId
    position: int
    principal: PrincipalId
    tokens: int
    usd: float | None


@dataclass(frozen=True, slots=True)
class Replay:
    id: str
    creature: str
    change: Change
    version: str
    state: ReplayState
    problem: str
    created_at: float
    turns: int
    compared: int
    tokens: int
    usd: float | None
    """These two estimate what the turns that are left will cost."""

    @property
    def left(self) -> int:
        return self.turns - self.compared


class ReplayTable:
    """Stores replays. A turn of a session that is being deleted is in none of them."""

    def __init__(self, store: Store) -> None:
        self._database, self._clock = store.database, store.clock
        self.changed = store.wakeups.tables["replays"]
        """Set when the gateway may have a replay to run."""

    def add(
        self, id: str, creature: str, change: Change, version: str, turns: Sequence[PlannedTurn]
    ) -> list[Statement]:
        now = self._clock.now()
        add_turn = (
            "INSERT INTO replayed_turns SELECT ?, id, ?, ?, ?, ?, NULL FROM sessions WHERE id = ?"
        )
        return [
            Statement(
                "DELETE FROM replays WHERE creature = ? AND id NOT IN"
                " (SELECT id FROM replays WHERE creature = ? ORDER BY created_at DESC LIMIT ?)",
                [creature, creature, KEPT - 1],
            ),
            Statement(
                "INSERT INTO replays VALUES (?, ?, ?, ?, '', '', ?, ?)",
                [id, creature, change.model_dump_json(), version, now, now],
            ),
            *(
                Statement(add_turn, [id, t.position, t.principal, t.tokens, t.usd, t.session])
                for t in turns
            ),
        ]

    def hand_to(self, id: str, runner: str) -> Statement:
        """Whoever was running it stops after the turn in hand."""
        return Statement(
            "UPDATE replays SET runner = ?, problem = '', updated_at = ? WHERE id = ?",
            [runner, self._clock.now(), id],
            on_commit=lambda _: self.changed.set(),
        )

    async def is_still_with(self, id: str, runner: str) -> bool:
        """It also notes that the runner is alive."""
        sql = "UPDATE replays SET updated_at = ? WHERE id = ? AND runner = ? RETURNING id"
        [rows] = await self._database.commit(Statement(sql, [self._clock.now(), id, runner]))
        return bool(rows)

    def release(self, id: str, runner: str, problem: str) -> Statement:
        sql = "UPDATE replays SET runner = '', problem = ? WHERE id = ? AND runner = ?"
        return Statement(sql, [problem, id, runner])

    def settle(self, id: str, session: SessionId, position: int, body: str | None) -> Statement:
        """Stores a turn's comparison, or with None drops the turn. An erased turn stays gone."""
        its, key = "WHERE replay = ? AND session = ? AND position = ?", (id, session, position)
        if body is None:
            return Statement(f"DELETE FROM replayed_turns {its}", key)
        return Statement(f"UPDATE replayed_turns SET comparison = ? {its}", [body, *key])

    def delete(self, id: str) -> Statement:
        return Statement("DELETE FROM replays WHERE id = ?", [id])

    def erase(self, principals: Sequence[PrincipalId]) -> Statement:
        sql = f"DELETE FROM replayed_turns WHERE principal IN ({placeholders(principals)})"
        return Statement(sql, principals)

    async def get(self, id: str) -> Replay:
        if not (found := await self._select("id = ?", id)):
            raise NotFoundError(f"there is no replay `{id}`. A creature keeps its latest {KEPT}")
        return found[0]

    async def latest(self, creature: str | None = None) -> list[Replay]:
        return await (self._select("creature = ?", creature) if creature else self._select("TRUE"))

    async def next_for(self, runner: str) -> str | None:
        sql = "SELECT id FROM replays WHERE runner = ? ORDER BY created_at LIMIT 1"
        return next((id for (id,) in await self._database.query(sql, runner)), None)

    async def left(self, id: str) -> list[tuple[SessionId, int]]:
        """Each session's turns come in their order, which suits the provider's cache."""
        sql = f"SELECT session, position FROM {_TURNS} WHERE replay = ? AND comparison IS NULL"
        return await self._database.scan(f"{sql} ORDER BY session, position", id)

    async def is_left(self, id: str, session: SessionId, position: int) -> bool:
        sql = (
            "SELECT 1 FROM replayed_turns"
            " WHERE replay = ? AND session = ? AND position = ? AND comparison IS NULL"
        )
        return bool(await self._database.query(sql, id, session, position))

    async def comparisons(self, id: str) -> list[str]:
        sql = f"SELECT comparison FROM {_TURNS} WHERE replay = ? AND comparison IS NOT NULL"
        return [body for (body,) in await self._database.scan(sql, id)]

    async def _select(self, condition: str, *values: Value) -> list[Replay]:
        rows = await self._database.scan(_REPLAYS.format(condition), *values)
        return [self._replay(row) for row in rows]

    def _replay(self, row: Row) -> Replay:
        id, creature, change, version, runner, problem, created_at, updated_at = row[:8]
        turns, compared, tokens, usd = row[8:]
        is_alive = runner == GATEWAY or self._clock.now() < updated_at + _SILENT_SECONDS
        state: ReplayState = "ready"
        if compared == turns:
            state = "done"
        elif runner and is_alive:
            state = "running"
        elif compared or problem:
            state = "stopped"
        tried = Change.model_validate_json(change)
        figures = turns, compared, int(tokens or 0), usd
        return Replay(id, creature, tried, version, state, problem, created_at, *figures)
