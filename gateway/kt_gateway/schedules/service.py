"""Listing and managing schedules, for the operator and for people in a chat."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal, Self

from kt_engine.config.timing import Once, local_time, next_due
from kt_engine.creature.creature import Creature
from kt_engine.errors import ConflictError, NotFoundError
from kt_engine.session.parties import Audience, PrincipalId
from kt_engine.store.database import GuardError
from kt_engine.store.store import Store
from kt_engine.util.text import redact, well_formed
from kt_gateway.config.destinations import Callback, Destination
from kt_gateway.config.load import Config
from kt_gateway.core.notices import literal
from kt_gateway.core.runs.runs import RunReceipt, Runs, accept
from kt_gateway.core.services import Services
from kt_gateway.db.addresses import address_of, describe
from kt_gateway.db.people import People
from kt_gateway.db.runs import Run, RunTable
from kt_gateway.db.schedules import Schedule, ScheduleTable, source_of
from kt_gateway.schedules.configured import CannotRunError, Declarations, RequestBuilder

_LONGEST_GIST = 120


@dataclass(frozen=True, slots=True)
class ScheduleInfo:
    id: str
    """Its name in the config, `creature.trigger`, or the id that it got in a chat."""
    origin: Literal["config", "trigger", "chat"]
    creature: str
    when: str
    """In words."""
    timezone: str
    next_at: float | None
    """None if it is paused, or nothing more is due."""
    paused: str
    """Why, if it is."""
    prompt: str
    text: str
    deliver_to: tuple[str, ...]
    """A URL is shown by its host alone."""
    creator: PrincipalId | None
    creator_name: str


class Schedules:
    """It works in any process: a serving gateway notices what another one writes.

    Without `creatures`, a trigger is listed without its prompt and targets, and cannot be run.
    An unknown id raises `NotFoundError`, and what cannot be done to a schedule `ConflictError`.
    """

    def __init__(
        self,
        config: Config,
        store: Store,
        creatures: Mapping[str, Creature] | None = None,
        runs: Runs | None = None,
    ) -> None:
        self._config = config
        self._store = store
        self._table = ScheduleTable(store)
        self._declarations = Declarations(config, creatures or {})
        self._runs = runs

    @classmethod
    def serving(cls, services: Services) -> Self:
        """Makes it for the serving process, where a run starts at once."""
        return cls(services.config, services.store, services.engine.creatures, services.runs)

    async def page(self, limit: int = 100, after: str = "") -> list[ScheduleInfo]:
        """Lists schedules in order of id. `after` is the last id of the page before."""
        return [self._info(schedule) for schedule in await self._table.page(after, limit)]

    async def get(self, id: str) -> ScheduleInfo:
        return self._info(await self._find(id))

    async def run_now(self, id: str) -> RunReceipt:
        """An extra run, also of one that is paused. Its next due time stays."""
        schedule, idle = await self._find(id), self._table.require_idle(id)
        requests = RequestBuilder(self._config, self._store, self._declarations)
        try:
            request = await requests.request(schedule, self._store.clock.now())
            if self._runs:
                return await self._runs.submit(request, idle)
            return await accept(self._store, request, idle, zone=self._config.settings.timezone)
        except CannotRunError as error:
            raise CannotRunError(f"`{id}` cannot run: {error}") from None
        except GuardError:
            raise ConflictError(f"`{id}` has a run that has not ended. Wait for that") from None

    async def pause(self, id: str) -> ScheduleInfo:
        await self._find(id)
        await self._store.database.commit(self._table.pause(id, "on request"))
        return await self.get(id)

    async def resume(self, id: str) -> ScheduleInfo:
        """What fell due meanwhile is skipped, but a one-off runs late."""
        schedule = await self._find(id)
        if schedule.paused and not isinstance(schedule.timing, Once):
            schedule = replace(schedule, next_at=next_due(schedule.timing, self._store.clock.now()))
        await self._store.database.commit(self._table.resume(id, schedule.next_at))
        return self._info(replace(schedule, paused=""))

    async def delete(self, id: str) -> None:
        if not (await self._find(id)).chat_schedule:
            raise ConflictError(f"`{id}` is in the config. Remove it there, or pause it")
        await self._store.database.commit(self._table.delete(id))

    async def history(self, id: str, limit: int = 20, before: int | None = None) -> list[Run]:
        """The latest first, also of one that is gone. `before` is a run's number."""
        runs = await RunTable(self._store).history(source_of(well_formed(id)), limit, before)
        if not runs and before is None:
            await self._find(id)
        return runs

    async def _find(self, id: str) -> Schedule:
        if schedule := await self._table.get(id := well_formed(id)):
            return schedule
        if id in self._declarations:
            raise NotFoundError(f"`{id}` is new in the config. Restart the gateway to take it up")
        raise NotFoundError(self._declarations.no_such(id))

    def _info(self, schedule: Schedule) -> ScheduleInfo:
        id, chat_schedule = schedule.id, schedule.chat_schedule
        prompt, text, places = "", "", []
        if chat_schedule:
            prompt, text = chat_schedule.prompt, chat_schedule.text
            places = [describe(chat_schedule.target.address)]
        elif declared := self._declarations.get(id, self._store.clock.now()):
            run = declared.run
            prompt, text, places = run.prompt, run.text, [*map(_named, run.deliver_to)]
        return ScheduleInfo(
            id=id,
            origin="chat" if chat_schedule else "trigger" if "." in id else "config",
            creature=schedule.creature,
            when=str(schedule.timing),
            timezone=schedule.timing.zone,
            next_at=None if schedule.paused else schedule.next_at,
            paused=schedule.paused,
            prompt=redact(prompt),
            text=redact(text),
            deliver_to=tuple(places),
            creator=chat_schedule.creator.id if chat_schedule else None,
            creator_name=chat_schedule.creator.name if chat_schedule else "",
        )


