"""Builds the SDK's messages so that one which it cannot parse fails no socket and no page."""

from contextlib import suppress
from typing import Any

import discord

from kt_adapters.unreadable import UNREADABLE

_ENVELOPE = ("type", "author", "member", "webhook_id", "mentions", "mention_roles", "flags")
_FOR_THE_SDK = (*_ENVELOPE, "id", "channel_id", "guild_id", "content", "message_reference")
_NO_ONE = {"id": 0, "username": "", "discriminator": "0", "avatar": None, "bot": True}


class Message(discord.Message):
    """The SDK parses only who wrote it and for whom, since it drops content that it does not know.

    What it says is read from `data`, which is Discord's JSON.
    """

    def __init__(self, *, state: Any, channel: Any, data: Any) -> None:
        self.data = data
        parsed: Any = {k: data[k] for k in (*_FOR_THE_SDK, "referenced_message") if k in data}
        super().__init__(state=state, channel=channel, data=parsed)


class UnparsedMessage(Message):
    """Holds as much as could be parsed of who wrote a message, and for whom."""

    error: Exception


def data_of(message: discord.Message) -> Any:
    """The SDK's types do not say that all of its messages come from `parse_message`."""
    assert isinstance(message, Message)
    return message.data


def parse_message(state: Any, channel: Any, data: Any) -> discord.Message:
    try:
        return _checked(Message(state=state, channel=channel, data=data))
    except Exception as error:
        message = _unparsed(state, channel, data)
        message.error = error
        return message


def _unparsed(state: Any, channel: Any, data: Any) -> UnparsedMessage:
    kept: Any = {"id": data["id"], "type": 0, "content": UNREADABLE, "author": _NO_ONE}
    kept |= {"mentions": [], "mention_roles": []}
    fields = [(key, data[key]) for key in _ENVELOPE if key in data]
    match data:
        case {"referenced_message": {"author": replied_to}, "mentions": list(mentions)}:
            fields.append(("mentions", [*mentions, replied_to]))  # A reply addresses its target.
    for key, value in fields:
        with suppress(Exception):
            _checked(Message(state=state, channel=channel, data=kept | {key: value}))
            kept[key] = value
    return UnparsedMessage(state=state, channel=channel, data=kept)


def _checked(message: discord.Message) -> discord.Message:
    """The SDK passes over some faults, and leaves their attributes unset."""
    for name in ("author", "mentions", "role_mentions"):
        getattr(message, name)
    return message
