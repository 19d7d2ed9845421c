"""What a search gives back. All its text is plain, for whoever shows it to escape."""

import asyncio
import re
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, chain

from kt_engine.session.parties import Audience, SessionId
from kt_engine.store.codec import EVENTS
from kt_engine.store.database import Database, Row, placeholders
from kt_engine.store.search.passages import Kind, Passage, passage_of
from kt_engine.store.search.query import Phrase
from kt_engine.store.search.scope import UNDONE, SearchScope
from kt_engine.store.search.terms import FOLDING
from kt_engine.util.text import composed, scrubbed

_SNIPPET = 300
_CONTEXT = 160
_LINE = 600
_MOST_WEIGHED = 200  # matches in one passage, when choosing where its snippet begins

_NEIGHBOUR = """(
    SELECT p.id FROM events near JOIN passages p ON p.id = near.id
    JOIN sessions s ON s.id = e.session
    WHERE near.session = e.session AND near.position {side} e.position AND {within}
    ORDER BY near.position {order} LIMIT 1
)"""
_HITS = """
SELECT e.id, e.session, e.position, e.at, s.creature, s.audience_kind, s.audience_id, {undone},
    e.kind, e.version, e.body, b.kind, b.version, b.body, a.kind, a.version, a.body
FROM passages p JOIN events e ON e.id = p.id JOIN sessions s ON s.id = e.session
LEFT JOIN events b ON b.id = {before} LEFT JOIN events a ON a.id = {after}
WHERE p.id IN ({ids})
"""
_LINES = """
SELECT e.id, e.at, s.creature, s.audience_kind, s.audience_id, e.kind, e.version, e.body
FROM events e JOIN sessions s ON s.id = e.session WHERE e.id IN ({})
"""


@dataclass(frozen=True, slots=True)
class Span:
    text: str
    matched: bool = False


@dataclass(frozen=True, slots=True)
class Hit:
    session: SessionId
    position: int
    at: float
    creature: str
    audience: Audience
    kind: Kind
    who: str
    """The sender, the creature or the tool."""
    snippet: tuple[Span, ...]
    before: Passage | None
    after: Passage | None
    """The beginnings of its neighbours in the session."""
    undone: bool

    @property
    def text(self) -> str:
        return "".join(span.text for span in self.snippet)


@dataclass(frozen=True, slots=True)
class Line:
    """A passage for a model to read. A long one is cut down to where the words come together."""

    at: float
    audience: Audience
    who: str
    text: str


async def read_lines(
    database: Database, ids: Sequence[int], phrases: Sequence[Phrase]
) -> dict[int, Line]:
    def line(row: Row) -> Line:
        _, at, creature, audience_kind, audience_id = row[:5]
        passage = _passage(row[5:], creature)
        assert passage, "only an event with a passage is indexed"
        if len(text := passage.text) > _LINE:
            text = "".join(span.text for span in _snippet(text, phrases, _LINE))
        return Line(at, Audience(audience_kind, audience_id), passage.who, text)

    rows = await database.scan(_LINES.format(placeholders(ids)), *ids) if ids else []
    return await asyncio.to_thread(lambda: {row[0]: line(row) for row in rows})


async def read_hits(
    database: Database, ids: Sequence[int], phrases: Sequence[Phrase], scope: SearchScope
) -> list[Hit]:
    if not ids:
        return []
    within = scope.condition()
    sql = _HITS.format(
        undone=UNDONE,
        before=_NEIGHBOUR.format(side="<", order="DESC", within=within.sql),
        after=_NEIGHBOUR.format(side=">", order="ASC", within=within.sql),
        ids=placeholders(ids),
    )
    rows = {row[0]: row for row in await database.scan(sql, *within.values, *within.values, *ids)}
    return await asyncio.to_thread(lambda: [_hit(rows[id], phrases) for id in ids if id in rows])


def _hit(row: Row, phrases: Sequence[Phrase]) -> Hit:
    _, session, position, at, creature, audience_kind, audience_id, undone = row[:8]
    found, before, after = (_passage(row[n : n + 3], creature) for n in (8, 11, 14))
    assert found, "only an event with a passage is indexed"
    return Hit(
        session=session,
        position=position,
        at=at,
        creature=creature,
        audience=Audience(audience_kind, audience_id),
        kind=found.kind,
        who=found.who,
        snippet=_snippet(found.text, phrases, _SNIPPET),
        before=before and _beginning(before),
        after=after and _beginning(after),
        undone=bool(undone),
    )


def _passage(stored: Row, creature: str) -> Passage | None:
    """On one line, and with no character that would command a terminal."""
    if stored[0] is None or not (passage := passage_of(EVENTS.decode(*stored))):
        return None
    return Passage(passage.kind, _line(passage.who or creature), _line(passage.text))


def _line(text: str) -> str:
    return composed(" ".join(scrubbed(text).split()))


def _beginning(passage: Passage) -> Passage:
    cut = "…" if len(passage.text) > _CONTEXT else ""
    return Passage(passage.kind, passage.who, passage.text[:_CONTEXT] + cut)


def _snippet(text: str, phrases: Sequence[Phrase], size: int) -> tuple[Span, ...]:
    matches = _matches(text, phrases)[:_MOST_WEIGHED]

    def variety(start: int) -> int:
        return len({term for at, _, term in matches if start <= at < start + size * 2 // 3})

    best = max((at for at, _, _ in matches), key=variety, default=0)
    start = max(min(best - size // 4, len(text) - size), 0)
    done, end = start, start + size
    spans = [Span("…" if start > 0 else "")]
    for first, last, _ in matches:
        if done <= first < end:
            spans += [Span(text[done:first]), Span(text[first:last], matched=True)]
            done = last
    spans.append(Span(text[done:end] + ("…" if max(done, end) < len(text) else "")))
    return tuple(span for span in spans if span.text)


def _matches(text: str, phrases: Sequence[Phrase]) -> list[tuple[int, int, str]]:
    """Where each begins and ends in the text, and what it is when folded."""
    if not phrases:
        return []
    pieces = list(map(FOLDING.__getitem__, map(ord, text)))
    ends = list(accumulate(map(len, pieces)))
    longest_first = sorted(chain(*phrases), key=len, reverse=True)
    any_phrase = "|".join(" +".join(map(re.escape, phrase.split())) for phrase in longest_first)
    return [
        (bisect_right(ends, match.start()), bisect_left(ends, match.end()) + 1, match[0])
        for match in re.finditer(rf"(?<!\S)(?:{any_phrase})(?!\S)", "".join(pieces))
    ]
