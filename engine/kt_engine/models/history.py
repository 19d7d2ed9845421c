"""Makes a stored history and its images acceptable to any API.

A message's new form depends only on it and on those before it. So as a history grows, its
requests keep their prefix, which caches and signatures depend on.
"""

import asyncio
import base64
import hashlib
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar, assert_never

from kt_engine.models.images import images_in
from kt_engine.models.messages import (
    AssistantMessage,
    CallId,
    Image,
    ModelMessage,
    ToolCall,
    ToolMessage,
    UserMessage,
)
from kt_engine.util.text import well_formed

IMAGE_NOTE = "[An image was attached here, but it cannot be shown to you.]"

_LEGAL_ID = re.compile(r"[a-zA-Z0-9_-]{1,40}")
_SHORT_ID = re.compile(r"[a-zA-Z0-9]{9}")
_ILLEGAL_IN_NAME = re.compile(r"[^a-zA-Z0-9_-]")

_Illustrated = TypeVar("_Illustrated", UserMessage, ToolMessage)
Pictures = Mapping[Image, str]
"""The images to send, in base64. Any other becomes a note."""

_MOST_REMEMBERED = 10_000


def adapted(
    messages: Iterable[ModelMessage], pictures: Pictures, *, short_ids: bool = False
) -> list[ModelMessage]:
    """Nothing empty, no two user messages in a row, only images that loaded, and legal calls."""
    result: list[ModelMessage] = []
    taken: set[str] = set()
    form = _SHORT_ID if short_ids else _LEGAL_ID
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
                ids = {call.id: _fresh_id(call.id, taken, form) for call in message.calls}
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


def with_results_answered(messages: Iterable[ModelMessage]) -> Iterator[ModelMessage]:
    """For an API that takes no user message straight after a tool's result."""
    previous = None
    for message in messages:
        if isinstance(message, UserMessage) and isinstance(previous, ToolMessage):
            yield AssistantMessage("I have the results.")
        yield (previous := message)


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


def _fresh_id(id_: str, taken: set[str], form: re.Pattern[str]) -> CallId:
    if id_ in taken or not form.fullmatch(id_):
        # Nine letters and digits is the one form that every provider accepts.
        digest = hashlib.sha256(f"{len(taken)} {id_!a}".encode()).hexdigest()
        return _fresh_id(digest[:9], taken, form)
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


class ImageFilter:
    """What one model can be shown."""

    def __init__(self, *, vision: bool) -> None:
        self._vision = vision
        self._rejected: dict[Image, None] = {}
        self._oversized: dict[Image, None] = {}

    async def load(self, messages: Sequence[ModelMessage]) -> Pictures:
        wanted = _images(messages).difference(self._rejected) if self._vision else None
        return await asyncio.to_thread(_read, wanted) if wanted else {}

    def reject(self, images: Iterable[Image]) -> None:
        _remember(self._rejected, images)

    def oversized(self, messages: Sequence[ModelMessage]) -> set[Image]:
        """Those that made an earlier request too large. One that is shown anew is tried again."""
        if not self._oversized:
            return set()
        for image in images_in(messages[len(_answered(messages)) :]):
            self._oversized.pop(image, None)
        return {image for image in images_in(messages) if image in self._oversized}

    def remember_oversized(self, images: Iterable[Image]) -> None:
        _remember(self._oversized, images)


def _remember(known: dict[Image, None], images: Iterable[Image]) -> None:
    known.update(dict.fromkeys(images))
    while len(known) > _MOST_REMEMBERED:
        del known[next(iter(known))]


def _answered(messages: Sequence[ModelMessage]) -> Sequence[ModelMessage]:
    answers = [i for i, message in enumerate(messages) if isinstance(message, AssistantMessage)]
    return messages[: max(answers, default=0)]


def older_half(messages: Sequence[ModelMessage], pictures: Pictures) -> set[Image]:
    """What to leave out of a request that was too large. It is never empty if `pictures` is not."""
    newest_first = [i for i in dict.fromkeys(reversed(images_in(messages))) if i in pictures]
    return set(newest_first[len(newest_first) // 2 :])


def suspects(messages: Sequence[ModelMessage], pictures: Pictures) -> list[set[Image]]:
    """What to leave out on each try, since an error does not say which image is at fault.

    First nothing, then those not yet answered, then the earlier ones, then all.
    """
    if not pictures:
        return [set()]
    old = _images(_answered(messages)).intersection(pictures)
    new = set(pictures) - old
    return [set(), new, old, new | old] if new and old else [set(), new | old]


def data_url(image: Image, pictures: Pictures) -> str:
    return f"data:{image.mime};base64,{pictures[image]}"


def _images(messages: Sequence[ModelMessage]) -> set[Image]:
    return set(images_in(messages))


def _read(images: Iterable[Image]) -> Pictures:
    pictures = {}
    for image in images:
        try:
            pictures[image] = base64.b64encode(Path(image.path).read_bytes()).decode()
        except OSError:
            continue
    return pictures
