"""Describes a finished turn as spans, by OpenTelemetry's conventions for generative AI.

Ids and times come from the log alone, so every process arrives at the same ones.
"""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise, takewhile
from typing import Literal

from kt_engine.models.messages import ToolCall
from kt_engine.models.settings import ModelSettings
from kt_engine.session import events
from kt_engine.session.events import LogEntry, Outcome
from kt_engine.session.parties import SessionId
from kt_engine.store.outbox import OutboxRow
from kt_engine.store.sessions import Session
from kt_engine.util.text import redact
from kt_gateway.db.addresses import run_in

Attributes = dict[str, str | int | float | list[str]]


@dataclass(frozen=True, slots=True)
class TraceSpan:
    name: str
    id: int
    parent: int | None
    start: float
    end: float
    attributes: Attributes = field(default_factory=dict)
    error: str = ""
    """The kind of error, if there was one."""
    kind: Literal["INTERNAL", "CLIENT"] = "INTERNAL"


@dataclass(frozen=True, slots=True)
class TurnStart:
    """The event that began a turn, from which the turn's ids are derived."""

    session: SessionId
    position: int
    at: float
    """It is part of each id, since a session that was erased can begin again under its old id."""
    event: events.TurnStarted

    @property
    def trace_id(self) -> int:
        return _hashed(16, "trace", self.session, self.position, self.at)

    def span_id(self, *part: object) -> int:
        """The id of the turn's own span, or of one within it."""
        return _hashed(8, self.session, self.position, self.at, *part)


def spawning_span_id(child: SessionId) -> int:
    """The id of the tool call that began a sub-agent or a job, which the child can derive too."""
    return _hashed(8, child)


def delivery_span(turn: TurnStart, row: OutboxRow, outcome: str, at: float) -> TraceSpan:
    name, id = f"deliver {row.address.outlet}", turn.span_id("deliver", row.id, row.queued_at)
    error = "" if outcome == "delivered" else outcome
    return TraceSpan(name, id, turn.span_id(), row.queued_at, at, error=error, kind="CLIENT")


