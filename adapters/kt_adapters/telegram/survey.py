"""A group as it is now. A bot can list neither its ordinary members nor its topics."""

import asyncio
from collections.abc import Awaitable
from typing import TypeVar

from telegram import Bot

from kt_adapters.errors import Refused
from kt_adapters.messages import ChatId, Room

T = TypeVar("T")

_NAMES = 30


async def survey(bot: Bot, chat: ChatId) -> Room:
    about, count, admins = await asyncio.gather(
        _unless_refused(bot.get_chat(chat)),
        _unless_refused(bot.get_chat_member_count(chat)),
        _unless_refused(bot.get_chat_administrators(chat)),
    )
    # A bot may be told who the anonymous admins are. The group must not learn it from us.
    names = [a.user.full_name for a in admins or () if not getattr(a, "is_anonymous", False)]
    return Room(
        name=(about.title or "") if about else "",
        topic=(about.description or "") if about else "",
        member_count=count,
        members=tuple(names[:_NAMES]),
    )


async def _unless_refused(read: Awaitable[T]) -> T | None:
    try:
        return await read
    except Refused:
        return None
