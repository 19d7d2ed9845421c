"""What a runner runs: one turn of one session, from the claim to the last commit."""

import asyncio
import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial

from kt_engine.creature.client import for_client
from kt_engine.creature.creature import Creature
from kt_engine.creature.plugins import PluginBlockError
from kt_engine.creature.rule import failure
from kt_engine.errors import Refusal, SessionError, StoreError
from kt_engine.models.catalog import Models
from kt_engine.models.messages import Usage
from kt_engine.models.metering import metered_by
from kt_engine.models.model import OwnersOnlyError, Restart
from kt_engine.session.events import MessageHeard, TurnFinished, TurnRecovered, TurnSuspended
from kt_engine.session.history import History
from kt_engine.session.inputs import ClientOptions, Compact, Stop, Summary
from kt_engine.session.parties import SessionId
from kt_engine.store.journal import Journal, Signal
from kt_engine.store.log import OvertakenError
from kt_engine.store.search.indexing import index
from kt_engine.store.sessions import SUMMARISER, Session
from kt_engine.store.store import Store
from kt_engine.turn.call import interrupt
from kt_engine.turn.children import report_to_parent
from kt_engine.turn.compaction.summaries import take_in
from kt_engine.turn.history_cache import HistoryCache
from kt_engine.turn.host import Host
from kt_engine.turn.intake import missed_a_part, next_due, open_turn, own_messages, stop_for
from kt_engine.turn.limits import crash_loop
from kt_engine.turn.loop import run_turn
from kt_engine.turn.model_selector import ModelSelector
from kt_engine.util.text import redact
from kt_engine.util.threads import MANY_RECORDS, computed

log = logging.getLogger(__name__)

_CANCEL_SECONDS = 1.0  # a tool that outstays this is left behind, and the epoch fences it off
_COMMIT_SECONDS = 10.0  # a commit that takes longer than this is left behind too


class _MoreCame:
    """A further part of the turn's message has come, so its model call is to be made again."""


