"""Making a stored history acceptable to any API.

A message's new form depends only on it and on those before it. So as a history grows, its
requests keep their prefix, which caches and signatures depend on.
"""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TypeVar, assert_never

from kt_engine.models.images import Pictures
from kt_engine.models.messages import (
    AssistantMessage,
    CallId,
    ModelMessage,
    ToolCall,
    ToolMessage,
    UserMessage,
)
from kt_engine.util.text import well_formed

IMAGE_NOTE = "[An image was attached here, but it cannot be shown to you.]"

_LEGAL_ID = re.compile(r"[a-zA-Z0-9_-]{1,40}")
_ILLEGAL_IN_NAME = re.compile(r"[^a-zA-Z0-9_-]")

_Illustrated = TypeVar("_Illustrated", UserMessage, ToolMessage)


def adapted(messages: Iterable[ModelMessage], pictures: Pictures) -> list[ModelMessage]:
    """Nothing empty, no two user messages in a row, only images that loaded, and legal calls."""
    result: list[ModelMessage] = []
    taken: set[str] = set()
    ids: dict[CallId, CallId] = {}
    for message in messages:
        match message:
            case UserMessage():
                message = _legible(message, message.full_text, pictures, "(empty message)")
                if result and isinstance(result[-1], UserMessage):
                    message = _joined(result[-1], message)
                    result.pop()
            case AssistantMessage(calls=()):
                if not message.text.strip():
                    continue
            case AssistantMessage():
                ids = {call.id: _fresh_id(call.id, taken) for call in message.calls}
                calls = tuple(_legal(call, ids[call.id]) for call in message.calls)
                message = replace(message, calls=calls)
            case ToolMessage():
                message = _legible(message, message.text, pictures, "(no output)")
                if ids[message.call] != message.call:
                    message = replace(message, call=ids[message.call])
            case _:
                assert_never(message)
        result.append(message)
    return result


def with_tool_images_moved(messages: Iterable[ModelMessage]) -> Iterator[ModelMessage]:
    """For an API whose tool results are text: their images follow in a user message."""
    waiting: list[UserMessage] = []
    for message in messages:
        if not isinstance(message, ToolMessage):
            yield from waiting
            waiting = []
        elif message.images:
            waiting.append(UserMessage("Images from a tool result above:", message.images))
            message = replace(message, images=())
        yield message
    yield from waiting


def _legible(message: _Illustrated, text: str, pictures: Pictures, blank: str) -> _Illustrated:
    """The message with a note for each image not sent. Read a user's by its `full_text`."""
    if not message.images and text.strip():
        return message
    images = tuple(image for image in message.images if image in pictures)
    lines = [message.text] if message.text.strip() else []
    lines += [IMAGE_NOTE] * (len(message.images) - len(images))
    return replace(message, text="\n".join(lines) or ("" if images else blank), images=images)


def _joined(first: UserMessage, second: UserMessage) -> UserMessage:
    # Many chat templates insist that roles alternate.
    text = "\n\n".join(filter(None, (first.full_text, second.full_text)))
    return UserMessage(text, first.images + second.images)


def _fresh_id(id_: str, taken: set[str]) -> CallId:
    if id_ in taken or not _LEGAL_ID.fullmatch(id_):
        # Nine letters and digits is the one form that every provider accepts.
        digest = hashlib.sha256(f"{len(taken)} {id_!a}".encode()).hexdigest()
        return _fresh_id(digest[:9], taken)
    taken.add(id_)
    return CallId(id_)


def _legal(call: ToolCall, id_: CallId) -> ToolCall:
    name = _ILLEGAL_IN_NAME.sub("_", call.name)[:64] or "unnamed"
    return ToolCall(id_, name, _json_object(call.arguments))


def _json_object(arguments: str) -> str:
    """The arguments as they are if possible. Otherwise the model still sees what it wrote."""
    try:
        value = json.loads(arguments)
        strict = json.dumps(value, ensure_ascii=False, allow_nan=False)
    except (ValueError, RecursionError):
        value = None
    if not isinstance(value, dict):
        return json.dumps({"invalid_arguments": arguments}, ensure_ascii=False)
    mended = well_formed(strict)  # an escape can spell half of a surrogate pair
    return arguments if mended == strict else mended
