"""The gateway as one account's adapter sees it: from a message to a commit."""

import asyncio
import json
import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from weakref import WeakValueDictionary

from kt_adapters import AdapterError, ChatId, Cursor, Incoming, Place, Threads
from kt_engine.store.inbox import InputKey
from kt_gateway.accounts.account import Account
from kt_gateway.commands.registry import parse_command, run_command
from kt_gateway.config.schema import Route
from kt_gateway.config.who import Standing
from kt_gateway.inbound.albums import LooseAlbums
from kt_gateway.inbound.arrival import Arrival, Plan
from kt_gateway.inbound.compose import hand_over, title_of
from kt_gateway.inbound.gates import Gates
from kt_gateway.routing import choose_creature
from kt_gateway.services import Services
from kt_gateway.tables import cursors
from kt_gateway.tables.conversations import Conversation

log = logging.getLogger(__name__)


class Reception:
    def __init__(self, account: Account, services: Services, alive: Callable[[], None]) -> None:
        self._account = account
        self._services = services
        self._store = services.store
        self._alive = alive
        self._gates = Gates(account, services, services.store.clock)
        self._albums = LooseAlbums()
        self._chats: WeakValueDictionary[ChatId, asyncio.Lock] = WeakValueDictionary()
        self._under_way: set[asyncio.Task[None]] = set()

    def alive(self) -> None:
        self._alive()

    async def receive(self, message: Incoming) -> None:
        # Were a lost link to cancel this between the commit and the wake, no one would answer.
        task = asyncio.create_task(self._receive(message))
        self._under_way.add(task)
        task.add_done_callback(self._under_way.discard)
        await asyncio.shield(task)

    async def cursors(self) -> Mapping[str, str]:
        return await cursors.read(self._store.database, self._account.name)

    async def advance(self, cursor: Cursor) -> None:
        await self._store.database.commit(cursors.advance(self._account.name, cursor))

    async def places(self) -> Sequence[Place]:
        places = await self._services.conversations.places(self._account.name)
        return [self._account.moves.theirs(place) for place in places]

    async def moved(self, old: ChatId, new: ChatId) -> None:
        await self._account.moves.record(old, new)

    async def removed(self, chat: ChatId, reason: str) -> None:
        log.info("%s: left chat:%s: %s", self._account.name, chat, reason)
        ours = self._account.moves.ours(Place(chat)).chat
        await self._services.dispatcher.end_deliveries(self._account.name, ours, reason)

    async def drain(self) -> None:
        await asyncio.gather(*self._under_way, return_exceptions=True)

    async def _receive(self, message: Incoming) -> None:
        place = self._account.moves.ours(message.place)
        async with self._chats.setdefault(place.chat, asyncio.Lock()):
            standing = self._standing(message, place)
            route = self._services.router.match(self._account.name, standing)
            if route is None:
                if message.private or message.addressed:
                    log.info("%s: no route matches chat:%s", self._account.name, place.chat)
                return await self._ignore(message)
            arrival = await self._arrival(message, standing, route, place)
            if plan := await self._gates(arrival):
                self._albums.set_aside(arrival)
                return await self._carry_out(plan, arrival)
            message = self._albums.completed(message)
            arrival = replace(arrival, message=message)
            if arrival.command:
                plan = await run_command(arrival, arrival.command, self._services)
            else:
                if thread := await self._open_thread(arrival):
                    arrival = await self._arrival(message, standing, route, thread)
                plan = hand_over(arrival, self._services)
            if not arrival.known.person:
                plan.rows[:0] = self._services.people.meet(self._account.name, message.author.id)
            await self._carry_out(plan, arrival)
            if arrival.known.busy and not arrival.command and not arrival.continues_album:
                self._services.dispatcher.acknowledge(self._account.name, message)
            return None

    def _standing(self, message: Incoming, place: Place) -> Standing:
        chats = tuple(dict.fromkeys([message.place.chat, place.chat]))
        roles = tuple(sorted(message.author.roles & self._account.roles))
        return Standing(message.author.id, chats, message.private, message.server, roles)

    async def _arrival(
        self, message: Incoming, standing: Standing, route: Route, place: Place
    ) -> Arrival:
        name, user = self._account.name, message.author.id
        member = user if route.session_scope == "user" and not message.private else None
        conversations = self._services.conversations
        last = await conversations.last_creature(name, place) if route.creature[1:] else None
        conversation = Conversation(name, place, member, choose_creature(route, message.text, last))
        source = json.dumps([name, message.bot, message.place.chat, message.id])
        key = InputKey(source, route.creature[0])  # who spoke last may change before a redelivery
        known = await conversations.look_up(conversation, user, key)
        command = parse_command(message)
        return Arrival(self._account, message, standing, route, conversation, key, known, command)

    async def _open_thread(self, arrival: Arrival) -> Place | None:
        message, route, adapter = arrival.message, arrival.route, self._account.adapter
        in_channel = message.visible and not message.private and not message.place.thread
        wanted = route.threads and route.respond != "always"  # then the channel is the conversation
        if not (in_channel and wanted and isinstance(adapter, Threads)):
            return None
        try:
            thread = await adapter.open_thread(message.place.chat, message.id, title_of(message.text) or "Conversation")
        except AdapterError as error:
            log.warning(
                "%s: answering in the channel, with no thread: %s", self._account.name, error
            )
            return None
        return replace(arrival.conversation.place, thread=thread.thread)

    async def _ignore(self, message: Incoming) -> None:
        if message.cursor:
            await self.advance(message.cursor)

    async def _carry_out(self, plan: Plan, arrival: Arrival) -> None:
        if not (rows := plan.statements(self._store)):
            return await self._ignore(arrival.message)
        if cursor := arrival.message.cursor:
            rows.append(cursors.advance(self._account.name, cursor))
        if await self._store.inbox.accept(arrival.key, *rows):
            for address, _ in plan.posts:
                self._services.dispatcher.check_mail(address)
            for session in dict.fromkeys(session for session, _ in plan.inputs):
                self._services.engine.runner.wake(session)
        return None