@dataclass(frozen=True, slots=True)
class Worker:
    """Claims a session and runs one turn of it, until that ends, waits or is stopped."""

    store: Store
    creatures: Mapping[str, Creature]
    models: Models
    host: Host
    publish: Callable[[Signal], None]
    histories: HistoryCache = field(default_factory=HistoryCache)

    async def __call__(self, session: SessionId, wakeup: asyncio.Event) -> float | None:
        """Returns when the session next has work, if it has any. New input sets `wakeup`."""
        try:
            return await self._take_turn(await self._claim(session), wakeup)
        except OvertakenError:
            return self.store.clock.now()

    async def _take_turn(self, journal: Journal, wakeup: asyncio.Event) -> float | None:
        if journal.session.held and journal.history.turn is None:
            return None
        if self._is_for_another(journal):
            return self.store.clock.now() + 1
        if journal.history.turn is None and not await self._open_turn(journal):
            if journal.has_changes:
                await journal.commit()
        elif stop := stop_for(journal.turn, journal.inbox):
            await _end_stopped(journal, stop)
        else:
            journal = await self._run_with_all_parts(journal, wakeup)
        if turn := journal.history.turn:
            return turn.suspended_until or self.store.clock.now()
        self.histories.keep(journal)
        return next_due(journal.inbox, self.store.clock.now())

    async def _run_with_all_parts(self, journal: Journal, wakeup: asyncio.Event) -> Journal:
        """Returns the latest journal, since a turn that was cut off is claimed anew."""
        again = False
        while cause := await self._run_unless_cut_off(journal, wakeup, again):
            written, unreported = journal.partial.whole, journal.unreported
            journal = await self._claim(journal.session.id)
            if journal.history.turn is None:
                break
            if stop := stop_for(journal.turn, journal.inbox):
                await _end_stopped(journal, stop, written, unreported)
                break
            if isinstance(cause, Stop):
                break
            journal.unreported, again = unreported, True
            if written:
                journal.show(Restart())
        return journal

    def _is_for_another(self, journal: Journal) -> bool:
        accepted = (item.accepted_at for item in journal.inbox[:1])
        newest = max([journal.session.updated_at, *accepted])
        is_fresh = self.store.clock.now() < newest + self.host.config_lag
        return is_fresh and journal.session.creature not in self.creatures

    async def _open_turn(self, journal: Journal) -> bool:
        if selector := self._selector(journal):
            take_in(selector)
        for pending in journal.inbox if not selector else ():
            if isinstance(pending.input, Summary | Compact):
                journal.take(pending)
        return await open_turn(journal, muted=bool(selector and selector.creature.muted))

    async def _claim(self, session: SessionId) -> Journal:
        claim, recorders = await self.store.log.claim(session), self.host.recorders
        if not claim.session.creature.endswith(SUMMARISER):  # it would be found twice
            recorders = (index, *recorders)
        history = self.histories.take(claim.session) or await self._replay(claim.session)
        return Journal(self.store, claim, history, self.publish, recorders)

    async def _replay(self, session: Session) -> History:
        entries = await self.store.log.read(session.id, None, session.head) if session.head else []
        return await computed(partial(History, entries), is_large=len(entries) > MANY_RECORDS)

    async def _run_unless_cut_off(
        self, journal: Journal, wakeup: asyncio.Event, again: bool
    ) -> Stop | _MoreCame | None:
        watch = asyncio.create_task(self._watch(journal, wakeup))
        work = asyncio.create_task(self._run(journal, again))
        try:
            await asyncio.wait([work, watch], return_when=asyncio.FIRST_COMPLETED)
            return work.result() if work.done() else watch.result()
        finally:
            watch.cancel()
            if work.cancel():
                work.add_done_callback(_left_behind)
                await asyncio.wait([work], timeout=_CANCEL_SECONDS)
                await journal.await_commit(_COMMIT_SECONDS)

    async def _watch(self, journal: Journal, wakeup: asyncio.Event) -> Stop | _MoreCame:
        while True:
            await wakeup.wait()
            wakeup.clear()
            inbox = await self.store.inbox.pending(journal.session.id)
            if stop := stop_for(journal.turn, inbox):
                return stop
            if await missed_a_part(journal, inbox):
                return _MoreCame()
            for listener in journal.listeners:
                listener.set()

    async def _run(self, journal: Journal, again: bool) -> None:
        try:
            end = await self._decide(journal, again)
        except (StoreError, SessionError):
            raise
        except Refusal as error:
            end = TurnFinished("failed", error.notice, str(error), refused=True)
        except OwnersOnlyError as error:
            notice = "My model is a personal subscription, so I can answer only my owners."
            end = TurnFinished("failed", notice, str(error), refused=True)
        except PluginBlockError as error:
            end = failure(redact(str(error)) or "A rule here does not let me answer that.")
        except Exception as error:
            log.exception("A turn of session %s broke", journal.session.id)
            end = failure("Something went wrong on my side. Please try again.", repr(error))
        if isinstance(end, TurnFinished):
            if end.error:
                log.warning("A turn of session %s failed: %s", journal.session.id, end.error)
            end = replace(end, unreported=journal.unreported)
            _wind_up(journal, end, everything=False)
            for rule in selector.creature.rules if (selector := self._selector(journal)) else ():
                end = await rule.at_end(journal, end)
        await journal.commit(end)

    async def _decide(self, journal: Journal, again: bool) -> TurnFinished | TurnSuspended:
        session, turn = journal.session, journal.turn
        was_cut_off = turn.position <= session.head and turn.suspended_until is None
        if was_cut_off and not again:  # by a crash, and not by this worker
            if gave_up := crash_loop(turn, self.host.resume_attempts):
                return gave_up
            await journal.commit(TurnRecovered())
        if not (selector := self._selector(journal)):
            error = f"there is no longer a creature named {session.creature!r}"
            return failure("I can no longer answer this. Please ask again.", error)
        with metered_by(self.host.meter(journal)):
            return await run_turn(selector, self.host)

    def _selector(self, journal: Journal) -> ModelSelector | None:
        if not (creature := self.creatures.get(journal.session.creature)):
            return None
        creature = creature.current().as_fork if journal.session.forked_from else creature.current()
        if options := _client_options(journal):
            creature = for_client(creature, options)
        return ModelSelector(journal, creature, self.models)


def _client_options(journal: Journal) -> ClientOptions | None:
    """Those of the message that opened the turn, which is in the inbox until it is heard."""
    if not (turn := journal.history.turn):
        return None
    messages = turn.heard or (message for _, message in own_messages(turn, journal.inbox))
    return next((message.client for message in messages), None)


def _left_behind(work: asyncio.Task[None]) -> None:
    if not work.cancelled() and (error := work.exception()):
        log.debug("A turn that had been stopped ended with %r", error)


def _wind_up(journal: Journal, end: TurnFinished, *, everything: bool) -> None:
    """Close open calls, and log the message that opened the turn, or all of its sender's."""
    interrupt(journal)
    for pending, message in own_messages(journal.turn, journal.inbox):
        if everything or not journal.turn.heard:
            journal.take(pending)
            journal.add(MessageHeard(message))
    report_to_parent(journal, end)


async def _end_stopped(
    journal: Journal, stop: Stop, partial: str = "", unreported: Usage | None = None
) -> None:
    end = TurnFinished("stopped", stop.notice, partial=partial, unreported=unreported or Usage())
    # A stop by ref is for one message's turn alone.
    _wind_up(journal, end, everything=stop.ref is None)
    await journal.commit(end)
