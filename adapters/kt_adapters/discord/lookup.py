"""Whether a send arrived. History leaves out the nonce, so this goes by author, time and text."""

from kt_adapters.discord.api import PAGE, Api, snowflake
from kt_adapters.discord.outgoing import channel_of
from kt_adapters.errors import Uncertain
from kt_adapters.messages import Attempt, MessageId

_WINDOW = 600
"""Seconds to either side of the attempt, for a slow request and for clocks that differ."""


async def find_send(api: Api, attempt: Attempt) -> MessageId | None:
    channel, bot = channel_of(attempt.place), await api.bot_id()
    earlier_sends = (sent for sent in map(int, attempt.known) if sent < snowflake(attempt.at))
    after = max([snowflake(attempt.at - _WINDOW), *earlier_sends])
    while after < snowflake(attempt.at + _WINDOW):
        page = await api.logs_from(channel, PAGE, after=after)
        if not page and await _is_hidden(api, channel):
            raise Uncertain("the bot lacks the Read Message History permission in that channel")
        for message in reversed(page):
            if (
                int(message["author"]["id"]) == bot
                and message["id"] not in attempt.known
                and message["content"] == attempt.text.strip()  # Discord trims it
            ):
                return MessageId(str(message["id"]))
        if len(page) < PAGE:
            break
        after = int(page[0]["id"])
    return None


async def _is_hidden(api: Api, channel: str) -> bool:
    """Without the permission, history is empty instead of refused."""
    if await api.logs_from(channel, 1):
        return False
    details = await api.get_channel(channel)
    return "guild_id" in details and details.get("last_message_id") is not None
