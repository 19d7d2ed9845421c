"""The workers that deliver one address's outputs, to a chat or to a URL.

Between outputs, a chat is shown previews and typing. A URL gets POSTs that are signed as Standard
Webhooks says.
"""

import asyncio
import hashlib
import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime

import aiohttp

from kt_adapters import (
    AdapterError,
    ChatMoved,
    Edits,
    Place,
    RateLimited,
    Refused,
    Typing,
)
from kt_engine.errors import StoreError
from kt_engine.models.model import Restart, TextChunk
from kt_engine.session.events import (
    CompactionEvent,
    ModelAnswered,
    Noted,
    Rewound,
    ToolStarted,
    TurnFinished,
    TurnSuspended,
)
from kt_engine.session.parties import Address, SessionId
from kt_engine.session.streamed import StreamedText
from kt_engine.store.journal import Posted, Signal
from kt_engine.store.outbox import OutboxRow
from kt_engine.util.backoff import backoff
from kt_engine.util.proxies import through_proxy
from kt_gateway.core.delivery.marks import Delivery, GivenUp, InterruptedDeliveryError, give_up
from kt_gateway.core.delivery.outlet import DeliveryRules, Outlet
from kt_gateway.core.delivery.posting import Posting, RunPost
from kt_gateway.core.delivery.queue import DeliveryQueue
from kt_gateway.core.leases import Lease
from kt_gateway.db.addresses import Origin, describe

log = logging.getLogger(__name__)

_LONGEST_PAUSE = 30
_TYPING_AFTER = 0.5  # an instant reply needs no announcing
_TYPING_TIMEOUT = 2
_ABANDONED_AFTER = 900
_TIMEOUT = aiohttp.ClientTimeout(total=20)
_LONGEST_URL_PAUSE = 600
_GONE = 410


@dataclass(slots=True)
class TurnPreview:
    """A turn's work towards its next output."""

    ref: str
    head: int = 0
    heard_at: float = 0.0
    answer: StreamedText = field(default_factory=StreamedText)
    tools: list[str] = field(default_factory=list)
    step: int = 0
    due: float | None = None
    """When the next preview may be shown. None until there is something to show."""
    shown: str = ""
    posting: Posting | None = None

    def follow(self, signal: Signal) -> None:
        match event := signal.event:
            case TextChunk() | Restart():
                self.answer.follow(event)
            case ModelAnswered():
                self.answer = StreamedText()
            case ToolStarted():
                if self.step != signal.step:
                    self.step, self.tools = signal.step, []
                self.tools.append(event.name)

    @property
    def progress(self) -> str:
        if not self.tools:
            return ""
        names = ", ".join(f"`{name}`" for name in dict.fromkeys(self.tools))
        return f"⏳ Using {names}" + (f" (step {self.step})" if self.step > 1 else "")


