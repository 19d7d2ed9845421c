"""Picks out the events that tell of a room, other than its messages."""

from dataclasses import dataclass
from typing import Literal

from kt_adapters.messages import ChatId, MessageId
from kt_adapters.slack import emoji
from kt_adapters.slack.api import Json

SCOPES = frozenset({"pins:read", "reactions:read"})
"""Joins and topics are messages, and need none of their own."""


@dataclass(frozen=True, slots=True)
class Notice:
    """A `RoomEvent` whose names have yet to be looked up."""

    kind: Literal["join", "topic", "pin", "reaction"]
    chat: ChatId
    user: str
    about: Json
    """The pinned message, or the topic or the emoji as a message's `text`."""
    message: MessageId | None = None


def read(event: Json) -> Notice | None:
    match event:
        case {"subtype": "channel_join" | "group_join", "channel": chat, "user": user}:
            return Notice("join", chat, user, {})
        case {"subtype": "channel_topic" | "group_topic", "channel": chat, "user": user}:
            return Notice("topic", chat, user, {"text": event.get("topic")})
        case {"type": "pin_added", "channel_id": chat, "user": user, "item": {"message": pinned}}:
            return Notice("pin", chat, user, pinned)
        case {
            "type": "reaction_added",
            "user": user,
            "reaction": str(name),
            "item": {"channel": chat, "ts": message},
        }:
            return Notice("reaction", chat, user, {"text": emoji.from_name(name)}, message)
    return None
