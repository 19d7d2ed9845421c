"""The gateway as one account's adapter sees it: from a message to a commit."""

import asyncio
import json
import logging
from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence
from dataclasses import replace
from weakref import WeakValueDictionary

from pydantic import ValidationError

from kt_adapters import (
    AdapterError,
    Attachment,
    Author,
    ChatId,
    Cursor,
    Incoming,
    Place,
    Reaction,
    RoomEvent,
    Threads,
)
from kt_engine.session.parties import SessionId
from kt_engine.store.database import GuardError
from kt_engine.store.inbox import InputKey
from kt_engine.util.text import title_of
from kt_gateway.chat.commands.again import retried_session
from kt_gateway.chat.commands.registry import expanded, parse_command, run_command
from kt_gateway.chat.inbound.bursts import Bursts
from kt_gateway.chat.inbound.gates import Gates, unreadable
from kt_gateway.chat.inbound.hand_over import hand_over
from kt_gateway.chat.inbound.message import InboundMessage, Invocation, Plan
from kt_gateway.chat.inbound.reactions import note_reaction, rate_reply
from kt_gateway.chat.inbound.throttle import Throttle
from kt_gateway.chat.rooms.gaps import note_missed, with_gap_of
from kt_gateway.chat.rooms.perception import AmbientWatcher, keeps_strangers, note_event, overhear
from kt_gateway.chat.rooms.presence import keenest, presence_of
from kt_gateway.chat.threads import open_thread
from kt_gateway.config.schema import Route
from kt_gateway.config.who import AccessSubject
from kt_gateway.core.access import is_allowed
from kt_gateway.core.account import Account
from kt_gateway.core.delivery.posting import CHAIN_HINT
from kt_gateway.core.leases import Lease
from kt_gateway.core.routing import named_creature
from kt_gateway.core.services import Services
from kt_gateway.db import cursors
from kt_gateway.db.conversations import Conversation
from kt_gateway.db.parts import Parts
from kt_gateway.db.posts import Posts
from kt_gateway.db.side_threads import SideThread

log = logging.getLogger(__name__)
_MOST_ALBUMS = 50


class AlbumBuffer:
    """Keeps the files of an album's ignored parts, until a later part is admitted."""

    def __init__(self) -> None:
        self._parts: dict[str, tuple[Attachment, ...]] = {}

    def set_aside(self, inbound: InboundMessage) -> None:
        if (album := inbound.message.album) and not inbound.known.seen:
            self._parts[album] = self._parts.get(album, ()) + inbound.message.attachments
            if len(self._parts) > _MOST_ALBUMS:
                del self._parts[next(iter(self._parts))]

    def completed(self, message: Incoming) -> Incoming:
        earlier = self._parts.pop(message.album or "", ())
        return replace(message, attachments=earlier + message.attachments) if earlier else message