class DeliveryWorker:
    """Sends one address's outputs. It exists only while some are pending or a turn is at work."""

    def __init__(self, outlet: Outlet, address: Address) -> None:
        self._outlet = outlet
        self._address = address
        self._adapter = outlet.account.adapter
        self._store = outlet.store
        self._clock = outlet.store.clock
        self._wakeup = asyncio.Event()
        self._has_pending = False
        self._closing = False
        self._queue = DeliveryQueue(outlet, address, self._wakeup, lambda: self._closing)
        self._failures = 0
        self._turns: dict[SessionId, TurnPreview] = {}
        self._typing = False
        self._typing_due = self._clock.now() + _TYPING_AFTER

    def wake(self) -> None:
        self._has_pending = self._queue.is_stale = True
        self._wakeup.set()

    def remind(self) -> None:
        """Wakes the worker, unless it is already waiting to try again."""
        self._queue.is_stale = True
        if not (self._has_pending and self._failures):
            self.wake()

    def close(self) -> None:
        """Deliver what can be delivered now, and leave the rest for the next start."""
        self._closing = True
        self._turns.clear()
        self._wakeup.set()

    def follow(self, signal: Signal) -> None:
        event, ref, now = signal.event, signal.turn.ref, self._clock.now()
        if isinstance(event, Noted | CompactionEvent):  # these may come between turns
            return None
        at_rest = isinstance(event, TurnSuspended) and not event.working
        if at_rest or isinstance(event, Posted | TurnFinished | Rewound):
            self._turns.pop(signal.session, None)  # any draft has become an output
            return self.wake()
        if not (live := self._turns.get(signal.session)):
            origin = Origin.from_ref(ref)
            if origin and (origin.unasked or origin.run):  # it may well come to nothing
                return None
            live = self._turns[signal.session] = TurnPreview(ref)
        live.head, live.heard_at = signal.head, now
        live.follow(signal)
        if live.due is None and (live.answer.pieces or live.tools):
            live.due = now + self._adapter.limits.preview_after
            self._wakeup.set()
        return None

    async def run(self) -> None:
        while self._has_pending or self._turns or self._typing:
            self._wakeup.clear()
            try:
                pause = await (self._deliver_pending() if self._has_pending else self._show_work())
            except Exception as error:
                is_a_bug = not isinstance(error, StoreError)
                where = describe(self._address)
                log.error("Delivery to %s broke: %s", where, error, exc_info=is_a_bug)
                pause = self._back_off()
            if pause and self._closing:
                return
            if pause:
                await self._clock.wait(self._wakeup, pause)

    async def _deliver_pending(self) -> float:
        """Returns how long to pause."""
        self._has_pending, queue = False, self._queue
        await queue.refresh()
        while rows := queue.first():
            waited = self._clock.now() - max(row.queued_at for row in rows)
            if waited > (patience := self._outlet.rules().retry_seconds):
                reason = f"not delivered within {patience / 3600:g} h"
                await give_up(self._store, rows, "expired", reason)
                queue.remove(rows)
                continue
            place = None
            try:
                place = await self._outlet.place(self._address)
                if held := self._outlet.pacer.held_for(place):
                    self._has_pending = True
                    return held
                delivery = await queue.take(place)
                rows = [*delivery.rows]
                await self._deliver(delivery, place)
            except InterruptedDeliveryError as interruption:
                self._has_pending = queue.is_stale = True
                return _LONGEST_PAUSE if interruption.must_wait else 0
            except Refused as error:
                await give_up(self._store, rows, "failed", error)
            except AdapterError as error:
                if place and await self._adapt(place, error):
                    self._has_pending = True
                    return 0
                if not self._failures:
                    log.warning("A reply to %s must wait: %s", describe(self._address), error)
                return self._back_off()
            queue.remove(rows)
            self._failures = 0
            self._typing_due = self._clock.now() + _TYPING_AFTER  # a message ends the indicator
        if queue.awaits_a_turn:  # One that ends in silence wakes only its own address.
            self._has_pending = queue.is_stale = True
            return _LONGEST_PAUSE
        return 0

    async def _deliver(self, delivery: Delivery, place: Place) -> None:
        row = delivery.row
        origin = Origin.from_ref(row.output.ref)
        if origin and origin.run and row.session:
            await RunPost(self._outlet, delivery, origin, origin.run, row.session).deliver(place)
        else:
            await (await Posting.load(self._outlet, delivery, place, origin)).deliver()

    def _back_off(self) -> float:
        self._has_pending = self._queue.is_stale = True
        self._failures += 1
        return backoff(self._failures, 0.5, _LONGEST_PAUSE)

    async def _adapt(self, place: Place, error: AdapterError) -> bool:
        """Records a rate limit or a moved chat. Returns whether the error was one of those."""
        if isinstance(error, RateLimited):
            self._outlet.pacer.hold(place, max(error.retry_after, 0.1))
        elif isinstance(error, ChatMoved):
            await self._outlet.account.moves.record(place.chat, error.to)
        return isinstance(error, RateLimited | ChatMoved)

    async def _show_work(self) -> float:
        """Returns how long to pause. Nothing here is worth a retry: the reply will follow."""
        place, now = await self._outlet.place(self._address), self._clock.now()
        for session, live in list(self._turns.items()):
            if now - live.heard_at > _ABANDONED_AFTER:
                del self._turns[session]
        try:
            await self._show_typing(place)
            for session, live in list(self._turns.items()):
                if live.due is not None and live.due <= now and not self._has_pending:
                    await self._show_preview(place, session, live)
        except AdapterError as error:
            log.debug("No preview for %s: %s", describe(self._address), error)
            await self._adapt(place, error)
        dues = [self._typing_due, *(live.due for live in self._turns.values() if live.due)]
        return max(min(dues) - self._clock.now(), 0.01) if self._turns else 0

    async def _show_typing(self, place: Place) -> None:
        active, now = bool(self._turns), self._clock.now()
        if active and now < self._typing_due:
            return
        self._typing_due, pacer = now + self._adapter.limits.typing_every, self._outlet.pacer
        if active and not pacer.allow_typing(place):
            return
        self._typing = active
        if isinstance(self._adapter, Typing) and not pacer.held_for(place):
            with suppress(TimeoutError, Refused):
                async with asyncio.timeout(_TYPING_TIMEOUT):
                    await self._adapter.typing(place, active)

    async def _show_preview(self, place: Place, session: SessionId, live: TurnPreview) -> None:
        pacer, origin = self._outlet.pacer, Origin.from_ref(live.ref)
        private = bool(origin and origin.standing.private)
        pause = max(self._adapter.limits.preview_every, pacer.spacing(private))
        live.due = self._clock.now() + pause
        text = live.answer.showable
        preview = text or live.progress
        if preview in ("", live.shown) or not isinstance(self._adapter, Edits):
            return
        if not pacer.allow_preview(place, private):
            return
        if not live.posting:
            if not (row := await self._store.outbox.draft(session, self._address, live.head)):
                return
            live.posting = await Posting.load(self._outlet, Delivery(row, [row]), place, origin)
        try:
            await live.posting.preview(preview, streaming=bool(text))
        except InterruptedDeliveryError:  # the draft has become the reply
            live.posting = None
        live.shown = preview


