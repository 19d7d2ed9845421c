"""Turns each way in which a call can fail into one of the contract's errors."""

import json
from typing import Any

import aiohttp

from kt_adapters.errors import (
    AdapterError,
    ChatGone,
    ChatMoved,
    MarkupRefused,
    MessageGone,
    NeedsOperator,
    RateLimited,
    Refused,
    Uncertain,
    Unreachable,
)
from kt_adapters.messages import ChatId
from kt_adapters.util import NEVER_CONNECTED


class AnotherPoller(Unreachable):
    pass


class WebhookIsSet(Unreachable):
    pass


class NotModified(Refused):
    pass


class PhotoRefused(Refused):
    """The same file may pass as a document."""


# Telegram gives all of these the status 400, and only the description tells them apart.
_BAD_REQUESTS: dict[type[AdapterError], tuple[str, ...]] = {
    NotModified: ("message is not modified",),
    MessageGone: (
        "message to edit not found",
        "message to delete not found",
        "message to react not found",
        "message can't be edited",
        "message_id_invalid",
    ),
    ChatGone: (
        "chat not found",
        "thread not found",
        "topic_deleted",
        "chat was deactivated",
        "peer_id_invalid",
        "channel_private",
    ),
    MarkupRefused: ("entity", "entities", "wrong http url", "unsupported url protocol"),
    PhotoRefused: ("photo_", "image_process_failed"),
    Unreachable: ("failed to resolve host",),
}

# A server may lack any other method and still carry a conversation.
_ESSENTIAL = frozenset({"getMe", "getUpdates", "setWebhook", "sendMessage"})


def from_transport(error: Exception) -> AdapterError:
    """Classify a call that got no answer. aiohttp's own wording may hold the URL, so is unused."""
    cause = type(error).__name__
    if isinstance(error, aiohttp.ClientConnectorError):
        cause = f"{error.host}:{error.port}: {error.strerror or cause}"
    if isinstance(error, NEVER_CONNECTED):
        return Unreachable(f"cannot connect to Telegram ({cause})")
    if isinstance(error, TimeoutError):
        return Uncertain("Telegram did not answer in time")
    return Uncertain(f"the connection to Telegram broke ({cause})")


def from_response(method: str, status: int, body: str) -> AdapterError:
    """Classify an answer that holds no result. It may be a proxy's, and not JSON."""
    answer = json_object(body)
    description = str(answer.get("description", "no description"))
    summary = f"Telegram answered {method} with {status}: {description}"
    match answer.get("parameters"):
        case {"migrate_to_chat_id": int(chat)}:
            return ChatMoved(ChatId(str(chat)))
        case {"retry_after": int(seconds) | float(seconds)}:
            return RateLimited(seconds)
    match status:
        case 400:
            return _bad_request(description)(summary)
        case 401:
            return NeedsOperator("Telegram rejected the token. Get the current one from @BotFather")
        case 403 if answer:
            return ChatGone(summary)
        case 403 | 407:
            return Unreachable(f"a proxy on the way to Telegram answered {status}")
        case 409:
            return _conflict(description)
        case 429:
            return RateLimited(1)
        case 301 | 302 | 307 | 308 | 404 | 405 if method in _ESSENTIAL:
            return NeedsOperator(f"{summary}. Check `api_url` and `token`")
    # A 5xx can come from in front of a server that went on to do the work.
    return Refused(summary) if 300 <= status < 500 else Uncertain(summary)


def json_object(body: str) -> dict[str, Any]:
    try:
        answer = json.loads(body)
    except ValueError:
        return {}
    return answer if isinstance(answer, dict) else {}


def _conflict(description: str) -> AdapterError:
    if "webhook" in description.lower():
        return WebhookIsSet(
            "409 Conflict: another program has set a webhook for this bot, so it cannot be "
            "polled. Stop that program and restart the gateway, or give each its own bot"
        )
    return AnotherPoller(
        "409 Conflict: another program is polling with this bot's token. "
        "Stop it, or give each its own bot"
    )


def _bad_request(description: str) -> type[AdapterError]:
    for kind, phrases in _BAD_REQUESTS.items():
        if any(phrase in description.lower() for phrase in phrases):
            return kind
    return Refused
