"""Lets creatures act unasked, once a room has gone quiet after a person spoke."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from dataclasses import replace

from kt_engine.session.inputs import Message
from kt_engine.session.parties import Address, Principal, PrincipalId
from kt_engine.session.silence import MARKER
from kt_gateway.chat.inbound.message import InboundMessage, Plan
from kt_gateway.chat.rooms.perception import perceive
from kt_gateway.chat.rooms.presence import presence_of
from kt_gateway.core.services import Services
from kt_gateway.db.ambient import AmbientTurns
from kt_gateway.db.room_log import RoomLog

log = logging.getLogger(__name__)

_ROUNDS = 2  # one to answer people, and one to answer each other
_PATIENCE = 120  # seconds that a round waits for the last one's turns
_PROMPT = (
    "No one has addressed you. You may speak, or use the `room` tool. Usually it is best to do"
    f" nothing: then answer just {MARKER}."
)

Act = Callable[[InboundMessage, str, Callable[[InboundMessage], Awaitable[Plan]]], Awaitable[None]]
"""Looks a message up afresh for a creature, and carries out the plan that is made for that."""


class AmbientWatcher:
    """One account's. A place has a task only from a person's message until its rounds are over."""

    def __init__(self, services: Services, act: Act) -> None:
        self._services = services
        self._act = act
        self._clock = services.store.clock
        self._room_log = RoomLog(services.store)
        self._turns = AmbientTurns(services.store)
        self._watchers: dict[Address, asyncio.Task[None]] = {}

    def stir(self, inbound: InboundMessage) -> None:
        """A person who is allowed to talk has said something that was for no creature."""
        creatures, place = self._services.engine.creatures, inbound.address
        settings = {
            n: presence_of(creatures[n], inbound.route).ambient for n in inbound.route.creature
        }
        quiet = [ambient.quiet_seconds for ambient in settings.values() if ambient]
        if not quiet:
            return
        if earlier := self._watchers.get(place):
            earlier.cancel()
        names = [name for name, ambient in settings.items() if ambient]
        task = self._watchers[place] = asyncio.create_task(self._watch(inbound, names, max(quiet)))
        task.add_done_callback(
            lambda _: self._watchers.get(place) is task and self._watchers.pop(place)
        )

    async def stop(self) -> None:
        tasks = list(self._watchers.values())
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _watch(self, inbound: InboundMessage, names: list[str], quiet: float) -> None:
        try:
            for _ in range(_ROUNDS):
                await self._until_quiet(inbound, quiet)
                for name in names:
                    await self._act(inbound, name, self._plan)
        except Exception:
            log.exception("An unasked turn could not be started")

    async def _until_quiet(self, inbound: InboundMessage, quiet: float) -> None:
        await self._clock.sleep(quiet)
        for _ in range(_PATIENCE):
            if not await self._services.conversations.at_work(inbound.conversation):
                break
            await self._clock.sleep(1)
        while lines := await self._room_log.lines(inbound.address):
            if (left := lines[-1].at + quiet - self._clock.now()) <= 0:
                return
            await self._clock.sleep(left)

    async def _plan(self, inbound: InboundMessage) -> Plan:
        name, limits, known = inbound.conversation.creature, inbound.presence.ambient, inbound.known
        if not limits or known.busy or known.paused:
            return Plan()
        if not await self._turns.may_act(inbound.address, name, limits):
            return Plan()
        lines = await self._room_log.lines(inbound.address)
        seen = await self._room_log.perceived(known.session) if known.session else None
        news = [ln for ln in lines if ln.id > (seen.last_line if seen else 0)]
        if not any(ln.session is None or ln.session != known.session for ln in news):
            return Plan()
        session, rows = inbound.session(self._services.store)
        heading, remembered = await perceive(inbound, session, self._services.store)
        message = Message(
            _PROMPT,
            Principal("schedule", PrincipalId(f"ambient {name}"), name),
            inbound.address,
            replace(inbound.origin, reply=False, unasked=True).ref,
            heading,
            steers=False,
            hops=1,
        )
        rows += [*remembered, *self._turns.count(inbound.address, name)]
        return Plan(rows, [(session, message)])
