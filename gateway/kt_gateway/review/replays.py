"""Plans replays, runs them and reports on them, for the command line and for Studio alike."""

import logging
import secrets
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from dataclasses import dataclass, replace

from kt_adapters import Place
from kt_engine.creature.creature import Creature
from kt_engine.errors import ConflictError, InvalidRequestError, KTError, NotFoundError, StoreError
from kt_engine.library.evals.recorded import RecordedTurn, recorded_turn
from kt_engine.library.evals.runner import TrialRunner
from kt_engine.library.evals.trial import Trial, TrialError
from kt_engine.models.catalog import Models
from kt_engine.models.messages import Usage
from kt_engine.models.tokens import context_tokens
from kt_engine.session.parties import SessionId
from kt_engine.store.trials import latest_turns
from kt_engine.tools.context import Location
from kt_engine.util.text import redact
from kt_engine.util.threads import in_thread
from kt_gateway.config.budgets import dollars
from kt_gateway.core.services import Services
from kt_gateway.db.addresses import target_of
from kt_gateway.db.hosts import HOST
from kt_gateway.db.marked_turns import MarkedTurns
from kt_gateway.db.replays import GATEWAY, Change, PlannedTurn, Replay, ReplayTable
from kt_gateway.review.comparison import Comparison, ReplayReport
from kt_gateway.review.trials import TotalBudget, load_changed, open_trials

log = logging.getLogger(__name__)

MOST_TURNS = 1000
_MOST_INTERRUPTIONS = 3  # So many in a row end a replay. A single one may be that turn's fault.


@dataclass(frozen=True, slots=True)
class Sample:
    """Which of a creature's turns to take."""

    count: int = MOST_TURNS
    since: float = 0
    marked: bool = False