def _named(to: Destination | Callback) -> str:
    return to.name if isinstance(to, Callback) else describe(address_of(to.account, to.place))


@dataclass(frozen=True, slots=True)
class ScheduleViewer:
    store: Store
    who: PrincipalId
    """As they are known now, after any `/link`."""
    audience: Audience
    """Who will read the answer."""
    is_owner: bool = False

    async def sees(self) -> list[Schedule]:
        """A room sees those made in it. In private, it is one's own from everywhere."""
        table = ScheduleTable(self.store)
        if self.audience.kind == "room":
            return await table.made_in(self.audience.id)
        own = await table.made_by(self.who)
        if self.audience != Audience("person", self.who):  # a run, whose answer others read
            from_chats = ((s, s.chat_schedule.target) for s in own if s.chat_schedule)
            return [s for s, target in from_chats if target.audience == self.audience]
        return [*own, *await table.from_config()] if self.is_owner else own

    async def find(self, id: str) -> Schedule | None:
        wanted = id.strip("`\"' ")
        return next((schedule for schedule in await self.sees() if schedule.id == wanted), None)

    async def may_change(self, schedule: Schedule) -> bool:
        """Says whether the viewer may change a schedule that they can see."""
        if self.is_owner or not schedule.chat_schedule:
            return self.is_owner
        return await People(self.store).now_known_as(schedule.chat_schedule.creator.id) == self.who

    def line(self, schedule: Schedule) -> str:
        line = f"{literal(schedule.id)}: {in_words(schedule)}"
        if not (chat_schedule := schedule.chat_schedule):
            return line
        gist = chat_schedule.text or chat_schedule.prompt
        gist = gist[:_LONGEST_GIST] + "…" if len(gist) > _LONGEST_GIST else gist
        line += f" {literal(gist)}"
        if self.audience.kind == "room":
            return f"{line}, by {literal(chat_schedule.creator.name)}"
        if chat_schedule.room:
            return f"{line}, in {literal(describe(chat_schedule.target.address))}"
        return line


def in_words(schedule: Schedule) -> str:
    timing = schedule.timing
    if schedule.paused:
        return f"{timing}. Paused {schedule.paused}."
    if schedule.next_at is None or isinstance(timing, Once):
        return f"{timing}."
    return f"{timing}. Next run: {local_time(schedule.next_at, timing.zone)}."
