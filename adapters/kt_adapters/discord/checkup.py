"""Checks the bot's setup by REST alone, since a socket would use up one of the day's sessions."""

from collections.abc import AsyncIterator, Iterator
from typing import Any

import discord

from kt_adapters.contract import Credential, Finding, Guide
from kt_adapters.discord.api import Api
from kt_adapters.errors import NeedsOperator

_PORTAL = "https://discord.com/developers/applications"
_NEEDED = discord.Permissions(
    view_channel=True,
    send_messages=True,
    send_messages_in_threads=True,
    create_public_threads=True,
    read_message_history=True,
    attach_files=True,
    add_reactions=True,
)
_MOST_SERVERS = 200  # in one page

GUIDE = Guide(
    (
        Credential(
            "token",
            "DISCORD_BOT_TOKEN",
            f"at {_PORTAL}, choose New Application, then under Bot turn on Message Content Intent"
            " and choose Reset Token",
        ),
    ),
    own_id="turn on User Settings > Advanced > Developer Mode, then right-click your name",
)


async def checkup(api: Api) -> AsyncIterator[Finding]:
    try:
        app = await api.application_info()
    except NeedsOperator:
        fix = f"Choose Reset Token under Bot at {_PORTAL}. The Client Secret is not the token"
        yield Finding("fault", "Discord refused the token", fix, key="token")
        return
    owner = "" if app.get("team") else f", which user {app['owner']['id']} owns"
    yield Finding("ok", f"the token is that of {app['name']}{owner}")

    page = f"{_PORTAL}/{app['id']}"
    flags = discord.ApplicationFlags
    intent = flags.gateway_message_content.flag | flags.gateway_message_content_limited.flag
    if app.get("flags", 0) & intent:
        yield Finding("ok", "the Message Content intent is on")
    else:
        fix = f"Turn it on under Privileged Gateway Intents at {page}/bot"
        yield Finding("fault", "the Message Content intent is off, so the bot cannot connect", fix)
    if app.get("interactions_endpoint_url"):
        yield Finding(
            "warning",
            "slash commands and buttons go to an Interactions Endpoint URL, not to the gateway",
            f"Clear that field at {page}/information",
        )
    invite = (
        f"https://discord.com/oauth2/authorize?client_id={app['id']}"
        f"&scope=bot+applications.commands&permissions={_NEEDED.value}"
    )
    for finding in _servers(await api.get_guilds(_MOST_SERVERS, with_counts=False), invite):
        yield finding


def _servers(servers: list[Any], invite: str) -> Iterator[Finding]:
    if not servers:
        why = "people can write only to a bot that they share one with"
        yield Finding("warning", f"the bot is in no server, and {why}", f"Invite it: {invite}")
        return
    first, *others = servers
    where = f"{len(servers)} servers" if others else f"{first['name']} (server:{first['id']})"
    yield Finding("ok", f"the bot is in {where}. To invite it to another: {invite}")
    for server in servers:
        granted = discord.Permissions(int(server["permissions"]))
        missing = discord.Permissions(_NEEDED.value & ~granted.value)
        if missing.value and not granted.administrator:
            names = ", ".join(_label(name) for name, is_missing in missing if is_missing)
            yield Finding(
                "warning",
                f"in {server['name']} (server:{server['id']}), its roles lack {names}",
                f"Grant them in the channels where it is to answer, or invite it again: {invite}",
            )


def _label(permission: str) -> str:
    """The permission's name in Discord's settings."""
    name = "view_channels" if permission == "read_messages" else permission
    return name.replace("_", " ").title()
