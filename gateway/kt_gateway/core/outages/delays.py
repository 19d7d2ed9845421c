"""Keeps turns waiting while their model is down or limited.

A delayed turn is suspended, so it holds no task and outlasts a restart.
`releaser.py` lets it go on.
"""

import hashlib
import json
from collections.abc import Callable, Mapping
from dataclasses import replace

from kt_engine.models.model import Fault, ModelError
from kt_engine.session.events import LogEntry, ModelAnswered, TurnFinished, TurnSuspended
from kt_engine.session.outputs import Choice, Output
from kt_engine.session.turn import Turn
from kt_engine.store.database import Statement
from kt_engine.store.inbox import InputKey
from kt_engine.store.journal import Journal
from kt_engine.store.store import Store
from kt_engine.store.waits import RESUME
from kt_engine.turn.host import CallModel
from kt_engine.util.text import redact
from kt_gateway.config.schema import Settings
from kt_gateway.core.account import Account
from kt_gateway.core.notices import operator_addresses
from kt_gateway.core.runs.pools import CALLERS, SCHEDULES
from kt_gateway.db.addresses import Origin
from kt_gateway.db.outages import SET_ASIDE_SECONDS, DelayedTurn, Outage, OutageTable
from kt_gateway.db.runs import OUTAGE, RunTable

PROBE_SECONDS = 28  # With the releaser's tick, probes are at most 30 s apart.
_MOST_RELAPSES = 3  # After so many, the request itself may be at fault.

FIXES = {
    Fault.UNAVAILABLE: "Check its provider's status and its `base_url`, or give it a `fallback`",
    Fault.TIMEOUT: "Check its provider's status, raise its `timeouts`, or give it a `fallback`",
    Fault.RATE_LIMIT: "Raise your limit with its provider, or give it a `fallback`",
    Fault.AUTH: "Give it a valid `api_key`, or for a subscription run `kt login`",
    Fault.QUOTA: "Add credit with its provider, or give it a `fallback`",
}
"""The faults that are worth waiting out, each with what the operator can do."""

_DELAYED = "My model is not available just now. I will answer when it is back, unless you `{}stop`."
_RUNS_DELAYED = "My model is not available just now. What is due here will come when it is back."
_GAVE_UP = "My model did not come back in time, so I have given up on this."