class InboundHandler:
    """Receives one account's messages, and commits a plan for each, one chat at a time."""

    def __init__(
        self, account: Account, services: Services, alive: Callable[[], None], lease: Lease
    ) -> None:
        self._account = account
        self._services = services
        self._store = services.store
        self._alive = alive
        self._lease = lease
        self._throttle = Throttle(account, services.store.clock)
        self._gates = Gates(account, services, self._throttle)
        self._bursts = Bursts(account.adapter.limits)
        self._lookup = Lookup(account, services)
        self._ambient = AmbientWatcher(services, self._act_unasked)
        self._albums = AlbumBuffer()
        self._chats: WeakValueDictionary[ChatId, asyncio.Lock] = WeakValueDictionary()
        self._under_way: set[asyncio.Task[None]] = set()

    def alive(self) -> None:
        self._alive()

    async def receive(self, message: Incoming) -> None:
        await self._shielded(self._receive(message))

    async def cursors(self) -> Mapping[str, str]:
        return await cursors.read(self._store.database, self._account.name)

    async def advance(self, *moved: Cursor) -> None:
        rows = (cursors.advance(self._account.name, cursor) for cursor in moved)
        await self._lease.store.database.commit(*rows)

    async def invited(self, by: Author, chat: ChatId, *, private: bool) -> bool:
        """A stranger may open a DM where that is the way to ask for a pairing code."""
        name, policy = self._account.name, self._account.policy
        who = AccessSubject(by.id, (chat,), private, by.server)
        if private and policy.dms == "pair":
            return not who.matches(policy.block)
        return await is_allowed(policy, self._services.people, name, who)

    async def places(self) -> Sequence[Place]:
        places = await self._services.conversations.places(self._account.name)
        return [self._account.moves.theirs(place) for place in places]

    async def moved(self, old: ChatId, new: ChatId) -> None:
        await self._account.moves.record(old, new)

    async def removed(self, chat: ChatId, reason: str) -> None:
        log.info("%s: left chat:%s: %s", self._account.name, chat, reason)
        ours = self._account.moves.ours(Place(chat)).chat
        await self._services.dispatcher.end_deliveries(self._account.name, ours, reason)

    async def reacted(self, reaction: Reaction) -> None:
        await rate_reply(reaction, self._account, self._services)
        await note_reaction(reaction, self._account, self._services)

    async def perceive(self, event: RoomEvent) -> None:
        await note_event(event, self._account, self._store)

    async def drain(self) -> None:
        await asyncio.gather(*self._under_way, return_exceptions=True)
        await self._ambient.stop()

    async def _shielded(self, work: Coroutine[None, None, None]) -> None:
        """A message that is half handled, such as an `/erase`, is finished at shutdown too."""
        task = asyncio.create_task(work)
        self._under_way.add(task)
        task.add_done_callback(self._under_way.discard)
        await asyncio.shield(task)

    async def _receive(self, message: Incoming) -> None:
        place = self._account.moves.ours(message.place)
        async with self._chats.setdefault(place.chat, asyncio.Lock()):
            subject = self._account.subject(message.author, message)
            route = self._services.router.match(self._account.name, subject)
            # A browser chat names its creature, which may have left the config since.
            if route is None or route.creature[0] not in self._services.engine.creatures:
                if message.private or message.addressed:
                    log.info("%s: no route matches chat:%s", self._account.name, place.chat)
                return await self._ignore(message)
            earlier = self._bursts.continued_by(message)
            inbound = await self._lookup.inbound(message, route, place, earlier=earlier)
            if (plan := await self._gates(inbound)) is not None:
                return await self._turn_away(inbound, plan)
            inbound = replace(inbound, message=self._albums.completed(message))
            try:
                return await self._act_on(inbound)
            except GuardError:  # what the plan went by has just changed, so it is made again
                return await self._act_on(inbound)

    async def _turn_away(self, inbound: InboundMessage, plan: Plan) -> None:
        message = inbound.message
        self._albums.set_aside(inbound)
        self._bursts.note_turned_away(inbound)
        missed = note_missed(inbound, self._store.clock.now())
        overheard = overhear(inbound, None, self._store)
        if overheard and not (inbound.is_allowed or inbound.known.paused):
            place = self._account.moves.ours(message.place)
            if not await keeps_strangers(self._account, place, self._store):
                overheard = []
        plan.rows += [*missed, *overheard]
        await self._carry_out(plan, inbound)
        is_chatter = not (message.addressed or message.author.is_bot or inbound.known.paused)
        if overheard and is_chatter and inbound.is_allowed:
            self._ambient.restart_timer(inbound)

    async def _act_on(self, inbound: InboundMessage) -> None:
        message, creature = inbound.message, inbound.conversation.creature
        if inbound.command:
            plan = await run_command(inbound, inbound.command, self._services)
        else:
            if thread := await self._open_thread(inbound):
                there = await self._lookup.inbound(message, inbound.route, thread, creature)
                inbound = with_gap_of(inbound, there)
            inbound = replace(
                inbound,
                unfinished=self._bursts.looks_unfinished(message),
                hold=self._throttle.hold(inbound),
            )
            plan = await self._hand_over(inbound)
        if side := inbound.side:
            plan.rows += self._services.side_threads.add_message(self._account.name, side, message)
        if not inbound.known.person:
            plan.rows[:0] = self._services.people.meet(self._account.name, message.author.id)
        await self._carry_out(plan, inbound)
        self._bursts.note_admitted(inbound)
        if (inbound.known.busy or inbound.hold) and not (inbound.command or inbound.continues):
            self._services.dispatcher.acknowledge(self._account.name, message)

    async def _hand_over(self, inbound: InboundMessage) -> Plan:
        whole = replace(inbound, message=self._bursts.completed(inbound.message))
        try:
            return await hand_over(whole, self._store, self._services.settings)
        except ValidationError as error:  # the adapter passed on a value of the wrong type
            name, faults = self._account.name, error.errors(include_input=False, include_url=False)
            log.warning("%s: message %s could not be read: %s", name, inbound.message.id, faults)
            return unreadable(inbound)

    async def _act_unasked(
        self,
        cause: InboundMessage,
        creature: str,
        make_plan: Callable[[InboundMessage], Awaitable[Plan]],
    ) -> None:
        place = cause.conversation.place

        async def act() -> None:
            async with self._chats.setdefault(place.chat, asyncio.Lock()):
                shared = cause.route.model_copy(update={"session_scope": "shared"})
                inbound = await self._lookup.inbound(cause.message, shared, place, creature)
                plan = await make_plan(inbound)
                if rows := plan.statements(self._store):
                    await self._store.database.commit(*rows)

        await self._shielded(act())

    async def _open_thread(self, inbound: InboundMessage) -> Place | None:
        message, adapter = inbound.message, self._account.adapter
        at_top = message.visible and not message.place.thread and not inbound.side
        wanted = at_top and inbound.opens_threads and not inbound.in_burst
        if not (wanted and isinstance(adapter, Threads)):
            return None
        title, name = title_of(message.text) or "Conversation", self._account.name
        chat, clock = message.place.chat, self._store.clock
        try:
            thread = await open_thread(adapter, chat, message.id, title, clock)
        except AdapterError as error:
            log.warning("%s: answering in the channel, with no thread: %s", name, error)
            return None
        return replace(inbound.conversation.place, thread=thread.thread)

    async def _ignore(self, message: Incoming) -> None:
        if message.cursor:
            await self.advance(message.cursor)

    async def _carry_out(self, plan: Plan, inbound: InboundMessage) -> None:
        side = inbound.side.session if inbound.side else None
        if not (rows := plan.statements(self._store, side)):
            return await self._ignore(inbound.message)
        if cursor := inbound.message.cursor:
            rows.append(cursors.advance(self._account.name, cursor))
        await self._store.inbox.accept(inbound.key, *rows)
        return None


