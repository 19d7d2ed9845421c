"""Shows a model the best of its earlier conversations, as dated excerpts within a budget."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from kt_engine.session.parties import Audience
from kt_engine.store.database import Database
from kt_engine.store.search.hits import Line, read_lines
from kt_engine.store.search.query import Phrase
from kt_engine.store.search.ranking import Candidate

_MOST_LINES = 40
_LONG_PAUSE = 6 * 3600  # seconds. What was said after one needs a date of its own.


@dataclass(frozen=True, slots=True)
class RecalledExcerpt:
    """Passages that follow each other in one conversation."""

    text: str
    matches: tuple[str, ...]
    """The passages that it was chosen for. The others are their context."""


async def excerpts_of(
    database: Database,
    candidates: Sequence[Candidate],
    phrases: Sequence[Phrase],
    reader: Audience,
    characters: int,
    most: int = _MOST_LINES,
) -> list[RecalledExcerpt]:
    """The best candidates that fit in so many characters and `most` excerpts, the best first."""
    lines = await read_lines(database, [each.id for each in candidates[:_MOST_LINES]], phrases)
    chosen: dict[int, Line] = {}
    for candidate in (each for each in candidates if each.id in lines):
        line, place = lines[candidate.id], candidate.place
        headings = 1 - sum(_adjoins(line, chosen.get(at)) for at in (place - 1, place + 1))
        cost = len(_shown(line, True)) + 1 + headings * (len(_heading(line, reader)) + 2)
        is_repeat = headings == 1 and any(line.text == other.text for other in chosen.values())
        if cost <= characters and headings <= most and not is_repeat:
            chosen[place], characters, most = line, characters - cost, most - headings
    matched = {each.place for each in candidates if each.is_match}
    return [
        RecalledExcerpt(
            "\n".join(
                [_heading(chosen[run[0]], reader), *(_shown(chosen[n], n in matched) for n in run)]
            ),
            tuple(chosen[place].text for place in run if place in matched),
        )
        for run in _runs(chosen)
        if matched.intersection(run)
    ]


def _runs(chosen: dict[int, Line]) -> list[list[int]]:
    """Groups the places that follow each other, in the order in which they were chosen."""
    runs: list[list[int]] = []
    for place in sorted(chosen):
        if not _adjoins(chosen[place], chosen.get(place - 1)):
            runs.append([])
        runs[-1].append(place)
    return sorted(runs, key=lambda run: min(map(list(chosen).index, run)))


def _adjoins(line: Line, neighbour: Line | None) -> bool:
    return neighbour is not None and abs(line.at - neighbour.at) < _LONG_PAUSE


def _heading(line: Line, reader: Audience) -> str:
    others = "" if line.audience == reader else ", with other people"
    return f"[{datetime.fromtimestamp(line.at, UTC):%a %Y-%m-%d %H:%M} UTC{others}]"


def _shown(line: Line, is_match: bool) -> str:
    return f"{'>' if is_match else ' '} {line.who}: {line.text}"
