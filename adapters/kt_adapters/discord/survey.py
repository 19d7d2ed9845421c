"""A channel as it is now. Listing members takes a privileged intent, so none are named."""

import asyncio
from collections.abc import Awaitable
from typing import Any

import discord

from kt_adapters.discord.api import Api
from kt_adapters.errors import Refused
from kt_adapters.messages import ChatId, Room

_PUBLIC = (discord.ChannelType.public_thread.value, discord.ChannelType.news_thread.value)
_THREADS = 30


async def survey(api: Api, chat: ChatId) -> Room:
    channel = await _unless_refused(api.get_channel(chat))
    if "guild_id" not in channel:
        return Room()
    server, active = await asyncio.gather(
        _unless_refused(api.get_guild(channel["guild_id"], with_counts=True)),
        _unless_refused(api.get_active_threads(channel["guild_id"])),
    )
    titles = [
        thread["name"]
        for thread in active.get("threads", ())
        if thread["parent_id"] == chat and thread["type"] in _PUBLIC
    ]
    return Room(
        name=channel["name"],
        topic=channel.get("topic") or "",
        member_count=server.get("approximate_member_count"),
        threads=tuple(titles[:_THREADS]),
    )


async def _unless_refused(read: Awaitable[Any]) -> Any:
    try:
        return await read
    except Refused:
        return {}
