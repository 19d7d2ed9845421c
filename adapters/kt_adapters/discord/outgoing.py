"""The contract's messages, as the bodies of Discord's requests."""

import json
from base64 import b64encode
from io import BytesIO
from typing import Any

import discord
from discord.http import MultipartParameters

from kt_adapters.messages import Button, MessageId, Outgoing, Pings, Place, Upload, VoiceNote

TEXT_LIMIT = 2000
_ROW, _LABEL_LIMIT = 5, 80
_NO_EMBEDS = discord.MessageFlags(suppress_embeds=True).value
"""Discord would fetch each link for a preview, and a link that a model wrote can carry data out."""
_WAVEFORM = b64encode(bytes([96] * 64)).decode()
"""An even line. The true outline would take an Opus decoder."""


def channel_of(place: Place) -> str:
    """To Discord, a thread is a channel of its own."""
    return place.thread or place.chat


def content_of(message: Outgoing) -> str:
    # Formatting cannot be turned off, and escaping it could pass the limit.
    return message.chunk.plain if message.plain else message.chunk.text


def new_message(message: Outgoing, reply_to: MessageId | None) -> MultipartParameters:
    body = _body(message) | {"nonce": message.key, "enforce_nonce": True}
    if reply_to:
        body["message_reference"] = {"message_id": reply_to, "fail_if_not_exists": False}
    return MultipartParameters(body, None, None)


def edited_message(message: Outgoing) -> MultipartParameters:
    return MultipartParameters(_body(message), None, None)


def file_message(file: Upload) -> MultipartParameters:
    """Opens the file. Use the result as a context manager."""
    opened = discord.File(file.path, filename=file.name)
    body = {
        "content": clip(discord.utils.escape_markdown(file.caption), TEXT_LIMIT),
        "allowed_mentions": _allowed(Pings()),
        "flags": _NO_EMBEDS,
        "attachments": [{"id": "0", "filename": opened.filename}],
    }
    return _with_file(body, file.key, opened, "application/octet-stream")


def voice_message(note: VoiceNote, *, as_file: bool = False) -> MultipartParameters:
    """Discord allows no text in a voice message, and requires its length and a waveform."""
    about = {"duration_secs": note.seconds, "waveform": _WAVEFORM}
    body = {
        "flags": discord.MessageFlags(voice=not as_file).value,
        "attachments": [{"id": "0", "filename": note.name} | ({} if as_file else about)],
    }
    return _with_file(body, note.key, discord.File(BytesIO(note.audio), note.name), note.mime)


def _with_file(
    body: dict[str, Any], key: str, file: discord.File, mime: str
) -> MultipartParameters:
    form: list[dict[str, Any]] = [
        {"name": "payload_json", "value": json.dumps(body | {"nonce": key, "enforce_nonce": True})},
        {"name": "files[0]", "value": file.fp, "filename": file.filename, "content_type": mime},
    ]
    return MultipartParameters(None, form, [file])


def clip(text: str, units: int) -> str:
    return text.encode("utf-16-le")[: 2 * units].decode("utf-16-le", errors="ignore")


def _body(message: Outgoing) -> dict[str, Any]:
    buttons = [_button(button) for button in message.buttons]
    return {
        "content": content_of(message),
        "allowed_mentions": _allowed(message.pings),
        "flags": _NO_EMBEDS,
        "components": [
            {"type": discord.ComponentType.action_row.value, "components": buttons[at : at + _ROW]}
            for at in range(0, len(buttons), _ROW)
        ],
    }


def _button(button: Button) -> dict[str, Any]:
    return {
        "type": discord.ComponentType.button.value,
        "style": discord.ButtonStyle.secondary.value,
        "label": clip(button.label, _LABEL_LIMIT),
        "custom_id": button.command,
    }


def _allowed(pings: Pings) -> dict[str, Any]:
    # A route that spans platforms may also name another platform's groups.
    roles = [role for role in sorted(pings.roles) if role.isdecimal()]
    parse = ["users", "everyone"] if pings.everyone else ["users"]
    return {"parse": parse, "roles": roles, "replied_user": False}
