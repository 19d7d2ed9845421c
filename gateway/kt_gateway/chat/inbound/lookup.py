"""Finds out which conversation a message is in, and what is stored about that."""

import json

from kt_adapters import Incoming, Place
from kt_engine.store.inbox import InputKey
from kt_gateway.chat.commands.registry import parse_command
from kt_gateway.chat.inbound.message import InboundMessage, Invocation
from kt_gateway.chat.rooms.presence import keenest, presence_of
from kt_gateway.config.schema import Route
from kt_gateway.config.who import AccessSubject
from kt_gateway.core.account import Account
from kt_gateway.core.delivery.wording import CHAIN_HINT
from kt_gateway.core.routing import named_creature
from kt_gateway.core.services import Services
from kt_gateway.db.conversations import Conversation
from kt_gateway.db.parts import Parts
from kt_gateway.db.posts import Posts
from kt_gateway.db.side_threads import SideThread


class Lookup:
    def __init__(self, account: Account, services: Services) -> None:
        self._account = account
        self._services = services

    def subject(self, message: Incoming) -> AccessSubject:
        first_id = self._account.moves.ours(message.place).chat
        chats = tuple(dict.fromkeys([message.place.chat, first_id]))
        roles = tuple(sorted(message.author.roles & self._account.roles))
        return AccessSubject(message.author.id, chats, message.private, message.server, roles)

    async def inbound(
        self, message: Incoming, route: Route, place: Place, creature: str | None = None
    ) -> InboundMessage:
        name, user, creatures = (
            self._account.name,
            message.author.id,
            self._services.engine.creatures,
        )
        command = parse_command(message)
        side = await self._side(message, place, command)
        if side:  # if it is with a creature that is not on this route, a gate says so
            creature = side.creature if side.creature in route.creature else route.creature[0]
            conversation = Conversation(name, place, side.member, creature)
        elif opener := await self._run_creature(message, place):
            conversation = Conversation(name, place, None, opener)
        else:
            member = user if route.session_scope == "user" and not message.private else None
            creature = creature or await self._creature(message, route, place)
            conversation = Conversation(name, place, member, creature)
        source = json.dumps([name, message.bot, message.place.chat, message.id])
        key = InputKey(source, route.creature[0])  # who spoke last may change before a redelivery
        return InboundMessage(
            account=self._account,
            message=message,
            subject=self.subject(message),
            route=route,
            conversation=conversation,
            key=key,
            known=await self._services.conversations.look_up(conversation, user, key),
            command=command,
            side=side,
            presence=presence_of(creatures[conversation.creature], route),
            room_awareness=keenest(route, creatures),
        )

    async def _side(
        self, message: Incoming, place: Place, command: Invocation | None
    ) -> SideThread | None:
        sides, name = self._services.side_threads, self._account.name
        if place.thread and (side := await sides.in_thread(name, place)):
            return side
        if message.album and (side := await sides.by_message(name, place, message.album)):
            return side
        if message.reply_to:
            quoted = message.quote.text if message.quote and message.addressed else ""
            ours = CHAIN_HINT in quoted
            return await sides.by_message(name, place, message.reply_to, looks_ours=ours)
        if command and command.name == "merge":  # a slash command cannot be a reply
            return await sides.latest_chain(name, place, message.author.id)
        return None

    async def _run_creature(self, message: Incoming, place: Place) -> str | None:
        """In a thread that a schedule or a webhook opened, people talk to its creature, unless
        the routes keep that one for others."""
        services, name = self._services, self._account.name
        if not place.thread or not (opener := await Posts(services.store).opener_of(name, place)):
            return None
        creature, subject = opener[1], self.subject(message)
        rules = [route.who for route in services.settings.routes if creature in route.creature]
        is_open = not rules or any(who is None or subject.matches(who) for who in rules)
        return creature if is_open and creature in services.engine.creatures else None

    async def _creature(self, message: Incoming, route: Route, place: Place) -> str:
        """Of several: the one named, or replied to, or the last to speak there, or the first."""
        if len(route.creature) == 1:
            return route.creature[0]
        name, chosen = self._account.name, named_creature(route, message.text)
        if not chosen and message.reply_to:
            parts = Parts(self._services.store.database)
            sent = await parts.sent(name, message.place.chat, message.reply_to)
            chosen = sent.creature if sent else None
        chosen = chosen or await self._services.conversations.last_creature(name, place)
        return chosen if chosen and chosen in route.creature else route.creature[0]