class Replays:
    def __init__(self, services: Services) -> None:
        self._services, self._store = services, services.store
        self.table = ReplayTable(services.store)

    async def turns(self, creature: str, sample: Sample) -> AsyncIterator[RecordedTurn]:
        """Yields the newest first. Those that cannot be replayed do not count."""
        left = sample.count
        async for session, position in self._starts(creature, sample):
            turn = await recorded_turn(self._store, session, position)
            if turn and turn.at >= sample.since:
                yield turn
                if not (left := left - 1):
                    return

    async def plan(self, name: str, change: Change, sample: Sample) -> Replay:
        """Chooses the turns and estimates their cost. It calls no model."""
        models = Models(self._services.config.models)
        creature = await load_changed(self._services, name, change, models)
        if creature.team:
            raise InvalidRequestError(
                f"`{name}` is a team, whose answers no one turn holds. Test it with cases"
            )
        turns = [await self._planned(t, creature, models) async for t in self.turns(name, sample)]
        if not turns:
            which = "kept as a test case" if sample.marked else "that it has finished"
            raise NotFoundError(
                f"`{name}` has no turn {which}{' in that time' if sample.since else ''}"
            )
        id = secrets.token_hex(4)
        await self._store.database.commit(
            *self.table.add(id, name, change, _version_of(creature), turns)
        )
        return await self.table.get(id)

    async def estimate(self, replay: Replay) -> str:
        """Says what the turns that are left are likely to cost."""
        price = "at no known price" if replay.usd is None else f"or {dollars(replay.usd)}"
        turns = "1 turn" if replay.left == 1 else f"{replay.left:,} turns"
        text = f"Replaying {turns} will take about {replay.tokens:,} tokens, {price}."
        if cap := await TotalBudget(self._services).exceeded_by(replay.tokens, replay.usd or 0):
            text += f" That would use up {cap}, which also stops the bot's answers to people."
        return text

    async def hand_to(self, id: str, runner: str) -> None:
        """Names who is to run a replay.

        `GATEWAY` runs it in the background, and a blank stops it.
        """
        await self._store.database.commit(self.table.hand_to((await self.table.get(id)).id, runner))

    async def run(self, id: str, runner: str, advance: Callable[[], None] = lambda: None) -> None:
        """Runs the turns that are left, while the replay is this runner's.

        If it has to stop early, the cause is stored with the replay.
        """
        replay, problem = await self.table.get(id), ""
        try:
            async with open_trials(self._services, replay.creature, replay.change) as trials:
                if _version_of(trials.creature) != replay.version:
                    raise ConflictError(
                        "the creature's files or model have changed since this replay was planned."
                        " Begin a new one"
                    )
                if not await self._run_turns(replay, runner, trials, advance):
                    return  # It may have been resumed since, and a release would undo that.
        except KTError as error:
            problem = redact(str(error))
        await self._store.database.commit(self.table.release(id, runner, problem))

    async def report(self, id: str) -> ReplayReport:
        replay, bodies = await self.table.get(id), await self.table.comparisons(id)
        return await in_thread(lambda: ReplayReport.of(replay, bodies))

    async def _starts(self, creature: str, sample: Sample) -> AsyncIterator[tuple[SessionId, int]]:
        if sample.marked:
            for start in await MarkedTurns(self._store).of(creature):
                yield start
        else:
            async for start in latest_turns(self._store.database, creature, HOST, sample.since):
                yield start

    async def _planned(self, turn: RecordedTurn, creature: Creature, models: Models) -> PlannedTurn:
        """Estimates a turn's tokens as those it took before, with the new prompt for the old."""
        old, calls = turn.result.usage, turn.model_calls
        prompt = creature.context_tokens * max(calls, 1)
        if old.prompt_tokens and turn.context_hash:
            old_context = context_tokens(await self._store.log.context(turn.context_hash))
            prompt = max(old.prompt_tokens + prompt - old_context * calls, 0)
        usage = Usage(prompt, old.completion_tokens)
        cost = models.facts(creature.model).cost if isinstance(creature.model, str) else None
        where = turn.trial.session, turn.position, turn.principal.id
        return PlannedTurn(*where, usage.total_tokens, cost(usage) if cost else None)

    async def _run_turns(
        self, replay: Replay, runner: str, trials: TrialRunner, advance: Callable[[], None]
    ) -> bool:
        """Returns False if the replay was taken from this runner."""
        interruption, in_a_row = None, 0
        for session, position in await self.table.left(replay.id):
            if in_a_row == _MOST_INTERRUPTIONS:
                break
            if not await self.table.is_still_with(replay.id, runner):
                return False
            try:
                await self._compare(replay, session, position, trials)
            except TrialError as error:
                interruption, in_a_row = error, in_a_row + 1
            else:
                in_a_row = 0
                advance()
        if interruption:
            raise interruption
        return True

    async def _compare(
        self, replay: Replay, session: SessionId, position: int, trials: TrialRunner
    ) -> None:
        if not await self.table.is_left(replay.id, session, position):
            return  # It has been erased meanwhile.
        body = None
        if turn := await recorded_turn(self._store, session, position):
            body = Comparison(
                session=session,
                position=position,
                at=turn.at,
                asker=turn.principal.name or turn.principal.kind,
                question=turn.question,
                old=turn.result,
                new=await trials.run(self._in_place(turn.trial, replay.change)),
            ).model_dump_json()
        await self._store.database.commit(self.table.settle(replay.id, session, position, body))

    def _in_place(self, trial: Trial, change: Change) -> Trial:
        """Adds what only the gateway knows: where it was asked, and whose workspace it has."""
        location, address = Location(), trial.messages[0].address
        if address and (policy := self._services.config.policies.get(address.outlet)):
            location = Location(policy.type or address.outlet, account=address.outlet)
            if isinstance(place := target_of(address), Place):
                location = replace(location, chat=place.chat, thread=place.thread)
        workspace = self._services.folder.workspace(trial.audience)
        model = None if change.llm else trial.model
        return replace(trial, location=location, workspace=workspace, model=model)


async def run_replays(services: Services) -> None:
    """Runs those that are started in Studio, until cancelled. A restart takes them up again."""
    replays = Replays(services)
    while True:
        replays.table.changed.clear()
        try:
            while id := await replays.table.next_for(GATEWAY):
                await _run_or_give_up(replays, services, id)
        except StoreError as error:
            log.error("%s", error)
            await services.store.clock.sleep(5)
        else:
            await replays.table.changed.wait()


async def _run_or_give_up(replays: Replays, services: Services, id: str) -> None:
    """A draft's own code may raise anything as it loads, and must not end the other replays."""
    try:
        with suppress(NotFoundError):  # It has just been deleted.
            await replays.run(id, GATEWAY)
    except Exception as error:
        log.exception("Replay %s broke", id)
        problem = redact(repr(error))
        await services.store.database.commit(replays.table.release(id, GATEWAY, problem))


def _version_of(creature: Creature) -> str:
    return creature.version.id if creature.version else ""
