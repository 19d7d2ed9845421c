"""Outputs, tool calls and stored history, as things to show."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Literal

from kt_engine.session import events
from kt_engine.session.events import LogEntry
from kt_engine.session.history import History, in_effect
from kt_engine.session.outputs import Output, output_of
from kt_engine.session.parties import SessionId
from kt_engine.session.replay import arguments_of
from kt_engine.session.silence import without_marker
from kt_engine.session.turn import Turn
from kt_engine.store.store import Store
from kt_gateway.cli.terminal.display import (
    AssistantText,
    DisplayEvent,
    Notice,
    ToolProgress,
    UserText,
)
from kt_gateway.core.notices import literal

_RECENT_MESSAGES = 10
_LONGEST_DETAIL = 2000


def said(output: Output, aside: bool = False) -> AssistantText | None:
    text = output.text if output.verbatim else without_marker(output.text, finished=True)
    files = (f"File: {literal(file.path)}" for file in output.files)
    if not (text := "\n\n".join(filter(None, [output.reaction, text, *files]))):
        return None
    kind: Literal["answer", "interim"] = "interim" if output.is_interim else "answer"
    if output.reaction and not output.text:
        kind = "interim"
    return AssistantText(text, "notice" if output.is_notice else kind, aside)


def tool_use(
    session: SessionId, turn: Turn, event: events.ToolStarted | events.ToolFinished
) -> ToolProgress:
    arguments = _arguments(arguments_of(event.call, turn.calls))
    use = ToolProgress(f"{session} {event.call}", event.name, arguments)
    if isinstance(event, events.ToolFinished):
        return replace(use, outcome=event.outcome, result=event.text[:_LONGEST_DETAIL])
    return use


async def recent_history(store: Store, sessions: Iterable[SessionId]) -> list[DisplayEvent]:
    """Of a session, or of all of a team's."""
    timed: list[tuple[float, DisplayEvent]] = []
    for session in sessions:
        timed += _replay(session, await store.log.read(session))
    events = [event for _, event in sorted(timed, key=lambda pair: pair[0])]
    starts = [at for at, event in enumerate(events) if isinstance(event, UserText)]
    if (earlier := len(starts) - _RECENT_MESSAGES) <= 0:
        return events
    return [Notice(f"Earlier messages not shown: {earlier}"), *events[starts[earlier] :]]


def _replay(session: SessionId, entries: list[LogEntry]) -> Iterator[tuple[float, DisplayEvent]]:
    history = History()
    for entry in in_effect(entries):
        history.apply(entry.position, event := entry.event)
        if not (turn := history.last_turn):
            continue
        if isinstance(event, events.MessageHeard) and not event.message.hops:
            yield entry.at, UserText(event.message.text)
        elif isinstance(event, events.ToolFinished):
            yield entry.at, tool_use(session, turn, event)
        output = output_of(event, "", is_child=turn.handoff is not None, muted=turn.muted)
        if output and (shown := said(output)):
            yield entry.at, shown
    if (turn := history.turn) and turn.steps:
        for call in turn.open_calls:
            if (wait := turn.steps[-1].waiting.get(call.id)) and wait.asked_at:
                yield (
                    wait.asked_at,
                    AssistantText(_arguments(call.arguments), "interim"),
                )  # a question, still open


def _arguments(arguments: str) -> str:
    """The values alone, which say more in one line than the names would."""
    try:
        given = json.loads(arguments)
    except ValueError:
        given = arguments
    values = given.values() if isinstance(given, dict) else [given]
    words = (v if isinstance(v, str) else json.dumps(v, ensure_ascii=False) for v in values)
    return ", ".join(words)[:_LONGEST_DETAIL]
