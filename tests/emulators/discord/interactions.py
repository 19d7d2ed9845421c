"""Slash commands and button presses."""

from dataclasses import dataclass

from tests.emulators.discord import rules
from tests.emulators.discord.rules import ApiError
from tests.emulators.discord.world import (
    BOT,
    COMMAND_ANSWER,
    DM,
    SERVER,
    Channel,
    Message,
    user_json,
)

COMMAND, PRESS = 2, 3
ANSWER, THINKING, ACCEPT_PRESS, UPDATE = 4, 5, 6, 7
EPHEMERAL = 64


@dataclass
class Interaction:
    id: str
    type: int
    channel: Channel
    at: float
    response: dict | None = None

    @property
    def finished(self):
        """Whether the person sees neither a failure nor "thinking…"."""
        return self.response is not None and self.response["type"] != THINKING


class Interactions:
    def __init__(self, platform, wire):
        self._platform = platform
        self._world = platform.world
        self._by_token = {}
        self.commands = {}
        path = f"/applications/{BOT}/commands"
        wire.route("GET", path, "get_commands", lambda _: list(self.commands.values()))
        wire.route("PUT", path, "set_commands", self._set_commands)
        wire.route("POST", "/interactions/{id}/{token}/callback", "callback", self._callback)

    def start(self, kind, user, channel, **fields):
        world = self._world
        interaction = Interaction(world.new_id(), kind, channel, self._platform.now())
        token = f"interaction-secret-{interaction.id}"
        self._by_token[token] = interaction
        data = {
            "id": interaction.id,
            "application_id": BOT,
            "type": kind,
            "token": token,
            "version": 1,
            "channel_id": channel.id,
            "channel": channel.json(),
            "attachment_size_limit": 10 * 2**20,
        }
        if channel.type == DM:
            data["user"] = user_json(user)
        else:
            member = world.member_json(user) | {"user": user_json(user)}
            data |= {"guild_id": SERVER, "member": member}
        self._platform.gateway.dispatch("INTERACTION_CREATE", data | fields)
        return interaction

    def _set_commands(self, request):
        rules.check_commands(request.body)
        added = {"application_id": BOT, "type": 1, "version": "1", "nsfw": False}
        added["default_member_permissions"] = None
        self.commands = {
            command["name"]: added | {"id": self._world.new_id()} | command
            for command in request.body
        }
        return list(self.commands.values())

    def _callback(self, request):
        interaction = self._by_token.get(request.path["token"])
        late = interaction and self._platform.now() - interaction.at > 3
        if not interaction or late or interaction.id != request.path["id"]:
            raise ApiError(404, 10062, "Unknown interaction")
        if interaction.response:
            raise rules.Malformed(400, 40060, "Interaction has already been acknowledged.")
        kind = request.body["type"]
        for_presses = (ACCEPT_PRESS, UPDATE) if interaction.type == PRESS else ()
        rules.check(kind in (ANSWER, THINKING, *for_presses), "type", "Not for this interaction.")
        if kind == ANSWER:
            self._answer(interaction.channel, request.body["data"])
        interaction.response = request.body

    def _answer(self, channel, data):
        rules.check_message(data)
        flags = data.get("flags", 0)
        message = Message(self._world.new_id(), channel, BOT, data["content"], type=COMMAND_ANSWER)
        message.extra["flags"] = flags
        if flags & EPHEMERAL:  # kept in no history, and echoed to the bot without a `guild_id`
            self._platform.gateway.dispatch("MESSAGE_CREATE", self._world.message_json(message))
        else:
            self._world.post(message)
