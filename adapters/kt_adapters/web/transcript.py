"""The chat's history. Other platforms keep their own; this one is given a place for it."""

from dataclasses import dataclass
from typing import Literal, Protocol

from kt_adapters.messages import Button, MessageId


@dataclass(frozen=True, slots=True)
class SentFile:
    name: str
    size: int


@dataclass(frozen=True, slots=True)
class Entry:
    """One message, as the page shows it."""

    id: MessageId
    author: Literal["operator", "bot"]
    at: float
    """Seconds since the Unix epoch."""
    text: str
    html: bool = False
    """Whether `text` was written by the `html` dialect. Nothing else is ever shown as markup."""
    buttons: tuple[Button, ...] = ()
    file: SentFile | None = None
    position: int = 0
    """Given by the transcript. Later entries have higher ones."""


class Transcript(Protocol):
    async def add(self, entry: Entry, content: bytes | None = None) -> Entry:
        """Append an entry and its file's content, unless its id is taken. Return what is stored."""

    async def replace(self, entry: Entry) -> None:
        """Change the entry with this id, which keeps its position."""

    async def remove(self, id: MessageId) -> None: ...

    async def get(self, id: MessageId) -> Entry | None: ...

    async def content(self, id: MessageId) -> bytes | None:
        """The bytes of an entry's file."""

    async def latest(self, count: int, before: int | None = None) -> list[Entry]:
        """The last entries, or the last ahead of a position. The oldest comes first."""