class Lookup:
    """Builds an `InboundMessage` from a message and what is stored about it."""

    def __init__(self, account: Account, services: Services) -> None:
        self._account = account
        self._services = services

    async def inbound(
        self,
        message: Incoming,
        route: Route,
        place: Place,
        creature: str | None = None,
        earlier: InboundMessage | None = None,
    ) -> InboundMessage:
        """Text that continues an `earlier` message goes where that went."""
        name, user = self._account.name, message.author.id
        creatures = self._services.engine.creatures
        command = parse_command(message, (creatures[each] for each in route.creature))
        if command or (earlier and earlier.route != route):
            earlier = None
        side = earlier.side if earlier else await self._side(message, place, command)
        if earlier:
            conversation = earlier.conversation
        elif side:  # if it is with a creature that is not on this route, a gate says so
            creature = side.creature if side.creature in route.creature else route.creature[0]
            conversation = Conversation(name, place, side.member, creature)
        elif opener := await self._run_creature(message, place):
            conversation = Conversation(name, place, None, opener)
            command = parse_command(message, [creatures[opener]])
        else:
            member = user if route.session_scope == "user" and not message.private else None
            creature = creature or await self._creature(message, route, place, command)
            conversation = Conversation(name, place, member, creature)
        source = json.dumps([name, message.bot, message.place.chat, message.id])
        key = InputKey(source, route.creature[0])  # who spoke last may change before a redelivery
        inbound = InboundMessage(
            account=self._account,
            message=message,
            subject=self._account.subject(message.author, message),
            route=route,
            conversation=conversation,
            key=key,
            known=await self._services.conversations.look_up(conversation, user, key),
            command=command,
            side=side,
            presence=presence_of(creatures[conversation.creature], route),
            room_awareness=keenest(route, creatures),
            room_is_read=any("read_chat" in creatures[each].tools for each in route.creature),
            in_burst=earlier is not None,
        )
        return expanded(inbound, creatures[conversation.creature])

    async def _side(
        self, message: Incoming, place: Place, command: Invocation | None
    ) -> SideThread | None:
        sides, name = self._services.side_threads, self._account.name
        if place.thread and (side := await sides.in_thread(name, place)):
            return side
        if message.album and (side := await sides.by_message(name, place, message.album)):
            return side
        if session := retried_session(command):
            return await sides.by_session(name, place, session)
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
        creature, subject = opener[1], self._account.subject(message.author, message)
        rules = [route.who for route in services.settings.routes if creature in route.creature]
        is_open = not rules or any(who is None or subject.matches(who) for who in rules)
        return creature if is_open and creature in services.engine.creatures else None

    async def _creature(
        self, message: Incoming, route: Route, place: Place, command: Invocation | None
    ) -> str:
        """Picks the creature that is named, or replied to, or spoke last, or is listed first.

        A creature's own command goes to one that has it.
        """
        if len(route.creature) == 1:
            return route.creature[0]
        name, chosen = self._account.name, named_creature(route, message.text)
        if command and command.name in ("again", "resume") and command.argument:
            session = SessionId(command.argument.partition(" ")[0])
            found = await self._services.store.sessions.get_many([session])
            chosen = found[0].creature if found else None
        if not chosen and message.reply_to:
            parts = Parts(self._services.store.database)
            sent = await parts.sent(name, message.place.chat, message.reply_to)
            chosen = sent.creature if sent else None
        chosen = chosen or await self._services.conversations.last_creature(name, place)
        creatures = self._services.engine.creatures
        able = [
            own for own in route.creature if command and command.name in creatures[own].commands
        ]
        choices = able or route.creature
        return chosen if chosen and chosen in choices else choices[0]
