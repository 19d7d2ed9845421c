"""The `room` tool: what an ambient creature can do besides speaking."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Literal

from kt_adapters import AdapterError, Place, Threads
from kt_engine.creature.creature import Creature
from kt_engine.session.outputs import Output
from kt_engine.session.silence import MARKER
from kt_engine.tools.function import tool
from kt_engine.tools.tool import ArgumentError, ToolContext, ToolError, ToolResult
from kt_engine.util.text import title_of
from kt_gateway.chat.rooms.presence import presence_of
from kt_gateway.chat.threads import open_thread
from kt_gateway.core.account import Account
from kt_gateway.core.routing import Router
from kt_gateway.db.addresses import Origin, address_of, target_of
from kt_gateway.db.ambient import AmbientTurns
from kt_gateway.db.conversations import Conversation, Conversations

_DONE = f"Done. Unless you have more to say here, answer just {MARKER}."


def with_room_tool(
    creatures: Mapping[str, Creature], router: Router, accounts: Mapping[str, Account]
) -> dict[str, Creature]:
    """Give the tool to each creature that is ambient on some route."""
    room = tool(name="room")(_RoomActions(accounts).act)

    def equipped(name: str, creature: Creature) -> Creature:
        routes = (route for route in router.routes if name in route.creature)
        if any(presence_of(creature, route).ambient for route in routes):
            return replace(creature, tools={**creature.tools, room.name: room})
        return creature

    return {name: equipped(name, creature) for name, creature in creatures.items()}


class _RoomActions:
    def __init__(self, accounts: Mapping[str, Account]) -> None:
        self._accounts = accounts

    async def act(
        self, action: Literal["emote", "move", "leave"], context: ToolContext, text: str = ""
    ) -> ToolResult:
        """emote: react to the last message with the emoji in text. move: say text in a new thread
        under that message. leave: keep quiet here until you are addressed."""
        origin, address = Origin.from_ref(context.ref), context.address
        if not origin or not address or origin.standing.private:
            raise ToolError("This is not a room.")
        if action != "leave" and not text.strip():
            raise ArgumentError(f"`{action}` needs a text")
        if action == "emote":
            return ToolResult(_DONE, reaction=text.strip())
        store = context.engine.store
        if action == "leave":
            await store.database.commit(AmbientTurns(store).leave(address, context.agent_name))
            return ToolResult(_DONE)
        adapter, place = self._accounts[address.outlet].adapter, target_of(address)
        if not (isinstance(adapter, Threads) and isinstance(place, Place)):
            raise ToolError("No thread can be opened here.")
        if place.thread or not origin.message:
            raise ToolError("No thread can be opened here.")
        try:
            thread = await open_thread(
                adapter, place.chat, origin.message, title_of(text), store.clock
            )
        except AdapterError as error:
            raise ToolError(f"No thread can be opened here: {error}") from error
        # The thread goes on with this session, which knows what it is about.
        conversation = Conversation(address.outlet, thread, None, context.agent_name)
        there = address_of(address.outlet, thread)
        bind = Conversations(store.database).bind(conversation, context.session)
        output = Output(text, replace(origin, reply=False).ref)
        await store.database.commit(bind, store.outbox.post(there, output, context.session))
        return ToolResult(_DONE)
