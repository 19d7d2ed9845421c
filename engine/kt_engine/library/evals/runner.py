"""Runs trials through the one turn loop, on a store in memory from which nothing is delivered."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from kt_engine.creature.creature import Creature
from kt_engine.creature.memory import Memory
from kt_engine.creature.rule import Rule, with_records
from kt_engine.library.evals.gate import TrialGate
from kt_engine.library.evals.trial import Trial, TrialError, TurnSummary, result_of
from kt_engine.models.catalog import Models
from kt_engine.models.messages import Usage
from kt_engine.models.model import Fault, ModelError
from kt_engine.runtime.engine import Engine, equipped
from kt_engine.session.events import LogEntry, ModelAnswered, TurnFinished
from kt_engine.session.inputs import Citation, Message
from kt_engine.session.parties import SessionId
from kt_engine.session.turn import Turn
from kt_engine.store import trials
from kt_engine.store.journal import Journal
from kt_engine.store.sqlite import Sqlite
from kt_engine.store.store import Store
from kt_engine.turn.host import CallModel, Host

_HOST = "trial"
_LOOK_SECONDS = 0.1
_OUTAGES = (Fault.RATE_LIMIT, Fault.UNAVAILABLE, Fault.QUOTA, Fault.AUTH)


class TrialBudget:
    """Pays for the model calls of trials. This one has no limit, and counts nothing."""

    async def require_funds(self) -> None:
        """Raises `TrialError` if no further call may be made."""

    async def charge(self, usage: Usage) -> None:
        pass


@dataclass(frozen=True, slots=True)
class TrialRunner:
    """Runs one creature's trials, one at a time. `trial_runner` makes it."""

    creature: Creature
    models: Models
    _scratch: Store
    _real: Store
    _budget: TrialBudget
    _folder: Path
    is_for_owner: Callable[[Turn], bool] = lambda turn: True

    async def run(self, trial: Trial, creature: Creature | None = None) -> TurnSummary:
        """Raises `TrialError`. Another `creature`, such as a judge, must need nothing started."""
        creature, store = _as_in(trial, creature or self.creature), self._scratch
        gate, observer = TrialGate(trial, self._real), _Observer(self._budget)
        host = Host(
            name=_HOST,
            workspace=lambda _: self._folder / "workspace",
            media=lambda _: self._folder / "media",
            locate=lambda _: trial.location,
            recorders=[observer.record],
            around_call=observer.around_call,
            is_for_owner=self.is_for_owner,
            gates=[gate],
        )
        engine = Engine(store, {creature.name: creature}, self.models, host)
        engine.runner.start()
        session = SessionId(f"{_HOST}-{trial.session}")
        try:
            await store.database.commit(
                store.sessions.create(session, creature.name, _HOST, trial.audience),
                store.sessions.choose_model(session, trial.model),
                *trials.copy_log(session, trial.history),
                *(store.inbox.put(session, note) for note in trial.notes),
                *(store.inbox.put(session, message) for message in trial.messages),
            )
            while await store.sessions.unsettled(session):
                await store.clock.wait(observer.turn_ended, _LOOK_SECONDS)
                observer.turn_ended.clear()
        finally:
            await engine.runner.drain(0)
            await store.database.commit(trials.delete_session(session))
        await self._budget.charge(observer.unreported)
        if observer.interruption:
            raise observer.interruption
        return result_of(observer.entries, observer.citations, gate.handling)


@asynccontextmanager
async def trial_runner(
    creature: Creature, models: Models, real: Store | None = None, budget: TrialBudget | None = None
) -> AsyncIterator[TrialRunner]:
    """Starts what the creature needs. `real` is only read, for its index and by tools."""
    async with AsyncExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="kt-trial-"))).resolve()
        scratch = await Store.open(await Sqlite.open(None))
        stack.push_async_callback(scratch.database.close)
        bases = {kin.knowledge for kin in creature.family() if kin.knowledge}
        rules = [rule for kin in creature.family() for rule in kin.rules]
        if real and (keys := list({key for rule in rules for key in rule.index_keys})):
            await trials.copy_index(real.database, scratch.database, keys)
        await stack.enter_async_context(equipped([creature], models, scratch))
        for base in bases:
            while not await base.is_complete(scratch):
                await scratch.clock.sleep(_LOOK_SECONDS)
        readable = Store(trials.WithoutWrites((real or scratch).database), scratch.clock)
        yield TrialRunner(creature, models, scratch, readable, budget or TrialBudget(), folder)


@dataclass(slots=True)
class _Observer:
    """Collects a trial's events, and has each of its model calls paid for."""

    budget: TrialBudget
    entries: list[LogEntry] = field(default_factory=list)
    """Those of the creature or its team, without its sub-agents'."""
    citations: dict[int, Citation] = field(default_factory=dict)
    unreported: Usage = field(default_factory=Usage)
    interruption: TrialError | None = None
    turn_ended: asyncio.Event = field(default_factory=asyncio.Event)

    def record(self, journal: Journal, entry: LogEntry) -> None:
        event, turn = entry.event, journal.history.last_turn
        if isinstance(event, TurnFinished):
            self.unreported += event.unreported
            self.turn_ended.set()
        if not turn or turn.handoff:
            return
        if isinstance(event, ModelAnswered):
            self.citations |= journal.history.citations
            entry = replace(entry, event=replace(event, withheld=event.withheld or turn.muted))
        self.entries.append(entry)

    async def around_call(
        self, journal: Journal, model: str, call: CallModel
    ) -> ModelAnswered | TurnFinished:
        try:
            await self.budget.require_funds()
            answer = await call()
        except TrialError as error:
            self.interruption = error
        except ModelError as error:
            if error.fault not in _OUTAGES:
                raise
            self.interruption = TrialError(f"the model `{model}` cannot be used: {error}")
        else:
            await self.budget.charge(answer.cost)
            return answer
        return TurnFinished("failed")


@dataclass(frozen=True)
class _Recalled(Rule):
    """Stands in for memory, which by now knows how the conversation went on."""

    records: Sequence[str]

    async def on_message(self, journal: Journal, message: Message) -> Message:
        number = len(journal.turn.heard)
        return with_records(message, *self.records[number : number + 1])


def _as_in(trial: Trial, creature: Creature) -> Creature:
    rules = (_Recalled(trial.recalled) if isinstance(r, Memory) else r for r in creature.rules)
    return replace(creature.as_fork if trial.is_fork else creature, rules=tuple(rules))
