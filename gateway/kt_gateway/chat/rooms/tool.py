"""The `room` tool: what an ambient creature can do besides speaking."""

from dataclasses import replace
from typing import Literal

from kt_adapters import AdapterError, Place, Threads
from kt_engine.session.outputs import Output
from kt_engine.session.silence import MARKER
from kt_engine.tools.function import tool
from kt_engine.tools.tool import ArgumentError, Tool, ToolContext, ToolError, ToolResult
from kt_engine.util.text import title_of
from kt_gateway.chat.threads import open_thread
from kt_gateway.core.services import Later, Services
from kt_gateway.db.addresses import Origin, address_of, target_of
from kt_gateway.db.ambient import AmbientTurns
from kt_gateway.db.conversations import Conversation

_DONE = f"Done. Unless you have more to say here, answer just {MARKER}."


class RoomActions:
    def __init__(self, later: Later) -> None:
        self._later = later

    @property
    def services(self) -> Services:
        return self._later.services

    def as_tool(self) -> Tool:
        return tool(name="room")(self._act)

    async def _act(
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
        store = self.services.store
        if action == "leave":
            await store.database.commit(AmbientTurns(store).leave(address, context.agent_name))
            return ToolResult(_DONE)
        adapter, place = self.services.accounts[address.outlet].adapter, target_of(address)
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
        await store.database.commit(
            self.services.conversations.bind(conversation, context.session),
            store.outbox.post(
                there, Output(text, replace(origin, reply=False).ref), context.session
            ),
        )
        self.services.dispatcher.wake(there)
        return ToolResult(_DONE)
