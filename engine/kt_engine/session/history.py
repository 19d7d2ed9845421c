"""A session's state, which is a reading of its log and nothing else."""

from collections.abc import Iterable
from dataclasses import replace
from typing import assert_never

from kt_engine.models.messages import AssistantMessage, ModelMessage, ToolMessage, UserMessage
from kt_engine.session import events
from kt_engine.session.events import LogEntry, Outcome, ToolFinished, ToolWaiting, WaitEnded
from kt_engine.session.inputs import Citation, Note
from kt_engine.session.transcript import ModelTranscript, TranscriptLine
from kt_engine.session.turn import Step, Turn

NO_RESULT = "The program that calls you runs this tool, and has given no result."

_STOPPED = "[The work above was stopped. Do not take it up again unless asked.]"
_BRANCHED = "(I leave that to the main conversation.)"
_IN_A_FORK = (
    "[This is a side conversation. The main one goes on without it, so do none of its work."
    " Answer what is asked here. Only tools that change nothing will run.]"
)
_STILL_RUNNING = "Still running in the main conversation."
_LOST = "Outcome unknown: the record of this call's result is lost."
_AFTER_ALL_RESULTS = events.MessageHeard | events.Noted | events.ModelAnswered | events.TurnFinished


def in_effect(entries: Iterable[LogEntry]) -> list[LogEntry]:
    """The entries that no rewind has set aside."""
    kept: list[LogEntry] = []
    for entry in entries:
        if isinstance(entry.event, events.Rewound):
            to = entry.event.to
            kept = [e for e in kept if e.position < to or _outlasts(e.event, to)]
        else:
            kept.append(entry)
    return kept


def _outlasts(event: events.Event, rewind_to: int) -> bool:
    """Whether it is no part of the exchanges that are taken back."""
    if isinstance(event, events.Compacted | events.CompactionBegan):
        return event.upto <= rewind_to
    return isinstance(event, events.Noted | events.CompactionFailed | events.Overflowed)


