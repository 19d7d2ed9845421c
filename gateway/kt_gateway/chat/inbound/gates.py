"""Admission: a list of small steps. The first that has a plan for a message ends its way."""

import logging
import math
from collections import OrderedDict

from kt_adapters import Place, Rate, Threads, UserId
from kt_engine.store.inbox import InputKey
from kt_gateway.chat.inbound.message import Arrival, Plan
from kt_gateway.chat.inbound.pairing import offer_pairing
from kt_gateway.config.schema import Policy
from kt_gateway.core.account import Account
from kt_gateway.core.rate_limiter import Windows
from kt_gateway.core.routing import named_creature
from kt_gateway.core.services import Services

log = logging.getLogger(__name__)

_BOT_TURNS = 6  # in a row, with no word from a person
_BOT_MEMORY = 600  # seconds. Bots that write more rarely than this are not in a loop
_MOST_PLACES = 10_000
_MOST_PASSED = 1000


class Gates:
    """One account's. A gate returns None to let a message pass, and an empty plan to ignore it."""

    def __init__(self, account: Account, services: Services) -> None:
        self._account = account
        self._services = services
        self._clock = services.store.clock
        self._has_threads = isinstance(account.adapter, Threads)
        self._count_afresh()
        self._bot_turns: OrderedDict[Place, tuple[int, float]] = OrderedDict()
        self._passed: OrderedDict[InputKey, None] = OrderedDict()
        """One of these that comes again could not be stored, and must not count twice."""
        self._gates = (
            self._drop_repeats,
            self._drop_blocked,
            self._require_addressed,
            self._require_allowed,
            self._limit_bots,
            self._respect_pause,
            self._limit_rate,
            self._limit_queue,
            self._require_sides_creature,
        )

    async def __call__(self, arrival: Arrival) -> Plan | None:
        if self._messages.rate != self._policy.rate_per_person:  # the config has been reloaded
            self._count_afresh()
        for gate in self._gates:
            if plan := await gate(arrival):
                # A notice to a bot might be answered, and so on for ever.
                return Plan() if arrival.message.author.is_bot else plan
        self._passed[arrival.key] = None
        if len(self._passed) > _MOST_PASSED:
            self._passed.popitem(last=False)
        return None

    @property
    def _policy(self) -> Policy:
        return self._account.policy

    def _count_afresh(self) -> None:
        rate = self._policy.rate_per_person
        self._messages = Windows[UserId](rate, self._clock)
        self._warnings = Windows[UserId](rate and Rate(1, rate.seconds), self._clock)

    async def _drop_repeats(self, arrival: Arrival) -> Plan | None:
        return Plan() if arrival.known.seen else None

    async def _drop_blocked(self, arrival: Arrival) -> Plan | None:
        unwanted_bot = arrival.message.author.is_bot and (arrival.command or not self._policy.bots)
        return Plan() if unwanted_bot or arrival.standing.matches(self._policy.block) else None

    async def _require_addressed(self, arrival: Arrival) -> Plan | None:
        message, route, respond = arrival.message, arrival.route, arrival.route.respond
        goes_by_name = len(route.creature) > 1 or arrival.presence.ambient
        # A forum topic is a small channel: having spoken there does not make it ours.
        in_our_thread = self._has_threads and message.place.thread and arrival.known.bound
        wanted = (
            message.private
            or message.addressed
            or arrival.command
            or arrival.continues_album
            or in_our_thread
            or arrival.side
            or (goes_by_name and named_creature(route, message.text))
            or respond == "always"
            or (respond == "first_post" and message.first_post)
        )
        return None if wanted else Plan()

    async def _require_allowed(self, arrival: Arrival) -> Plan | None:
        standing, policy = arrival.standing, self._policy
        approver = arrival.command and standing.matches(policy.who_approves - {"*"})
        if arrival.is_allowed or approver:
            return None
        if standing.private and policy.dms == "pair" and not arrival.message.author.is_bot:
            return await offer_pairing(arrival, self._services)
        account, chat, _ = arrival.conversation.place_key
        log.info("%s: ignored user %s in chat:%s, who is not allowed", account, standing.user, chat)
        return Plan()

    async def _limit_bots(self, arrival: Arrival) -> Plan | None:
        if arrival.key in self._passed:
            return None
        place, now = arrival.conversation.place, self._clock.now()
        turns, last = self._bot_turns.pop(place, (0, now))
        if now - last > _BOT_MEMORY:
            turns = 0
        if arrival.message.author.is_bot:
            self._bot_turns[place] = turns + 1, now
        elif self._policy.bots and _is_stop(arrival):
            self._bot_turns[place] = _BOT_TURNS, now
        if len(self._bot_turns) > _MOST_PLACES:
            self._bot_turns.popitem(last=False)
        return Plan() if arrival.message.author.is_bot and turns >= _BOT_TURNS else None

    async def _respect_pause(self, arrival: Arrival) -> Plan | None:
        if not arrival.known.paused:
            return None
        if not arrival.command:
            return Plan()
        asks_the_model = arrival.command.name in ("btw", "merge", "retry", "compact")
        return Plan() if asks_the_model and not arrival.is_owner else None

    async def _limit_rate(self, arrival: Arrival) -> Plan | None:
        user, at = arrival.standing.user, arrival.message.sent_at
        stops_own = _is_stop(arrival) and arrival.known.turn_principal == arrival.person
        if arrival.is_owner or arrival.continues_album or stops_own or arrival.key in self._passed:
            return None
        if not (wait := self._messages.wait(user, at=at)):
            self._messages.count(user, at)
            return None
        if self._warnings.wait(user):
            return Plan()
        self._warnings.count(user)
        return arrival.answer(
            f"Too many messages. I will skip this one, and any more for {math.ceil(wait)} s."
        )

    async def _limit_queue(self, arrival: Arrival) -> Plan | None:
        if arrival.command or arrival.known.queued < self._services.settings.turns.max_queued:
            return None
        return arrival.answer("Too many messages are waiting here. Please send this one later.")

    async def _require_sides_creature(self, arrival: Arrival) -> Plan | None:
        if arrival.side and arrival.side.creature not in arrival.route.creature:
            return arrival.answer("This side thread is with a creature that you cannot talk to.")
        return None


def _is_stop(arrival: Arrival) -> bool:
    return arrival.command is not None and arrival.command.name == "stop"
