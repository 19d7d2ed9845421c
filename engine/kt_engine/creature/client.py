"""What a calling program asks of one turn: its instructions, its own tools, an answer in JSON.

A call of a client's tool ends the turn, and a placeholder stands for its result. The client's next
message brings the result, which takes that place. So nothing waits for a client that never returns.
"""

import json
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace

from pydantic import JsonValue

from kt_engine.creature.creature import Creature
from kt_engine.creature.rule import Rule, failure
from kt_engine.models.json_output import correction
from kt_engine.models.messages import ToolCall, UserMessage
from kt_engine.session.events import ModelAnswered, Noted, Outcome, TurnFinished
from kt_engine.session.history import NO_RESULT
from kt_engine.session.inputs import ClientOptions, Message, Note
from kt_engine.session.silence import MARKER
from kt_engine.session.turn import Step
from kt_engine.store.journal import Journal
from kt_engine.tools.json_schema import json_in
from kt_engine.tools.tool import ArgumentError, Tool, ToolContext, ToolResult

INSTRUCTIONS = "[Instructions from the program that calls you:]"
UNUSABLE = "the model gave no usable answer"
"""How the error of a turn begins whose answers were all rejected."""

_TRIES = 3
_ESCAPED_MARKER = "\\u005b" + MARKER[1:]  # It is the same in JSON, and is not taken for silence.


def for_client(creature: Creature, options: ClientOptions) -> Creature:
    """Returns the creature as it is for that client's turn."""
    own = dict(creature.tools) if options.own_tools else {}
    if options.tools or options.format:  # A job's result would get a turn without these options.
        own = {name: replace(tool, may_background=False) for name, tool in own.items()}
    names = offered_names((tool.name for tool in options.tools), own)
    theirs = {
        names[tool.name]: ClientTool(
            schema=replace(tool, name=names[tool.name]),
            client_name=tool.name,
            strict=tool.name in options.strict,
            repeatable=True,
        )
        for tool in options.tools
    }
    rules = (*creature.rules, ClientRule(options, theirs))
    return replace(creature, tools=own | theirs, rules=rules)


def offered_names(names: Iterable[str], taken: Collection[str]) -> dict[str, str]:
    """The name under which the model is offered each of a client's tools, beside those taken."""
    offered = {name: name for name in names}
    for name in [name for name in offered if name in taken]:
        aliases = (f"client{number or ''}_{name}"[:64] for number in range(2**31))
        offered[name] = next(a for a in aliases if a not in taken and a not in offered.values())
    return offered


@dataclass(frozen=True, kw_only=True)
class ClientTool(Tool):
    client_name: str
    strict: bool

    async def run(self, arguments: Mapping[str, JsonValue], context: ToolContext) -> ToolResult:
        if self.strict:
            try:
                await json_in(json.dumps(arguments), self.schema.parameters)
            except ValueError as error:
                raise ArgumentError(str(error)) from None
        return ToolResult(NO_RESULT)


@dataclass(frozen=True)
class ClientRule(Rule):
    """Tells the model what the client wants, rejects other answers, and hands calls over."""

    options: ClientOptions
    tools: Mapping[str, ClientTool]

    async def on_message(self, journal: Journal, message: Message) -> Message:
        if message.text and self._lacks_instructions(journal):
            return replace(message, heading=f"{INSTRUCTIONS}\n{self.options.instructions}")
        return message

    async def before_step(self, journal: Journal) -> TurnFinished | None:
        steps = journal.turn.steps
        if steps and (calls := self._handed_over(steps[-1])):
            return TurnFinished("done", calls=calls)
        if len(steps) >= _TRIES and all(step.withheld for step in steps[-_TRIES:]):
            try:
                await self._accepted(steps[-1].message.text)
            except ValueError as error:
                return failure(f"{UNUSABLE} in {_TRIES} tries: {error}")
        if self._lacks_instructions(journal):  # They came with results, or have been forgotten.
            journal.add(Noted(Note(self.options.instructions, INSTRUCTIONS)))
        lines, floor = journal.history.transcript.lines, journal.turn.position
        if (wanted := self._wanted) and not any(
            line.floor == floor and line.message.text == wanted for line in lines
        ):
            journal.add(Noted(Note(wanted)))
        return None

    async def on_answer(self, journal: Journal, answer: ModelAnswered) -> ModelAnswered:
        """A rejected answer is withheld, so no one is shown it and the model is asked again."""
        text = answer.message.text
        if not self._wanted or answer.message.calls or answer.withheld or not text.strip():
            return answer
        try:
            return replace(answer, shown=await self._accepted(text))
        except ValueError as error:
            journal.add(Noted(Note(correction(str(error), "It was", text))))
            return replace(answer, withheld=True)

    @property
    def _wanted(self) -> str:
        if self.options.must_call:
            return f"[Answer the above by calling {' or '.join(self.tools)}, and not in words.]"
        return self.options.format.request if self.options.format else ""

    async def _accepted(self, text: str) -> str:
        """Returns what the client gets of a final answer, or raises `ValueError`."""
        if self.options.must_call:
            raise ValueError(f"it must be a call of {' or '.join(self.tools)}")
        if self.options.format:
            text = await json_in(text, self.options.format.schema)
        return text.replace(MARKER, _ESCAPED_MARKER)

    def _handed_over(self, step: Step) -> tuple[ToolCall, ...]:
        """A call that was invalid or denied is not among them. The model has been told why."""
        calls = tuple(
            replace(call, name=self.tools[call.name].client_name)
            for call in step.message.calls
            if call.name in self.tools and step.results[call.id].outcome is Outcome.OK
        )
        return calls if self.options.parallel else calls[:1]

    def _lacks_instructions(self, journal: Journal) -> bool:
        """Whether the client has given some that are not the latest in the model's context."""
        if not (instructions := self.options.instructions):
            return False
        for said in reversed(journal.history.messages):
            if isinstance(said, UserMessage) and said.heading.startswith(INSTRUCTIONS):
                given = said.heading.removeprefix(INSTRUCTIONS).removeprefix("\n") or said.text
                return given != instructions
        return True
