"""Makes one ordered stream of sights out of the engine's signals and the chat's outbox."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace

from kt_engine.models.model import Restart, TextChunk
from kt_engine.session import events
from kt_engine.session.outputs import output_of
from kt_engine.session.parties import Address, SessionId
from kt_engine.session.streamed import StreamedText
from kt_engine.store.journal import Posted, Signal
from kt_engine.store.outbox import OutboxRow
from kt_engine.store.store import Store
from kt_gateway.cli.terminal.account import place_in
from kt_gateway.cli.terminal.chats import TerminalChat
from kt_gateway.cli.terminal.display import DisplayEvent, Draft, Ended, Notice, UserText
from kt_gateway.cli.terminal.reading import said, tool_use


class Feed:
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
        """The engine's subscriber."""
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
        """What no signal announces: the answers to commands, and what a kill left.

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
            event = said(row.output, self._is_aside(row.address))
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
            self._overhear(signal, event)
        if isinstance(event, events.ModelAnswered | events.TurnFinished):
            self._draft(signal, Restart())
        match event:
            case events.ToolStarted() | events.ToolFinished():
                use = tool_use(signal.session, turn, event)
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

    def _overhear(self, signal: Signal, event: events.Event) -> None:
        turn = signal.turn
        if isinstance(event, events.MessageHeard) and not (turn.handoff or event.message.hops):
            self._show(UserText(f"[{turn.principal.name}] {event.message.text}"))
        output = output_of(event, "", is_child=turn.handoff is not None, muted=turn.muted)
        if output and (shown := said(output)):
            self._show(shown)

    async def _name(self, session: SessionId) -> str:
        """Of a sub-agent or a team's member, to go before its tool's."""
        name = (await self._store.sessions.get(session)).creature.removesuffix("/&")
        return f"{name.rpartition('/')[2]} › " if "/" in name else ""

    def _is_aside(self, address: Address | None) -> bool:
        return bool((place := place_in(self._chat, address)) and place.thread)
