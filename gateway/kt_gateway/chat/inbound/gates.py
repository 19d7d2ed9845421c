"""Admission: a list of small steps. The first that has a plan for a message ends its way."""

import logging
import math
from collections import OrderedDict

from kt_adapters import Place, Rate, Threads, UserId
from kt_engine.store.inbox import InputKey
from kt_gateway.chat.commands.registry import COMMANDS
from kt_gateway.chat.inbound.message import InboundMessage, Plan
from kt_gateway.chat.inbound.pairing import offer_pairing
from kt_gateway.config.schema import Policy
from kt_gateway.core.account import Account
from kt_gateway.core.rate_limiter import RateLimiter
from kt_gateway.core.routing import named_creature
from kt_gateway.core.services import Services

log = logging.getLogger(__name__)

_BOT_TURNS = 6  # in a row, with no word from a person
_BOT_MEMORY = 600  # seconds. Bots that write more rarely than this are not in a loop
_MOST_PLACES = 10_000
_MOST_PASSED = 1000


class Gates:
    """Screens an account's messages. A gate returns None to pass, or an empty plan to ignore."""

    def __init__(self, account: Account, services: Services) -> None:
        self._account = account
        self._services = services
        self._clock = services.store.clock
        self._has_threads = isinstance(account.adapter, Threads)
        self._count_afresh()
        self._bot_turns: OrderedDict[Place, tuple[int, float]] = OrderedDict()
        self._passed: OrderedDict[InputKey, None] = OrderedDict()
        """Keys that have passed. One comes again if its commit failed, and must not count twice."""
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

    async def __call__(self, inbound: InboundMessage) -> Plan | None:
        if self._messages.rate != self._policy.rate_per_person:  # the config has been reloaded
            self._count_afresh()
        for gate in self._gates:
            if plan := await gate(inbound):
                # A notice to a bot might be answered, and so on for ever.
                return Plan() if inbound.message.author.is_bot else plan
        self._passed[inbound.key] = None
        if len(self._passed) > _MOST_PASSED:
            self._passed.popitem(last=False)
        return None

    @property
    def _policy(self) -> Policy:
        return self._account.policy

    def _count_afresh(self) -> None:
        rate = self._policy.rate_per_person
        self._messages = RateLimiter[UserId](rate, self._clock)
        self._warnings = RateLimiter[UserId](rate and Rate(1, rate.seconds), self._clock)

    async def _drop_repeats(self, inbound: InboundMessage) -> Plan | None:
        return Plan() if inbound.known.seen else None

    async def _drop_blocked(self, inbound: InboundMessage) -> Plan | None:
        unwanted_bot = inbound.message.author.is_bot and (inbound.command or not self._policy.bots)
        return Plan() if unwanted_bot or inbound.subject.matches(self._policy.block) else None

    async def _require_addressed(self, inbound: InboundMessage) -> Plan | None:
        message, route, respond = inbound.message, inbound.route, inbound.route.respond
        goes_by_name = len(route.creature) > 1 or inbound.presence.ambient
        # A forum topic is a small channel: having spoken there does not make it ours.
        in_our_thread = self._has_threads and message.place.thread and inbound.known.bound
        wanted = (
            message.private
            or message.addressed
            or inbound.command
            or inbound.continues_album
            or in_our_thread
            or inbound.side
            or (goes_by_name and named_creature(route, message.text))
            or respond == "always"
            or (respond == "first_post" and message.first_post)
        )
        return None if wanted else Plan()

    async def _require_allowed(self, inbound: InboundMessage) -> Plan | None:
        subject, policy = inbound.subject, self._policy
        approver = inbound.command and subject.matches(policy.who_approves - {"*"})
        if inbound.is_allowed or approver:
            return None
        if subject.private and policy.dms == "pair" and not inbound.message.author.is_bot:
            return await offer_pairing(inbound, self._services.people)
        account, chat, _ = inbound.conversation.place_key
        log.info("%s: ignored user %s in chat:%s, who is not allowed", account, subject.user, chat)
        return Plan()

    async def _limit_bots(self, inbound: InboundMessage) -> Plan | None:
        if inbound.key in self._passed:
            return None
        place, now = inbound.conversation.place, self._clock.now()
        turns, last = self._bot_turns.pop(place, (0, now))
        if now - last > _BOT_MEMORY:
            turns = 0
        if inbound.message.author.is_bot:
            self._bot_turns[place] = turns + 1, now
        elif self._policy.bots and _is_stop(inbound):
            self._bot_turns[place] = _BOT_TURNS, now
        if len(self._bot_turns) > _MOST_PLACES:
            self._bot_turns.popitem(last=False)
        return Plan() if inbound.message.author.is_bot and turns >= _BOT_TURNS else None

    async def _respect_pause(self, inbound: InboundMessage) -> Plan | None:
        if not inbound.known.paused:
            return None
        if not inbound.command:
            return Plan()
        command = COMMANDS.get(inbound.command.name)
        return Plan() if command and command.calls_model and not inbound.is_owner else None

    async def _limit_rate(self, inbound: InboundMessage) -> Plan | None:
        user, at = inbound.subject.user, inbound.message.sent_at
        stops_own = _is_stop(inbound) and inbound.known.turn_principal == inbound.person
        if inbound.is_owner or inbound.continues_album or stops_own or inbound.key in self._passed:
            return None
        if not (wait := self._messages.wait(user, at=at)):
            self._messages.count(user, at)
            return None
        if self._warnings.wait(user):
            return Plan()
        self._warnings.count(user)
        return inbound.answer(
            f"Too many messages. I will skip this one, and any more for {math.ceil(wait)} s."
        )

    async def _limit_queue(self, inbound: InboundMessage) -> Plan | None:
        if inbound.command or inbound.known.queued < self._services.settings.turns.max_queued:
            return None
        return inbound.answer("Too many messages are waiting here. Please send this one later.")

    async def _require_sides_creature(self, inbound: InboundMessage) -> Plan | None:
        if inbound.side and inbound.side.creature not in inbound.route.creature:
            return inbound.answer("This side thread is with a creature that you cannot talk to.")
        return None


def _is_stop(inbound: InboundMessage) -> bool:
    return inbound.command is not None and inbound.command.name == "stop"
