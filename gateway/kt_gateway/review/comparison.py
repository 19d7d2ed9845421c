"""Old beside new: one replayed turn, and the report that counts what changed in them all."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

from pydantic import BaseModel

from kt_engine.library.evals.trial import TurnSummary
from kt_engine.session.parties import SessionId
from kt_engine.store.search.terms import terms_of
from kt_gateway.config.budgets import dollars
from kt_gateway.db.replays import Replay

_ASPECTS: dict[str, Callable[[TurnSummary], object]] = {
    "outcome": lambda result: (bool(result.failure), bool(result.failure or result.answer)),
    "tools": lambda result: sorted(call.name for call in result.calls),
    "sources": lambda result: set(result.sources),
    "answer": lambda result: result.answer.split(),
}
"""What is compared, the weightiest first. An outcome is an answer, silence or a failure."""

_NO_WINNER = (
    "These counts show what differs, and not which is better. A model words its answers"
    " differently from one run to the next: to see how much, replay with nothing changed."
)


class Comparison(BaseModel, frozen=True):
    """It is stored: add fields only with defaults."""

    session: SessionId
    position: int
    at: float
    asker: str
    question: str
    old: TurnSummary
    new: TurnSummary

    @property
    def changes(self) -> list[str]:
        return [name for name, of in _ASPECTS.items() if of(self.old) != of(self.new)]

    @property
    def overlap(self) -> float:
        """The share of the two answers' words that both have."""
        old, new = (set(terms_of(result.answer).split()) for result in (self.old, self.new))
        return len(old & new) / len(old | new) if old or new else 1


@dataclass(frozen=True, slots=True)
class Figure:
    name: str
    old: float
    new: float
    shown: Callable[[float], str] = "{:,.0f}".format


@dataclass(frozen=True, slots=True)
class ReplayReport:
    replay: Replay
    comparisons: Sequence[Comparison]
    """Those that changed the most come first."""

    @classmethod
    def of(cls, replay: Replay, bodies: Sequence[str]) -> Self:
        def order(comparison: Comparison) -> tuple[list[bool], float, float]:
            changes = comparison.changes
            return [name not in changes for name in _ASPECTS], comparison.overlap, -comparison.at

        return cls(replay, sorted(map(Comparison.model_validate_json, bodies), key=order))

    @property
    def changed(self) -> list[Comparison]:
        return [comparison for comparison in self.comparisons if comparison.changes]

    @property
    def counts(self) -> dict[str, int]:
        """Maps each aspect to the number of turns in which it changed."""
        changes = [name for comparison in self.comparisons for name in comparison.changes]
        return {name: changes.count(name) for name in reversed(_ASPECTS)}

    @property
    def figures(self) -> list[Figure]:
        def total(of: Callable[[TurnSummary], float]) -> tuple[float, float]:
            pairs = [(of(each.old), of(each.new)) for each in self.comparisons]
            return sum(old for old, _ in pairs), sum(new for _, new in pairs)

        cost = Figure("Cost", *total(lambda r: r.usage.usd), dollars)
        return [
            Figure("Turns that failed", *total(lambda r: bool(r.failure))),
            Figure("Turns with no answer", *total(lambda r: not (r.answer or r.failure))),
            Figure("Turns that cite a source", *total(lambda r: bool(r.sources))),
            Figure("Tool calls", *total(lambda r: len(r.calls))),
            Figure("Characters in answers", *total(lambda r: len(r.answer))),
            Figure("Tokens", *total(lambda r: r.usage.total_tokens)),
            *([cost] if cost.old or cost.new else []),
            Figure("Time in the model", *total(lambda r: r.seconds), "{:,.1f} s".format),
        ]

    @property
    def caveats(self) -> Iterator[str]:
        handled = [{call.handling for call in each.new.calls} for each in self.comparisons]
        of_all = f"of the {len(handled)} turns"
        if count := sum("not run" in each for each in handled):
            yield (
                f"In {count} {of_all}, a call had no recorded result and was not run."
                " What the model said after it is no sure guide."
            )
        if count := sum("ran" in each for each in handled):
            yield f"In {count} {of_all}, a tool that only reads was run, and saw today's data."
        if self.changed:
            yield _NO_WINNER