class Outages:
    """Stands around each of the gateway's model calls, and delays those that cannot be made."""

    def __init__(
        self, store: Store, settings: Callable[[], Settings], accounts: Mapping[str, Account]
    ) -> None:
        self.table = OutageTable(store)
        self.suspects: set[str] = set()
        """The models that may have an outage. A call to any other costs no look-up."""
        self._store = store
        self._now = store.clock.now
        self._settings = settings
        self._accounts = accounts

    async def around_call(
        self, journal: Journal, model: str, call: CallModel
    ) -> ModelAnswered | TurnSuspended | TurnFinished:
        turn, asked_at = journal.turn, self._now()
        if not model or not (origin := Origin.from_ref(turn.ref)):
            return await call()
        releases = [pending for pending in journal.inbox if pending.input == RESUME]
        if turn.delay and asked_at < turn.delay.deadline and not releases:
            # Something else has woken it, such as a further message or a reload.
            if model != turn.delay.model:
                journal.write(self.table.move_turn(journal.session.id, model))
            return replace(turn.delay, model=model)
        if turn.crashes:  # The process is new, and may not have read the table yet.
            self.suspects.add(model)
        deadline, outage = self._deadline(turn, origin), await self._outage(model)
        try:
            if deadline and outage and await self._must_wait(outage, turn, origin, deadline):
                relapses = turn.delay.relapses if turn.delay else 0
                return await self._delay(journal, origin, outage, deadline, relapses)
            answer = await call(background=origin.unasked or bool(origin.run and deadline))
        except ModelError as error:
            if error.fault in FIXES and not deadline and origin.run and not turn.handoff:
                await self._note_callers_failure(self._outage_of(model, error, outage), asked_at)
            if error.fault not in FIXES or not deadline:
                releases = []  # It stays released, since after an overflow it calls again.
                raise
            return await self._failed(journal, origin, self._outage_of(model, error, outage))
        finally:  # They stay in the inbox during the call, so that a crash does not strand it.
            for pending in releases:
                journal.take(pending)
        if outage:
            journal.write(self.table.answered(model, asked_at))
        if turn.delay and origin.run:
            journal.write(RunTable(self._store).end_delay(origin.run.id))
        return answer

    def record(self, journal: Journal, entry: LogEntry) -> None:
        """The recorder that takes a turn out of the queue, when it ends or waits for more."""
        moved_on = isinstance(entry.event, TurnSuspended) and not journal.turn.delay
        if (moved_on or isinstance(entry.event, TurnFinished)) and journal.turn.was_delayed:
            journal.write(self.table.remove_turn(journal.session.id))

    def to_operators(self, text: str) -> list[Statement]:
        addresses = operator_addresses(self._settings().notify, self._accounts)
        return [self._store.outbox.post(address, Output(text)) for address in addresses]

    def _deadline(self, turn: Turn, origin: Origin) -> float | None:
        """Returns None for a turn that may not wait. Compaction retries a summary by itself."""
        if turn.delay:
            return turn.delay.deadline
        if origin.unasked or (turn.handoff and turn.handoff.kind == "summary"):
            return None
        return origin.run.wait_until if origin.run else self._now() + self._settings().outages.chats

    async def _outage(self, model: str) -> Outage | None:
        if not (outage := await self.table.get(model) if model in self.suspects else None):
            self.suspects.discard(model)
        return outage

    async def _must_wait(self, outage: Outage, turn: Turn, origin: Origin, deadline: float) -> bool:
        run, pause = origin.run, (outage.retry_at or 0) - self._now()
        if run and run.recurs and self._now() >= deadline:
            return True
        if (
            run
            and not turn.delay
            and await self.table.has_earlier(outage.model, _place(turn), run.due_at)
        ):
            return True
        # Under a rate limit there is room now and then, and it is for people.
        may_try = not run and outage.fault == Fault.RATE_LIMIT and pause <= PROBE_SECONDS
        return pause > 0 and not may_try

    def _outage_of(self, model: str, error: ModelError, known: Outage | None) -> Outage:
        now = self._now()
        since = known.since if known else now
        retry_at = now + pause_before_probe(now - since, error)
        return Outage(model, since, error.fault, redact(str(error)), now, retry_at)

    async def _note_callers_failure(self, outage: Outage, asked_at: float) -> None:
        """A caller does not wait. The outage is stored for health's sake, and holds up no call."""
        known = await self.table.get(outage.model)
        if not (known and known.retry_at):
            await self.table.record(replace(outage, retry_at=asked_at))
        self.suspects.add(outage.model)

    async def _failed(
        self, journal: Journal, origin: Origin, outage: Outage
    ) -> TurnSuspended | TurnFinished:
        turn, deadline = journal.turn, self._deadline(journal.turn, origin) or 0
        relapses = turn.delay.relapses + (outage.fault != Fault.RATE_LIMIT) if turn.delay else 0
        if relapses < _MOST_RELAPSES:
            self.suspects.add((outage := await self.table.record(outage)).model)
        return await self._delay(journal, origin, outage, deadline, relapses)

    async def _delay(
        self, journal: Journal, origin: Origin, outage: Outage, deadline: float, relapses: int
    ) -> TurnSuspended | TurnFinished:
        turn, run, now = journal.turn, origin.run, self._now()
        if now >= deadline:
            return _give_up(journal, origin, outage)
        waiting = DelayedTurn(
            journal.session.id,
            outage.model,
            _place(turn) if run else "",
            bool(run),
            run.due_at if run else now,
        )
        if relapses >= _MOST_RELAPSES:  # It is tried now and then, and holds up no other turn.
            waiting = replace(waiting, place="", release_at=now + SET_ASIDE_SECONDS)
        journal.write(self.table.add_turn(waiting))
        if run:  # A webhook's runs all need the same model, and its `max_concurrent` must hold.
            keeps_slot = run.pool not in (SCHEDULES, CALLERS)
            journal.write(RunTable(self._store).delay(run.id, keeps_slot=keeps_slot))
        if turn.address and outage.retry_at and not turn.was_delayed:
            account = self._accounts.get(turn.address.outlet)
            mark = account.adapter.limits.command_mark if account else "/"
            # It is a notice to the place, so it does not open a run's thread.
            notice = Output(_RUNS_DELAYED) if run else Output(_DELAYED.format(mark), turn.ref)
            post = self._store.outbox.post(turn.address, replace(notice, is_notice=True))
            key = _once(outage, _place(turn) + (" runs" if run else ""))
            # Whoever asks after a chat's deadline has passed is told afresh.
            lasts = None if run else self._settings().outages.chats
            await self._store.inbox.accept(key, post, key_lasts=lasts)
        return TurnSuspended(deadline, model=outage.model, relapses=relapses)


def pause_before_probe(outage_age: float, error: ModelError) -> float:
    return max(min(1 + outage_age / 2, PROBE_SECONDS), error.retry_after or 0)


def _give_up(journal: Journal, origin: Origin, outage: Outage) -> TurnFinished:
    turn, error = journal.turn, f"{OUTAGE}{outage.fault}: {outage.cause}"
    if origin.run and origin.run.recurs and not turn.handoff:  # Its chat has heard of the delay.
        return TurnFinished("failed", "", error)
    if origin.run or turn.handoff or not turn.address:
        return TurnFinished("failed", _GAVE_UP, error)
    again = Choice("Retry", f"/again {journal.session.id} {turn.position}")
    journal.say(turn.address, Output(_GAVE_UP, turn.ref, choices=(again,), is_notice=True))
    return TurnFinished("failed", "", error)


def _place(turn: Turn) -> str:
    return hashlib.sha256(repr(turn.address).encode()).hexdigest()[:16] if turn.address else ""


def _once(outage: Outage, to: str) -> InputKey:
    return InputKey(json.dumps(["outage", outage.model, outage.since, to]), "")
