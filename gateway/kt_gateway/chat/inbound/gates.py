"""Admission: a list of small steps. The first that has a plan for a message ends its way."""

import logging
from collections import OrderedDict

from kt_adapters import Place
from kt_engine.store.inbox import InputKey
from kt_gateway.chat.commands.registry import COMMANDS, is_paused
from kt_gateway.chat.inbound.message import InboundMessage, Plan
from kt_gateway.chat.inbound.pairing import offer_pairing
from kt_gateway.chat.inbound.quiet import keep_quiet
from kt_gateway.chat.inbound.throttle import Throttle
from kt_gateway.config.schema import Policy
from kt_gateway.core.account import Account
from kt_gateway.core.routing import named_creature
from kt_gateway.core.services import Services

log = logging.getLogger(__name__)

_BOT_TURNS = 6  # in a row, with no word from a person
_BOT_MEMORY = 600  # seconds. Bots that write more rarely than this are not in a loop
_MOST_PLACES = 10_000
_MOST_PASSED = 1000


class Gates:
    """Screens an account's messages. A gate returns None to pass, or an empty plan to ignore."""

    def __init__(self, account: Account, services: Services, throttle: Throttle) -> None:
        self._account = account
        self._services = services
        self._clock = services.store.clock
        self._throttle = throttle
        self._bot_turns: OrderedDict[Place, tuple[int, float]] = OrderedDict()
        self._passed: OrderedDict[InputKey, None] = OrderedDict()
        """Keys that have passed. One comes again if its commit failed, and must not count twice."""
        self._gates = (
            self._drop_repeats,
            self._drop_blocked,
            self._keep_quiet,
            self._require_addressed,
            self._require_allowed,
            self._limit_bots,
            self._respect_pause,
            self._limit_commands,
            self._require_readable,
            self._limit_queue,
            self._require_sides_creature,
        )

    async def __call__(self, inbound: InboundMessage) -> Plan | None:
        for gate in self._gates:
            if (plan := await gate(inbound)) is not None:
                # A notice to a bot might be answered, and so on for ever.
                return Plan() if inbound.message.author.is_bot else plan
        self._passed[inbound.key] = None
        if len(self._passed) > _MOST_PASSED:
            self._passed.popitem(last=False)
        return None

    @property
    def _policy(self) -> Policy:
        return self._account.policy

    async def _drop_repeats(self, inbound: InboundMessage) -> Plan | None:
        return Plan() if inbound.known.seen else None

    async def _drop_blocked(self, inbound: InboundMessage) -> Plan | None:
        unwanted_bot = inbound.message.author.is_bot and (inbound.command or not self._policy.bots)
        return Plan() if unwanted_bot or inbound.subject.matches(self._policy.block) else None

    async def _keep_quiet(self, inbound: InboundMessage) -> Plan | None:
        return await keep_quiet(inbound, self._services.store)

    async def _require_addressed(self, inbound: InboundMessage) -> Plan | None:
        message, route, respond = inbound.message, inbound.route, inbound.route.respond
        goes_by_name = len(route.creature) > 1 or inbound.presence.ambient
        wanted = (
            message.private
            or message.addressed
            or inbound.command
            or inbound.continues
            or (inbound.known.bound and inbound.in_thread)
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
        may_ask = not (inbound.message.author.is_bot or inbound.message.unreadable)
        if subject.private and policy.dms == "pair" and may_ask:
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
        return Plan() if command and is_paused(inbound, command) else None

    async def _limit_commands(self, inbound: InboundMessage) -> Plan | None:
        """Text over the rate is not turned away: it is held once it has been admitted."""
        known = inbound.known
        if _is_stop(inbound) and (known.turn_principal == inbound.person or known.queued):
            return None
        answered_at_once = inbound.command or inbound.message.unreadable
        return self._throttle.limit_commands(inbound) if answered_at_once else None

    async def _require_readable(self, inbound: InboundMessage) -> Plan | None:
        return unreadable(inbound) if inbound.message.unreadable else None

    async def _limit_queue(self, inbound: InboundMessage) -> Plan | None:
        most = self._services.settings.turns.max_queued
        return None if inbound.command else self._throttle.limit_queue(inbound, most)

    async def _require_sides_creature(self, inbound: InboundMessage) -> Plan | None:
        if inbound.side and inbound.side.creature not in inbound.route.creature:
            return inbound.answer("This side thread is with a creature that you cannot talk to.")
        return None


def unreadable(inbound: InboundMessage) -> Plan:
    if inbound.message.author.is_bot:
        return Plan()
    return inbound.answer("I could not read that message. Please send it again as plain text.")


def _is_stop(inbound: InboundMessage) -> bool:
    return inbound.command is not None and inbound.command.name == "stop"
