"""Attachments. Their URLs expire within a day, so a handle names the message instead."""

import mimetypes
from collections.abc import Iterator
from typing import Any

import discord

from kt_adapters.discord.api import Api
from kt_adapters.errors import Refused
from kt_adapters.messages import Attachment


def attachments_of(message: discord.Message) -> tuple[Attachment, ...]:
    forwarded = [file for original in message.message_snapshots for file in original.attachments]
    return tuple(
        Attachment(
            name=file.filename,
            mime=_mime(file),
            size=file.size,
            handle=f"{message.channel.id}/{message.id}/{file.id}",
        )
        for file in message.attachments + forwarded
    )


async def fresh_url(api: Api, attachment: Attachment) -> str:
    channel, message, wanted = attachment.handle.split("/")
    for file in _files(await api.get_message(channel, message)):
        if file["id"] == wanted:
            return str(file["url"])
    raise Refused("the file was removed from its message")


def _files(message: Any) -> Iterator[Any]:
    yield from message["attachments"]
    for original in message.get("message_snapshots") or ():
        yield from original["message"]["attachments"]


def _mime(file: discord.Attachment) -> str:
    mime = file.content_type or mimetypes.guess_type(file.filename)[0]
    return (mime or "application/octet-stream").partition(";")[0]
