"""The `budget` plugin: soft and hard limits on one turn."""

from typing import Annotated, Self

from pydantic import BeforeValidator, NonNegativeFloat, model_validator

from kt_engine.config.fields import Section
from kt_engine.creature.creature import Creature
from kt_engine.creature.rule import Rule, failure
from kt_engine.session.events import Noted, TurnFinished
from kt_engine.session.inputs import Note
from kt_engine.store.journal import Journal

_WRAP_UP = "[Your budget for the request above is nearly used up. Finish, and answer now.]"


class TurnLimits(Section):
    """0 turns a limit off."""

    soft: NonNegativeFloat = 0
    """Past it, the model is told to finish."""
    hard: NonNegativeFloat = 0
    """At it, the turn ends with a notice."""

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if 0 < self.hard < self.soft:
            raise ValueError("the soft limit comes first, and cannot be above the hard one")
        return self


def _pair(value: object) -> object:
    match value:
        case [soft, hard]:
            return {"soft": soft, "hard": hard}
        case list():
            raise ValueError("write two limits, as [soft, hard], or the hard one alone")
    return value if isinstance(value, dict) else {"hard": value}


class BudgetOptions(Section):
    turn_budget: Annotated[TurnLimits, BeforeValidator(_pair)] = TurnLimits()
    """Model calls in a turn, its sub-agents' included: `[soft, hard]`, or the hard limit."""
    tool_call_budget: Annotated[TurnLimits, BeforeValidator(_pair)] = TurnLimits()
    """Its own tool calls in a turn, written the same way."""
    walltime_budget: Annotated[TurnLimits, BeforeValidator(_pair)] = TurnLimits()
    """Seconds of a turn, with any wait for an approval, written the same way."""


class Budget(Rule):
    def __init__(self, options: BudgetOptions) -> None:
        self._options = options

    @property
    def max_steps(self) -> int:
        """The most steps of a turn, with those of its sub-agents. It is 0 if there is no limit."""
        return int(self._options.turn_budget.hard)

    async def before_step(self, journal: Journal) -> TurnFinished | None:
        nearly = False
        turn, options = journal.turn, self._options
        for spent, limits, unit in (
            (turn.steps_spent, options.turn_budget, "steps"),
            (len(turn.calls), options.tool_call_budget, "tool calls"),
            (await self._seconds(journal), options.walltime_budget, "s"),
        ):
            if 0 < limits.hard <= spent:
                limit = f"{limits.hard:g} {unit}"
                return failure(f"I stopped at my limit of {limit}. Tell me if I should go on.")
            nearly = nearly or 0 < limits.soft <= spent
        lines = journal.history.transcript.lines
        this_turn = (line for line in lines if line.floor == journal.turn.position)
        if nearly and not any(line.message.text == _WRAP_UP for line in this_turn):
            journal.add(Noted(Note(_WRAP_UP)))
        return None

    async def _seconds(self, journal: Journal) -> float:
        if self._options.walltime_budget == TurnLimits() or not journal.turn.steps:
            return 0
        entries = await journal.store.log.recent(journal.session.id)
        [began] = [entry.at for entry in entries if entry.position == journal.turn.position]
        return journal.store.clock.now() - began


def budgets_of(parent: Creature) -> tuple[Budget, ...]:
    """The rules that its sub-agents inherit. The others are about the parent's own session."""
    return tuple(rule for rule in parent.rules if isinstance(rule, Budget))
