"""Reading a request's images, and remembering those that a provider will not take."""

import asyncio
import base64
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from kt_engine.models.messages import AssistantMessage, Image, ModelMessage

Pictures = Mapping[Image, str]
"""The images to send, in base64. Any other becomes a note."""

_MOST_REMEMBERED = 10_000


class ImageFilter:
    """What one model can be shown."""

    def __init__(self, *, vision: bool) -> None:
        self._vision = vision
        self._rejected: dict[Image, None] = {}

    async def load(self, messages: Sequence[ModelMessage]) -> Pictures:
        wanted = _images(messages).difference(self._rejected) if self._vision else None
        return await asyncio.to_thread(_read, wanted) if wanted else {}

    def reject(self, images: Iterable[Image]) -> None:
        self._rejected.update(dict.fromkeys(images))
        while len(self._rejected) > _MOST_REMEMBERED:
            del self._rejected[next(iter(self._rejected))]


def suspects(messages: Sequence[ModelMessage], pictures: Pictures) -> list[set[Image]]:
    """What to leave out on each try, since an error does not say which image is at fault.

    First nothing, then those not yet answered, then the earlier ones, then all.
    """
    if not pictures:
        return [set()]
    answers = [i for i, message in enumerate(messages) if isinstance(message, AssistantMessage)]
    old = _images(messages[: max(answers, default=0)]).intersection(pictures)
    new = set(pictures) - old
    return [set(), new, old, new | old] if new and old else [set(), new | old]


def data_url(image: Image, pictures: Pictures) -> str:
    return f"data:{image.mime};base64,{pictures[image]}"


def _images(messages: Sequence[ModelMessage]) -> set[Image]:
    return {i for m in messages if not isinstance(m, AssistantMessage) for i in m.images}


def _read(images: Iterable[Image]) -> Pictures:
    pictures = {}
    for image in images:
        try:
            pictures[image] = base64.b64encode(Path(image.path).read_bytes()).decode()
        except OSError:
            continue
    return pictures
