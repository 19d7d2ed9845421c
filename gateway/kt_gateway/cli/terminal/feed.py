"""Turns the engine's signals, the chat's outbox and stored history into display events."""

import asyncio
import json
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Literal

from kt_engine.models.model import Restart, TextChunk
from kt_engine.session import events
from kt_engine.session.events import LogEntry
from kt_engine.session.history import History, in_effect
from kt_engine.session.outputs import Output, output_of
from kt_engine.session.parties import Address, SessionId
from kt_engine.session.replay import arguments_of
from kt_engine.session.silence import without_marker
from kt_engine.session.streamed import StreamedText
from kt_engine.session.turn import Turn
from kt_engine.store.journal import Posted, Signal
from kt_engine.store.outbox import OutboxRow
from kt_engine.store.store import Store
from kt_gateway.cli.terminal.account import place_in
from kt_gateway.cli.terminal.chats import TerminalChat
from kt_gateway.cli.terminal.display import (
    AssistantText,
    DisplayEvent,
    Draft,
    Ended,
    Notice,
    ToolProgress,
    UserText,
)
from kt_gateway.core.notices import literal

_RECENT_MESSAGES = 10
_LONGEST_DETAIL = 2000


class Feed:
    """Shows one chat's signals and outbox rows as a single ordered stream."""

    def __init__(
        self,
        store: Store,
        chat: TerminalChat,
        show: Callable[[DisplayEvent], None],
        wakeup: asyncio.Event,
    ) -> None:
        self._store = store
        self._chat = chat
        self._show = show
        self._wakeup = wakeup
        self._signals: deque[Signal] = deque()
        self._drafts: dict[SessionId, StreamedText] = {}

    @property
    def is_behind(self) -> bool:
        return bool(self._signals)

    def follow(self, signal: Signal) -> None:
        """The engine calls this with each signal."""
        self._signals.append(signal)
        self._wakeup.set()

    async def catch_up(self) -> bool:
        """Returns whether anything has happened besides more text."""
        happened = False
        while self._signals:
            signal = self._signals.popleft()
            if isinstance(signal.event, TextChunk | Restart):
                self._draft(signal, signal.event)
            elif isinstance(signal.event, Posted):
                # One row for each, or an answer would come ahead of the calls that led to it.
                rows = await self._store.outbox.pending(signal.event.address)
                await self._deliver([row for row in rows if row.session == signal.session][:1])
            else:
                await self._note(signal)
                happened = True
        return happened

    async def deliver_rest(self, shown: Sequence[DisplayEvent] = ()) -> bool:
        """Show the rows that no signal announces: answers to commands, and what a kill left.

        Returns False, having done nothing, if there are signals that come first.
        """
        outbox = self._store.outbox
        ours = [address for address in await outbox.addresses() if place_in(self._chat, address)]
        rows = [row for address in ours for row in await outbox.pending(address)]
        if self._signals:
            return False
        await self._deliver(rows, shown)
        return True

    async def _deliver(self, rows: list[OutboxRow], shown: Sequence[DisplayEvent] = ()) -> None:
        for row in rows:
            event = _text_of(row.output, self._is_aside(row.address))
            if event and event not in shown:
                self._show(event)
            await self._store.database.commit(self._store.outbox.remove(row.id))

    def _draft(self, signal: Signal, delta: TextChunk | Restart) -> None:
        if signal.turn.handoff or signal.turn.muted:
            return
        (draft := self._drafts.setdefault(signal.session, StreamedText())).follow(delta)
        self._show(Draft(draft.showable, self._is_aside(signal.turn.address)))

    async def _note(self, signal: Signal) -> None:
        event, turn = signal.event, signal.turn
        assert not isinstance(event, Posted | TextChunk | Restart)
        if not turn.address:  # one of the creature's own triggers began it
            self._show_triggered(signal, event)
        if isinstance(event, events.ModelAnswered | events.TurnFinished):
            self._draft(signal, Restart())
        match event:
            case events.ToolStarted() | events.ToolFinished():
                use = _progress_of(signal.session, turn, event)
                label = f"{await self._name(signal.session)}{use.label}"
                self._show(replace(use, label=label, aside=self._is_aside(turn.address)))
            case events.Relayed() if event.to:
                self._show(Notice(f"{event.sender} → {', '.join(event.to)}"))
            case events.TurnRecovered() if not turn.handoff:
                self._show(Notice("Going on with the turn that was cut off."))
            case events.TurnFinished() if not turn.handoff:
                if event.error:
                    self._show(Notice(event.error, "error"))
                self._show(Ended(event.status == "done"))

    def _show_triggered(self, signal: Signal, event: events.Event) -> None:
        turn = signal.turn
        if isinstance(event, events.MessageHeard) and not (turn.handoff or event.message.hops):
            self._show(UserText(f"[{turn.principal.name}] {event.message.text}"))
        output = output_of(event, "", is_child=turn.handoff is not None, muted=turn.muted)
        if output and (shown := _text_of(output)):
            self._show(shown)

    async def _name(self, session: SessionId) -> str:
        """Return a sub-agent's or team member's name, as a prefix for its tool's name."""
        name = (await self._store.sessions.get(session)).creature
        name = name.removesuffix("/&").removesuffix("/!")  # A job or a command is its creature's.
        return f"{name.rpartition('/')[2]} › " if "/" in name else ""

    def _is_aside(self, address: Address | None) -> bool:
        return bool((place := place_in(self._chat, address)) and place.thread)


