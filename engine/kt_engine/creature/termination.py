"""`termination:`, which ends a session for good. All is counted from its log."""

from dataclasses import replace

from pydantic import NonNegativeFloat, NonNegativeInt

from kt_engine.config.fields import Many, Section
from kt_engine.creature.rule import Rule
from kt_engine.session.events import LogEntry, ModelAnswered, TurnFinished
from kt_engine.store.journal import Journal

_ENDED = "This conversation has ended"


class TerminationSettings(Section):
    """0 turns a limit off."""

    max_turns: NonNegativeInt = 0
    """Ends the session after so many turns. 0 turns a limit off."""
    max_tokens: NonNegativeInt = 0
    """Once its own model calls have used so many. Its sub-agents' do not count."""
    max_duration: NonNegativeFloat = 0
    """So many seconds after its first turn began."""
    idle_timeout: NonNegativeFloat = 0
    """When a message comes so many seconds after the last turn."""
    keywords: Many[str] = ()
    """After a turn in which the model wrote one of them. Case counts."""


def ends_the_session(event: object) -> bool:
    return isinstance(event, TurnFinished) and _ENDED in event.notice


class Termination(Rule):
    def __init__(self, settings: TerminationSettings) -> None:
        self._settings = settings

    async def before_step(self, journal: Journal) -> TurnFinished | None:
        earlier, began = await self._read(journal)
        if why := self._was_over(earlier, began) or self._is_spent(journal, earlier, began, 0):
            return TurnFinished("failed", _notice(why), f"ended by its `termination`: {why}")
        return None

    async def at_end(self, journal: Journal, end: TurnFinished) -> TurnFinished:
        if ends_the_session(end):
            return end
        earlier, began = await self._read(journal)
        said = "\n".join(step.message.text for step in journal.turn.steps)
        if why := self._closing(said) or self._is_spent(journal, earlier, began, 1):
            return replace(end, notice=f"{end.notice} {_notice(why)}".strip())
        return end

    async def _read(self, journal: Journal) -> tuple[list[LogEntry], float]:
        """The log before this turn, with all that was undone, and when this turn began."""
        limits, log, position = self._settings, journal.store.log, journal.turn.position
        # Only a limit that keeps the session short needs the whole.
        counts = limits.max_turns or limits.max_tokens or limits.max_duration
        entries = await (log.read if counts else log.recent)(journal.session.id)
        now = journal.store.clock.now()
        began = next((entry.at for entry in entries if entry.position == position), now)
        return [entry for entry in entries if entry.position < position], began

    def _was_over(self, earlier: list[LogEntry], began: float) -> str | None:
        ends = [entry for entry in earlier if isinstance(entry.event, TurnFinished)]
        if any(ends_the_session(entry.event) for entry in ends):
            return "it takes no more messages"
        if ends and 0 < (seconds := self._settings.idle_timeout) <= began - ends[-1].at:
            return f"nothing was said for {seconds:g} s"
        return None

    def _closing(self, said: str) -> str | None:
        words = filter(None, self._settings.keywords)
        return "I have finished" if any(word in said for word in words) else None

    def _is_spent(
        self, journal: Journal, earlier: list[LogEntry], began: float, ending: int
    ) -> str | None:
        limits, events = self._settings, [entry.event for entry in earlier]
        turns = ending + sum(isinstance(event, TurnFinished) for event in events)
        usages = [event.usage for event in events if isinstance(event, ModelAnswered)]
        usages += [step.usage for step in journal.turn.steps]
        seconds = journal.store.clock.now() - (earlier[0].at if earlier else began)
        for spent, limit, unit in (
            (turns, limits.max_turns, "turns"),
            (sum(usage.total_tokens for usage in usages), limits.max_tokens, "tokens"),
            (seconds, limits.max_duration, "s"),
        ):
            if 0 < limit <= spent:
                return f"it reached its limit of {limit:.10g} {unit}"
        return None


def _notice(why: str) -> str:
    return f"{_ENDED}: {why}. Send `/new` or `!new` to start another."
