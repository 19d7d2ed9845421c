"""Discord's error responses and close codes, as the contract's errors."""

from enum import IntEnum
from typing import Any

import aiohttp
import discord

from kt_adapters.errors import (
    AdapterError,
    ChatGone,
    MarkupRefused,
    MessageGone,
    NeedsOperator,
    RateLimited,
    Refused,
    Uncertain,
    Unreachable,
)


class Code(IntEnum):
    UNKNOWN_CHANNEL = 10003
    UNKNOWN_SERVER = 10004
    UNKNOWN_MEMBER = 10007
    UNKNOWN_MESSAGE = 10008
    UNKNOWN_USER = 10013
    MISSING_ACCESS = 50001
    DMS_CLOSED = 50007
    MISSING_PERMISSIONS = 50013
    INVALID_FORM = 50035
    THREAD_ARCHIVED = 50083
    NO_SHARED_SERVER = 50278
    REPLY_NEEDS_HISTORY = 160002
    THREAD_EXISTS = 160004


class Rejected(Refused):
    """A refusal that keeps Discord's code, for the callers that have a way round one."""

    def __init__(self, message: str, code: int) -> None:
        super().__init__(message)
        self.code = code


_BAD_TOKEN = (
    "Discord refused the token. Reset it under Bot at https://discord.com/developers/applications "
    "and put the new one in `token`."
)
_CLOSE_FIXES = {
    4004: _BAD_TOKEN,
    4011: "The bot is in too many servers for one connection, and sharding is not supported.",
    4014: (
        "The bot lacks the Message Content intent. Turn it on under Bot > Privileged Gateway "
        "Intents at https://discord.com/developers/applications."
    ),
}
_GONE = {
    Code.UNKNOWN_CHANNEL: "the channel or thread was deleted",
    Code.UNKNOWN_SERVER: "the bot is no longer in the server",
    Code.MISSING_ACCESS: "the bot was removed from the server, or may not see the channel",
    Code.DMS_CLOSED: "the person has blocked the bot, or takes no DMs",
    Code.NO_SHARED_SERVER: "the person shares no server with the bot",
}


def from_close(code: int) -> AdapterError:
    """Classify a close of the socket after which the SDK will not resume."""
    if code < 4000:
        return Unreachable(f"Discord closed the socket with code {code}")
    fix = _CLOSE_FIXES.get(code, "Discord refused the session. Check `gateway_url`, or upgrade.")
    return NeedsOperator(f"{fix} (close code {code})")


def from_transport(error: Exception, method: str) -> AdapterError:
    # Only the type is named: aiohttp's own wording can hold a URL, and some URLs hold a token.
    cause = type(error).__name__
    if isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError):
        return Unreachable(f"could not connect to Discord ({cause})")
    return unanswered(f"no answer from Discord ({cause})", method)


def unanswered(cause: str, method: str) -> AdapterError:
    """Classify a request that went out but got no result. Only a write leaves any doubt."""
    return Unreachable(cause) if method == "GET" else Uncertain(cause)


def from_response(response: aiohttp.ClientResponse, body: dict[str, Any] | str) -> AdapterError:
    fields = body if isinstance(body, dict) else {}  # a proxy's error page is not JSON
    if response.status == 401:
        return NeedsOperator(_BAD_TOKEN)
    if response.status == 429:
        header = response.headers.get("Retry-After", "")
        return RateLimited(float(fields.get("retry_after", header if header.isdigit() else 60)))
    if response.status >= 500:
        return unanswered(f"Discord answered {response.status}", response.method)

    error = discord.HTTPException(response, fields)
    description = "Discord answered " + " ".join(str(error).split())
    match error.code:
        case code if code in _GONE:
            return ChatGone(_GONE[Code(code)])
        case Code.UNKNOWN_MESSAGE:
            return MessageGone("the message was deleted")
        case Code.INVALID_FORM if "content" in fields.get("errors", {}):
            return MarkupRefused(description)
        case Code.MISSING_PERMISSIONS:
            return Rejected(
                f"{description}. Check the bot's permissions in that channel.", error.code
            )
        case _:
            return Rejected(description, error.code)
