"""Slash commands and buttons: registering, reading and acknowledging them."""

import logging
from collections.abc import Mapping
from typing import Any

import discord
from discord.http import Route

from kt_adapters.discord.api import Api
from kt_adapters.discord.incoming import author_of, is_dm, is_secluded, place_of
from kt_adapters.errors import AdapterError
from kt_adapters.messages import Incoming, MessageId, UserId

log = logging.getLogger(__name__)

_ARGUMENT = {
    "type": discord.AppCommandOptionType.string.value,
    "name": "text",
    "description": "What follows the command, if anything",
}


async def register(api: Api, application: int, commands: Mapping[str, str]) -> None:
    """Discord rations the making of commands, so they are written only when they differ."""
    wanted = [
        {"name": name, "description": description[:100].strip() or name, "options": [_ARGUMENT]}
        for name, description in commands.items()
    ]
    try:
        if _menu(await api.get_global_commands(application)) != _menu(wanted):
            await api.bulk_upsert_global_commands(application, wanted)
    except AdapterError as error:
        log.warning("Slash commands were not registered, but !command still works: %s", error)


def _menu(commands: list[Any]) -> dict[str, object]:
    """What we set, without the many fields that Discord adds."""
    return {
        command["name"]: (
            command["description"],
            [[option[key] for key in _ARGUMENT] for option in command.get("options", ())],
        )
        for command in commands
    }


def as_incoming(interaction: discord.Interaction, bot: int) -> Incoming | None:
    data: Any = interaction.data
    if interaction.type is discord.InteractionType.component:
        text = data["custom_id"]
    elif interaction.type is discord.InteractionType.application_command:
        arguments = (str(option.get("value", "")) for option in data.get("options", ()))
        text = " ".join([f"/{data['name']}", *arguments])
    else:
        return None
    if interaction.channel is None:
        return None
    return Incoming(
        id=MessageId(str(interaction.id)),
        bot=UserId(str(bot)),
        place=place_of(interaction.channel),
        author=author_of(interaction.user),
        text=text,
        private=is_dm(interaction.channel),
        addressed=True,
        visible=False,
        secluded=is_secluded(interaction.channel),
        server=str(interaction.guild_id) if interaction.guild_id else None,
    )


async def acknowledge(api: Api, interaction: discord.Interaction) -> None:
    """Finish the interaction. Deferring a command would show "thinking…" for 15 minutes."""
    data: Any = interaction.data
    response: dict[str, Any] = {
        "type": discord.InteractionResponseType.deferred_message_update.value
    }
    if interaction.type is discord.InteractionType.application_command:
        response = {
            "type": discord.InteractionResponseType.channel_message.value,
            "data": {
                "content": f"Received `/{data['name']}`.",
                "flags": discord.MessageFlags(ephemeral=True).value,
                "allowed_mentions": {"parse": []},
            },
        }
    route = Route(
        "POST", "/interactions/{id}/{token}/callback", id=interaction.id, token=interaction.token
    )
    try:
        await api.request(route, json=response)
    except AdapterError as error:
        log.warning("A command was stored, but Discord may show it as failed: %s", error)
