"""From a schedule to the order for one run of it."""

import json
from dataclasses import replace

from kt_adapters import Place
from kt_engine.config.timing import local_time
from kt_engine.errors import ConflictError
from kt_engine.session.parties import Address, Audience, Principal
from kt_engine.store.store import Store
from kt_gateway.config.load import Config
from kt_gateway.config.who import users_in
from kt_gateway.core.routing import Router
from kt_gateway.core.runs.pools import SCHEDULES
from kt_gateway.core.runs.request import RunRequest
from kt_gateway.core.runs.targets import Targets
from kt_gateway.db.addresses import address_of, dm_address, target_of
from kt_gateway.db.hosts import HOST
from kt_gateway.db.people import People
from kt_gateway.db.posts import Posts
from kt_gateway.db.schedules import ChatSchedule, Schedule, source_of
from kt_gateway.schedules.configured import Declarations


class CannotRunError(ConflictError):
    """Until the config changes, or who is allowed."""

    def __init__(self, why: str, *, may_tell: bool = True) -> None:
        super().__init__(why)
        self.may_tell = may_tell
        """Whether its owner can still be written to."""


class RequestBuilder:
    def __init__(self, config: Config, store: Store, declarations: Declarations) -> None:
        self._config = config
        self._store = store
        self._declarations = declarations
        self._people = People(store)
        self._targets = Targets(config, store)
        self._router = Router(config.settings.routes, next(iter(config.creatures)))

    async def request(
        self, schedule: Schedule, due: float, *, key: str | None = None, late: bool = False
    ) -> RunRequest:
        blank = RunRequest(
            principal=Principal("schedule", source_of(schedule.id), schedule.id),
            creature=schedule.creature,
            pool=SCHEDULES,
            key=key,
            due_at=due,
            report_to=self.owners(schedule),
        )
        if schedule.chat_schedule:
            request = await self._from_chat(blank, schedule, schedule.chat_schedule)
        else:
            request = await self._as_declared(blank, schedule)
        if not late:
            return request
        lateness = f"This is late: it was due {local_time(due, schedule.timing.zone)}."
        if request.text:
            return replace(request, text=f"{request.text}\n\n({lateness})")
        return replace(request, heading=f"{request.heading}\n[{lateness} Say so.]".strip())

    def owners(self, schedule: Schedule) -> list[Address]:
        """Who is told of its trouble."""
        if (chat_schedule := schedule.chat_schedule) and chat_schedule.creator.kind == "person":
            address, standing = chat_schedule.target.address, chat_schedule.target.standing
            return [dm_address(address.outlet, standing.user)]
        if notify := self._config.settings.notify:
            return [address_of(to.account, to.place) for to in notify]
        owners = {name: policy.owners for name, policy in self._config.policies.items()}
        return [dm_address(name, user) for name, who in owners.items() for user in users_in(who)]

    async def _as_declared(self, blank: RunRequest, schedule: Schedule) -> RunRequest:
        if not (declared := self._declarations.get(schedule.id, self._store.clock.now())):
            raise CannotRunError("it is not in the config")
        run, creature, session = declared.run, self._config.creature_of(declared.run), None
        if declared.feeds_output:
            session = await self._store.sessions.sole(creature, HOST, Audience("service", creature))
        return replace(
            blank,
            creature=creature,
            prompt=run.prompt.strip(),
            text=run.text.strip(),
            targets=await self._targets.resolve(run.deliver_to),
            session_name=run.session or None,
            session=session,
            thread=run.thread,
            timeout=run.timeout,
        )

    async def _from_chat(
        self, blank: RunRequest, schedule: Schedule, chat_schedule: ChatSchedule
    ) -> RunRequest:
        creator, payer = chat_schedule.creator, None
        if chat_schedule.target.address.outlet not in self._config.policies:
            raise CannotRunError("its platform is gone", may_tell=False)
        if creator.kind == "person" and not await self._is_allowed(chat_schedule):
            raise CannotRunError("whoever made it is no longer allowed", may_tell=False)
        if schedule.creature not in self._config.creatures:
            raise CannotRunError("its creature is gone")
        if creator.kind == "person":
            if not await self._reaches(schedule, chat_schedule):
                raise CannotRunError("its creature no longer answers in that chat")
            payer = await self._people.now_known_as(creator.id)
        name = json.dumps(creator.name, ensure_ascii=False)
        now = local_time(self._store.clock.now(), schedule.timing.zone)
        return replace(
            blank,
            prompt=chat_schedule.prompt,
            heading=f"[{name} scheduled this earlier, and for them it is now {now}."
            " Do it now, and do not schedule it again. Your answer goes to their chat.]",
            text=chat_schedule.text,
            targets=[await self._targets.renewed(chat_schedule.target)],
            payer=payer,
        )

    async def _is_allowed(self, chat_schedule: ChatSchedule) -> bool:
        account, subject = chat_schedule.target.address.outlet, chat_schedule.target.standing
        paired = await self._people.is_paired(account, subject.user)
        return self._config.policies[account].allows(subject, paired=paired)

    async def _reaches(self, schedule: Schedule, chat_schedule: ChatSchedule) -> bool:
        """By a route, or because it is a thread that a run of that creature opened."""
        account, place = (
            chat_schedule.target.address.outlet,
            target_of(chat_schedule.target.address),
        )
        if not (route := self._router.match(account, chat_schedule.target.standing)):
            return False
        if schedule.creature in route.creature or not isinstance(place, Place):
            return schedule.creature in route.creature
        opener = await Posts(self._store).opener_of(account, place)
        return opener is not None and opener[1] == schedule.creature