@dataclass(frozen=True, slots=True)
class TurnSpans:
    """Makes the spans of one turn."""

    session: Session
    start: TurnStart
    entries: Sequence[LogEntry]
    """From its start to its end."""
    models: Mapping[str, ModelSettings]
    captures_content: bool

    def under(self, parent: int | None) -> Iterator[TraceSpan]:
        turn, received = self.start.span_id(), self._received_at(is_root=parent is None)
        yield self._invocation(parent, received)
        yield TraceSpan("wait in queue", self.start.span_id("queue"), turn, received, self.start.at)
        asked_at = self.start.at
        for index, (before, entry) in enumerate(pairwise(self.entries), 1):
            if not isinstance(before.event, events.TurnSuspended):
                asked_at = before.at
            elif before.event.model:
                id = self.start.span_id(before.position)
                yield TraceSpan("wait for model", id, turn, before.at, entry.at)
            if not isinstance(answer := entry.event, events.ModelAnswered):
                continue
            if answer.model_name:  # A background job's steps call no model.
                yield self._model_call(asked_at, entry, answer)
            for call in answer.message.calls:
                yield from self._tool_call(call, entry, self.entries[index + 1 :])

    def _received_at(self, *, is_root: bool) -> float:
        """A run may have waited in its pool before its message reached the inbox."""
        received = self.start.event.received_at or self.start.at
        run = run_in(self.start.event.ref)
        heard = (e.event.message for e in self.entries if isinstance(e.event, events.MessageHeard))
        if is_root and run and not any(message.hops for message in heard):
            received = min(received, run.due_at or received)
        return min(received, self.start.at)

    def _invocation(self, parent: int | None, received: float) -> TraceSpan:
        began, end = self.start.event, self.entries[-1]
        assert isinstance(end.event, events.TurnFinished)
        attributes = self._operation("invoke_agent") | {
            "kt.sender.kind": began.principal.kind,
            "kt.turn.status": end.event.status,
        }
        if began.address:
            attributes["kt.account"] = began.address.outlet
        if run := run_in(began.ref):
            attributes["kt.run.source"] = run.source
        if cuts := sum(isinstance(entry.event, events.TurnRecovered) for entry in self.entries):
            attributes["kt.turn.recoveries"] = cuts
        if self.captures_content:
            attributes |= _conversation([entry.event for entry in self.entries])
        error = "refused" if end.event.refused else "failed" if end.event.status == "failed" else ""
        name = f"invoke_agent {self.session.creature}"
        return TraceSpan(name, self.start.span_id(), parent, received, end.at, attributes, error)

    def _model_call(
        self, asked_at: float, entry: LogEntry, answer: events.ModelAnswered
    ) -> TraceSpan:
        settings, usage = self.models.get(answer.model_name), answer.usage
        model = (settings and settings.model) or answer.model
        attributes: Attributes = {
            **self._operation("chat"),
            "gen_ai.provider.name": settings.provider if settings else "unknown",
            "gen_ai.request.model": model,
            "gen_ai.response.model": answer.model,
            "gen_ai.response.finish_reasons": [_finish_reason(answer)],
            "gen_ai.usage.input_tokens": usage.prompt_tokens,
            "gen_ai.usage.output_tokens": usage.completion_tokens,
            "gen_ai.usage.cache_read.input_tokens": usage.cached_tokens,
            "gen_ai.usage.cache_write.input_tokens": usage.cache_write_tokens,
        }
        if usage.usd:
            attributes["kt.usage.usd"] = usage.usd
        if self.captures_content:
            attributes |= _conversation([answer])
        id, turn = self.start.span_id(entry.position), self.start.span_id()
        return TraceSpan(f"chat {model}", id, turn, asked_at, entry.at, attributes, kind="CLIENT")

    def _tool_call(
        self, call: ToolCall, made: LogEntry, later: Sequence[LogEntry]
    ) -> Iterator[TraceSpan]:
        step = takewhile(lambda entry: not isinstance(entry.event, events.ModelAnswered), later)
        own = [e for e in step if isinstance(e.event, events.ToolEvent) and e.event.call == call.id]
        if not own or not isinstance(result := own[-1].event, events.ToolFinished):
            return
        children = (e.event.child for e in own if isinstance(e.event, events.ToolWaiting))
        child = result.job or next(filter(None, children), None)
        id = spawning_span_id(child) if child else self.start.span_id(own[-1].position)
        # A model can write anything in place of a tool's name, even a message's words.
        name = call.name if re.fullmatch(r"[\w.-]{1,128}", call.name, re.ASCII) else "unknown"
        attributes = self._operation("execute_tool") | {
            "gen_ai.tool.name": name,
            "gen_ai.tool.call.id": call.id,
            "gen_ai.tool.type": "function",
        }
        if self.captures_content:
            attributes["gen_ai.tool.call.arguments"] = redact(call.arguments)
            attributes["gen_ai.tool.call.result"] = redact(result.text)
        error = "" if result.outcome is Outcome.OK else result.outcome.value
        turn = self.start.span_id()
        yield TraceSpan(f"execute_tool {name}", id, turn, made.at, own[-1].at, attributes, error)
        for wait, end in pairwise(own):
            if isinstance(wait.event, events.ToolWaiting) and not wait.event.child:
                what = "wait for approval" if wait.event.proposal else "wait for answer"
                yield TraceSpan(what, self.start.span_id(wait.position), id, wait.at, end.at)

    def _operation(self, name: str) -> Attributes:
        return {
            "gen_ai.operation.name": name,
            "gen_ai.agent.name": self.session.creature,
            "gen_ai.conversation.id": self.session.id,
        }


def _conversation(happened: Sequence[events.Event]) -> Attributes:
    """The messages among some events, and the last answer, in the conventions' JSON."""
    heard = [event.message for event in happened if isinstance(event, events.MessageHeard)]
    answers = [event for event in happened if isinstance(event, events.ModelAnswered)]
    inputs = [{"role": "user", "parts": _parts(message.text)} for message in heard]
    outputs = [
        {
            "role": "assistant",
            "parts": _parts(answer.text, answer.message.calls),
            "finish_reason": _finish_reason(answer),
        }
        for answer in answers[-1:]
    ]
    return {
        key: json.dumps(messages, ensure_ascii=False)
        for key, messages in {
            "gen_ai.input.messages": inputs,
            "gen_ai.output.messages": outputs,
        }.items()
        if messages
    }


def _parts(text: str, calls: Sequence[ToolCall] = ()) -> list[dict[str, str]]:
    said = [{"type": "text", "content": redact(text)}] if text else []
    return said + [
        {"type": "tool_call", "id": call.id, "name": call.name, "arguments": redact(call.arguments)}
        for call in calls
    ]


def _finish_reason(answer: events.ModelAnswered) -> str:
    return "length" if answer.truncated else "tool_call" if answer.message.calls else "stop"


def _hashed(size: int, *facts: object) -> int:
    return int.from_bytes(hashlib.sha256(json.dumps(facts).encode()).digest()[:size])
