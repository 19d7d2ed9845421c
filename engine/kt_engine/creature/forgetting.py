"""`ephemeral` and `max_messages`. To forget is to compact with no summary, so the log keeps all."""

from dataclasses import dataclass

from kt_engine.creature.rule import Rule
from kt_engine.models.messages import Usage
from kt_engine.session.events import Compacted
from kt_engine.session.transcript import TranscriptLine, cuts_in
from kt_engine.store.journal import Journal

_NO_SUMMARY = "(None is kept.)"


@dataclass(frozen=True)
class Forgetting(Rule):
    ephemeral: bool
    max_messages: int
    """0 for no limit. Turns are forgotten whole, and never the one under way."""

    async def before_step(self, journal: Journal) -> None:
        history, turn = journal.history, journal.turn
        # A fork is made to look at what its parent knows.
        if journal.session.forked_from:
            return
        if (first := self._first_kept(history.transcript.lines, turn.position)) <= 0:
            return
        if cuts := [cut for cut in cuts_in(history.transcript) if cut.is_between_turns]:
            cut = next((cut for cut in cuts if cut.index >= first), cuts[-1])
            kept = (history.context_hash, history.inherited_model, history.transcript.ceilings)
            journal.add(Compacted(_NO_SUMMARY, cut.upto, cut.floor, Usage(), *kept))

    def _first_kept(self, lines: list[TranscriptLine], turn: int) -> int:
        first = len(lines) - self.max_messages if self.max_messages else 0
        for index, line in enumerate(lines if self.ephemeral else ()):
            is_note = line.floor == line.position and not line.is_request  # it is for what follows
            if line.floor != turn and not is_note:
                first = max(first, index + 1)
        return first
