"""How many turns there have been, how long they took and what they cost, over time."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from kt_engine.session.events import LogEntry, TurnFinished
from kt_engine.session.turn import Step
from kt_engine.store.database import Database, Statement, Value
from kt_engine.store.journal import Journal
from kt_engine.store.log import EVENT_TIME
from kt_gateway.db.shards import OWN_SHARD

_QUARTER = 900

# Only the log knows when the turn began, since another process may have begun it.
FIGURES = f"?, ?, ?, ?, ? FROM (SELECT (? - {EVENT_TIME}) * ? AS seconds) turn"
"""Ends a SELECT with a turn's count, failed, timed, tokens and usd, and offers its `seconds`."""
_ADD = f"""
INSERT INTO turn_totals (since, shard, seconds, slowest, turns, failed, timed, tokens, usd)
SELECT ?, ?, seconds, seconds, {FIGURES} WHERE TRUE
ON CONFLICT (since, shard) DO UPDATE SET
    turns = turn_totals.turns + excluded.turns, failed = turn_totals.failed + excluded.failed,
    timed = turn_totals.timed + excluded.timed, seconds = turn_totals.seconds + excluded.seconds,
    slowest = CASE WHEN excluded.slowest > turn_totals.slowest
        THEN excluded.slowest ELSE turn_totals.slowest END,
    tokens = turn_totals.tokens + excluded.tokens, usd = turn_totals.usd + excluded.usd
"""


@dataclass(frozen=True, slots=True)
class Totals:
    since: int
    turns: int = 0
    failed: int = 0
    timed: int = 0
    seconds: float = 0.0
    slowest: float = 0.0
    tokens: int = 0
    usd: float = 0.0


def record_turn(journal: Journal, entry: LogEntry) -> None:
    if isinstance(entry.event, TurnFinished):
        since = int(entry.at // _QUARTER) * _QUARTER
        figures = figures_of(journal, entry.event, entry.at)
        journal.write(Statement(_ADD, [since, OWN_SHARD, *figures]))


def figures_of(journal: Journal, end: TurnFinished, at: float) -> list[Value]:
    """The values for `FIGURES`. A sub-agent's or summariser's turn adds to the cost alone."""
    turn = journal.turn
    usage = sum((step.usage for step in turn.steps), end.unreported)
    counts = int(not turn.handoff)
    failed = int(counts and end.status == "failed")
    timed = int(counts and end.status == "done" and not any(map(_asked_a_person, turn.steps)))
    seconds: list[Value] = [at, journal.session.id, turn.position, timed]
    return [counts, failed, timed, usage.total_tokens, usage.usd, *seconds]


async def totals_between(database: Database, edges: Sequence[int]) -> list[Totals]:
    """One for each span from an edge to the next."""
    spans = ", ".join(["(CAST(? AS BIGINT), CAST(? AS BIGINT))"] * (len(edges) - 1))
    rows = await database.scan(
        f"WITH spans (opens, closes) AS (VALUES {spans})"
        " SELECT opens, SUM(turns), SUM(failed), SUM(timed), SUM(seconds), MAX(slowest),"
        " SUM(tokens), SUM(usd) FROM spans JOIN turn_totals ON since >= opens AND since < closes"
        " GROUP BY opens",
        *(edge for span in pairwise(edges) for edge in span),
    )
    found = {
        since: Totals(since, int(turns), int(failed), int(timed), seconds, most, int(tokens), usd)
        for since, turns, failed, timed, seconds, most, tokens, usd in rows
    }
    return [found.get(since, Totals(since)) for since in edges[:-1]]


def _asked_a_person(step: Step) -> bool:
    return bool(step.verdicts) or any(call.name == "ask_user" for call in step.message.calls)
