"""Chooses the images that a request carries, and puts a note in place of the others."""

import hashlib
import os
from collections import deque
from collections.abc import Callable, Collection, Container, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from kt_engine.models.messages import AssistantMessage, Context, Image, ModelMessage

HANDLE_PREFIX = "image:"
_TOO_LARGE = "[An image is left out here: the provider refused the request as too large.{}]"
_OLD = "[An earlier image is left out here, to keep the request small.{}]"


@dataclass(frozen=True, slots=True)
class ImageBudget:
    count: int
    size: float
    """In bytes, as the files are."""


def handle(image: Image) -> str:
    """The path by which `read` shows an image of the conversation again."""
    return HANDLE_PREFIX + hashlib.sha256(os.fsencode(image.path)).hexdigest()[:10]


def images_in(messages: Iterable[ModelMessage]) -> list[Image]:
    """Returns the oldest first."""
    return [i for m in messages if not isinstance(m, AssistantMessage) for i in m.images]


def with_recent_images(
    messages: Sequence[ModelMessage], budget: ImageBudget, context: Context
) -> list[ModelMessage]:
    """Keeps the newest images. Whenever they pass the budget, the oldest go until half is free.

    So the request's prefix changes only once in several images, and it depends on nothing but
    the history. Images that came together are all seen once, as far as the bytes allow.
    """
    kept: deque[int] = deque()  # Their sizes.
    dropped = unanswered = 0
    for message in messages:
        if isinstance(message, AssistantMessage):
            unanswered = 0
        elif message.images:
            kept.extend(map(_size, message.images))
            unanswered += len(message.images)
            before = len(kept)
            if len(kept) > budget.count or sum(kept) > budget.size:
                while len(kept) > unanswered and (
                    len(kept) > budget.count / 2 or sum(kept) > budget.size / 2
                ):
                    kept.popleft()
                while len(kept) > 1 and sum(kept) > budget.size:
                    kept.popleft()
            dropped += before - len(kept)
    if not dropped:
        return list(messages)
    return _noted(messages, range(dropped), lambda image: _OLD.format(_advice(image, context)))


def without_oversized(
    messages: Sequence[ModelMessage], refused: Collection[Image], context: Context
) -> Sequence[ModelMessage]:
    """Puts a note in place of each image for which the provider had no room."""
    if not refused:
        return messages
    images = images_in(messages)

    def note(image: Image) -> str:
        if image == images[-1]:  # It was refused even alone, so reading it again would not help.
            return _TOO_LARGE.format(" To see it, ask for a smaller copy.")
        return _TOO_LARGE.format(_advice(image, context))

    return _noted(messages, {n for n, image in enumerate(images) if image in refused}, note)


def _noted(
    messages: Sequence[ModelMessage], numbers: Container[int], note: Callable[[Image], str]
) -> list[ModelMessage]:
    """Replaces the images that have these numbers, counting through all the messages from 0."""
    result, first = [], 0
    for message in messages:
        if not isinstance(message, AssistantMessage) and message.images:
            numbered = list(enumerate(message.images, first))
            first += len(numbered)
            if notes := [note(image) for n, image in numbered if n in numbers]:
                text = "\n".join(filter(None, [message.text, *notes]))
                images = tuple(image for n, image in numbered if n not in numbers)
                message = replace(message, text=text, images=images)
        result.append(message)
    return result


def _advice(image: Image, context: Context) -> str:
    # A creature can have a tool of its own by that name, which would not know the path.
    if any(tool.name == "read" and "or image" in tool.description for tool in context.tools):
        return f' To see it, call read with the path "{handle(image)}".'
    return " To see it, ask the person to send it again, or repeat the call that gave it."


def _size(image: Image) -> int:
    try:
        return Path(image.path).stat().st_size
    except (OSError, ValueError):
        return 0
