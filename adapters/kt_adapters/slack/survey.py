"""A channel as it is now. Slack's threads have no titles, and are never closed."""

import asyncio
from functools import partial
from typing import Any

from kt_adapters.errors import NeedsOperator, Refused
from kt_adapters.messages import ChatId, Room
from kt_adapters.slack import text
from kt_adapters.slack.api import Api, Read, once
from kt_adapters.slack.lookups import Directory

_NAMES = 30


async def survey(api: Api, directory: Directory, chat: ChatId) -> Room:
    info = partial(api.client.conversations_info, channel=chat, include_num_members=True)
    listing = partial(api.client.conversations_members, channel=chat, limit=_NAMES)
    channel, members = await asyncio.gather(
        _unless_refused(info, "channel"), _unless_refused(listing, "members")
    )
    channel = channel or {}
    names = await asyncio.gather(*map(directory.name, (members or [])[:_NAMES]))
    return Room(
        name=channel.get("name", ""),
        topic=text.readable(channel.get("topic", {}).get("value", ""), {}),
        member_count=channel.get("num_members"),
        members=tuple(filter(None, names)),
    )


async def _unless_refused(read: Read, field: str) -> Any:
    try:
        return (await once(read))[field]
    except (Refused, NeedsOperator):  # a missing scope is no reason to stop the account
        return None