class CallbackWorker:
    """Posts one URL's outputs in order. It exists only while there is something to deliver."""

    def __init__(self, lease: Lease, rules: Callable[[], DeliveryRules], address: Address) -> None:
        self._lease = lease
        self._rules = rules
        self._address = address
        self._store = lease.store
        self._has_pending = False
        self._closing = asyncio.Event()

    def wake(self) -> None:
        self._has_pending = True

    remind = wake

    def close(self) -> None:
        self._closing.set()

    async def run(self) -> None:
        # Nothing may be awaited after the last check, or a wakeup could be lost.
        while self._has_pending and not self._closing.is_set():
            self._has_pending = False
            async with aiohttp.ClientSession(timeout=_TIMEOUT, middlewares=[through_proxy]) as http:
                try:
                    for row in await self._store.outbox.pending(self._address):
                        if not await self._deliver(http, row):
                            return
                except StoreError as error:
                    log.error("%s", error)
                    self._has_pending = True
                    await self._store.clock.wait(self._closing, 5)

    async def _deliver(self, http: aiohttp.ClientSession, row: OutboxRow) -> bool:
        """Returns False if the gateway stops first."""
        clock, failures = self._store.clock, 0
        while not self._closing.is_set():
            if not await self._store.outbox.is_pending(row.id):
                return True  # it was discarded
            status, problem = await self._post(http, row)
            if 200 <= status < 300:
                await self._store.database.commit(self._store.outbox.remove(row.id))
                self._store.wakeups.delivery_ended(row, "delivered")
                return True
            if status == _GONE or clock.now() - row.queued_at > self._rules().retry_seconds:
                state: GivenUp = "failed" if status == _GONE else "expired"
                await give_up(self._store, [row], state, problem)
                return True
            if not failures:
                log.warning("A POST to %s must wait: %s", describe(self._address), problem)
            await clock.wait(self._closing, backoff(failures, 1, _LONGEST_URL_PAUSE))
            failures += 1
        return False

    async def _post(self, http: aiohttp.ClientSession, row: OutboxRow) -> tuple[int, str]:
        from standardwebhooks import Webhook

        self._lease.check()
        if not (callback := self._rules().callbacks.get(self._address)):
            return _GONE, "the config no longer has this URL"
        body = row.output.text
        secret = callback.secret.get_secret_value() if callback.secret else None
        # The id is the same at every try, so that the receiver can tell a repeat.
        id = "msg_" + hashlib.sha256(f"{row.id} {body}".encode()).hexdigest()[:24]
        now = datetime.fromtimestamp(int(self._store.clock.now()), UTC)
        headers = {
            "Content-Type": "application/json",
            "webhook-id": id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": Webhook(secret or self._rules().own_secret()).sign(id, now, body),
        }
        try:
            async with http.post(
                callback.url, data=body.encode(), headers=headers, allow_redirects=False
            ) as response:
                return response.status, f"it answered {response.status}"
        except (aiohttp.ClientError, TimeoutError) as error:
            return 0, f"it could not be reached ({type(error).__name__})"  # its text has the URL