def _text_of(output: Output, aside: bool = False) -> AssistantText | None:
    text = output.text if output.verbatim else without_marker(output.text, finished=True)
    files = (f"File: {literal(file.path)}" for file in output.files)
    if not (text := "\n\n".join(filter(None, [output.reaction, text, *files]))):
        return None
    is_interim = output.is_interim or (output.reaction and not output.text)
    kind: Literal["answer", "interim"] = "interim" if is_interim else "answer"
    return AssistantText(text, "notice" if output.is_notice else kind, aside)


def _progress_of(
    session: SessionId, turn: Turn, event: events.ToolStarted | events.ToolFinished
) -> ToolProgress:
    arguments = _arguments(arguments_of(event.call, turn.calls))
    use = ToolProgress(f"{session} {event.call}", event.name, arguments)
    if isinstance(event, events.ToolFinished):
        return replace(use, outcome=event.outcome, result=event.text[:_LONGEST_DETAIL])
    return use


async def recent_history(store: Store, sessions: Iterable[SessionId]) -> list[DisplayEvent]:
    """Return the latest messages of these sessions, such as a team's, in the order of time."""
    timed: list[tuple[float, DisplayEvent]] = []
    for session in sessions:
        timed += _replay(session, await store.log.read(session))
    shown = [event for _, event in sorted(timed, key=lambda pair: pair[0])]
    starts = [at for at, event in enumerate(shown) if isinstance(event, UserText)]
    if (earlier := len(starts) - _RECENT_MESSAGES) <= 0:
        return shown
    return [Notice(f"Earlier messages not shown: {earlier}"), *shown[starts[earlier] :]]


def _replay(session: SessionId, entries: list[LogEntry]) -> Iterator[tuple[float, DisplayEvent]]:
    history = History()
    for entry in in_effect(entries):
        history.apply(entry.position, event := entry.event)
        if not (turn := history.last_turn):
            continue
        if isinstance(event, events.MessageHeard) and not event.message.hops:
            yield entry.at, UserText(event.message.text)
        elif isinstance(event, events.ToolFinished):
            yield entry.at, _progress_of(session, turn, event)
        output = output_of(event, "", is_child=turn.handoff is not None, muted=turn.muted)
        if output and (shown := _text_of(output)):
            yield entry.at, shown
    if (turn := history.turn) and turn.steps:
        for call in turn.open_calls:
            if (wait := turn.steps[-1].waiting.get(call.id)) and wait.asked_at:
                # This call is a question that is still open.
                yield wait.asked_at, AssistantText(_arguments(call.arguments), "interim")


def _arguments(arguments: str) -> str:
    """The values alone, which say more in one line than the names would."""
    try:
        given = json.loads(arguments)
    except ValueError:
        given = arguments
    values = given.values() if isinstance(given, dict) else [given]
    words = (v if isinstance(v, str) else json.dumps(v, ensure_ascii=False) for v in values)
    return ", ".join(words)[:_LONGEST_DETAIL]