class History:
    """Replays a session's events into its open turn and the messages that a model is shown."""

    def __init__(self, entries: Iterable[LogEntry] = ()) -> None:
        self.transcript = ModelTranscript()
        self.context_hash: str | None = None
        self.model_name = ""
        """The name of the model that answered last."""
        self.inherited_model = ""
        """In a fork, this is the parent's `model_name` at the point where it branched off."""
        self.citations: dict[int, Citation] = {}
        self.turn: Turn | None = None
        """The turn that has not finished, if there is one."""
        self.last_turn: Turn | None = None
        for entry in in_effect(entries):
            self.apply(entry.position, entry.event)
        self.needs_replay = False
        """Whether a rewind or a summary since then has changed which events are to be read."""

    @property
    def messages(self) -> list[ModelMessage]:
        """Valid for a model whenever no call is open."""
        return self.transcript.messages

    def apply(self, position: int, event: events.Event) -> None:
        if isinstance(event, _AFTER_ALL_RESULTS):
            self._stand_in_for_lost_results()
        if isinstance(event, events.Rewound | events.Compacted):
            self.needs_replay = True
        match event:
            case events.ContextChanged():
                self.context_hash = event.hash
                self.transcript.unbind()
            case events.TurnStarted():
                self.turn = self.last_turn = Turn.of(position, event)
            case events.Noted(note=note) if note.is_own:
                self._show_as_own(note, position)
            case events.Noted(note=note):
                self._show(UserMessage(note.text, note.images, note.heading), position)
            case events.Forked():
                self._branch_off(position)
            case events.Rewound():
                if event.to < self.transcript.upto:  # it takes effect when the log is next read,
                    self.transcript.floor = 0  # and that must be from before the summary
            case _ if isinstance(event, events.CompactionEvent):
                self._apply_compaction(event)
            case _:
                assert self.turn, "all other events lie within a turn"
                self._apply_to_turn(self.turn, position, event)

    def _show(self, message: ModelMessage, position: int, *, is_request: bool = False) -> None:
        floor = self.turn.position if self.turn else position
        self.transcript.lines.append(TranscriptLine(message, position, floor, is_request))

    def _show_as_own(self, note: Note, position: int) -> None:
        self._show(AssistantMessage(note.text, note.calls), position)
        for call in note.calls:
            self._show(ToolMessage(call.id, NO_RESULT), position)
        self._fill_in(note.results)

    def _fill_in(self, results: Iterable[ToolMessage]) -> None:
        """Puts a calling program's results in the places that the model's last step kept."""
        lines, by_call = self.transcript.lines, {result.call: result for result in results}
        for index in reversed(range(len(lines))) if by_call else ():
            if isinstance(said := lines[index].message, AssistantMessage):
                return
            if isinstance(said, ToolMessage) and said.call in by_call:
                lines[index] = replace(lines[index], message=by_call[said.call])

    def _apply_compaction(self, event: events.CompactionEvent) -> None:
        self.transcript.apply(event)
        if isinstance(event, events.Compacted):
            self.context_hash = self.context_hash or event.context_hash
            self.inherited_model = self.inherited_model or event.inherited_model
        if self.turn:
            self.turn.suspended_until = None
            self.turn.overflows += isinstance(event, events.Overflowed)

    def _branch_off(self, position: int) -> None:
        """Close the parent's turn, in this reading alone, adding only to the end of its request."""
        if self.turn and self.turn.open_calls:
            self._add_results(self.turn.steps[-1])
        if self.turn and not self.turn.steps:
            self.model_name = ""  # its last request is the one under way, to the model it has now
        if (lines := self.transcript.lines) and not isinstance(lines[-1].message, AssistantMessage):
            self._show(AssistantMessage(_BRANCHED), lines[-1].position)
        self.inherited_model = self.model_name
        self.turn = self.last_turn = self.transcript.pending = None
        self._show(UserMessage(_IN_A_FORK), position)

    def _apply_to_turn(self, turn: Turn, position: int, event: events.TurnEvent) -> None:
        turn.suspended_until = None
        match event:
            case events.MessageHeard(message=heard):
                self._fill_in(heard.results)
                if heard.text or heard.images:
                    around = heard.heading, heard.signature, heard.records
                    said = UserMessage(heard.text, heard.images, *around)
                    self._show(said, position if turn.heard else turn.position, is_request=True)
                turn.heard.append(heard)
                self.citations |= {each.number: each for each in heard.citations}
            case events.ModelAnswered():
                self.model_name = event.model_name
                turn.crashes, turn.overflows, turn.delay = 0, 0, None
                step = Step(position, event.message, event.usage, event.withheld, event.text)
                turn.steps.append(step)
                if event.estimate:
                    self.transcript.surplus = max(event.usage.prompt_tokens - event.estimate, 0)
                if not step.is_empty and not step.withheld:
                    self._show(event.message, position)
            case events.ToolStarted() | ToolWaiting() | WaitEnded() | ToolFinished():
                if turn.steps and turn.steps[-1].made(event.call):  # a damaged log may lack it
                    self._apply_to_step(turn, turn.steps[-1], event)
            case events.TurnSuspended():
                turn.suspend(event)
            case events.Relayed():
                turn.relays.append(event)
            case events.TurnRecovered():
                turn.crashes += 1
            case events.TurnFinished():
                self._close_turn(position, event)
            case _:
                assert_never(event)

    def _close_turn(self, position: int, end: events.TurnFinished) -> None:
        if end.refused and self.turn and not self.turn.steps:  # or the next to speak would pay
            lines, floor = self.transcript.lines, self.turn.position
            lines[:] = [line for line in lines if not (line.is_request and line.floor == floor)]
        if end.partial.strip():
            self._show(AssistantMessage(end.partial), position)
        if end.status == "stopped":
            self._show(UserMessage(_STOPPED), position)
        self.turn = None

    def _apply_to_step(self, turn: Turn, step: Step, event: events.ToolEvent) -> None:
        step.running.pop(event.call, None)
        wait = step.waiting.pop(event.call, None)
        match event:
            case events.ToolStarted():
                step.running[event.call] = event
            case ToolWaiting():
                step.waiting[event.call] = event
            case WaitEnded() if wait and wait.proposal:
                step.verdicts[event.call] = wait.proposal, event
            case WaitEnded():
                step.waited[event.call] = event
            case ToolFinished():
                step.results[event.call] = event
                self.citations |= {each.number: each for each in event.citations}
                if event.outcome is not Outcome.UNKNOWN:
                    turn.crashes = 0
                if not step.open_calls:
                    self._add_results(step)
            case _:
                assert_never(event)

    def _stand_in_for_lost_results(self) -> None:
        """Only a damaged log has lost any. Providers would refuse every later request."""
        if self.turn and (lost := self.turn.open_calls):
            step = self.turn.steps[-1]
            step.results |= {c.id: ToolFinished(c.id, c.name, Outcome.UNKNOWN, _LOST) for c in lost}
            self._add_results(step)

    def _add_results(self, step: Step) -> None:
        for call in step.message.calls:
            if result := step.results.get(call.id):
                failed = result.outcome is not Outcome.OK
                self._show(ToolMessage(call.id, result.text, failed, result.images), step.position)
            else:
                self._show(ToolMessage(call.id, _STILL_RUNNING), step.position)
