"""The chat's history. Other platforms keep their own; this one is given a place for it."""

from dataclasses import dataclass
from typing import Literal, Protocol

from kt_adapters.messages import Button, MessageId, ThreadId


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
    thread: ThreadId | None = None
    """The side thread that it is in. A thread has the id of the entry that it was opened under."""
    has_thread: bool = False
    position: int = 0
    """Given by the transcript. Later entries have higher ones."""
    thread_end: int = 0
    """Given by the transcript: the position of the last entry under this one."""


class Transcript(Protocol):
    async def add(self, entry: Entry, content: bytes | None = None) -> Entry:
        """Append an entry and its file's content, unless its id is taken. Return what is stored."""

    async def replace(self, entry: Entry) -> None:
        """Change the entry with this id, which keeps its position."""

    async def remove(self, id: MessageId) -> None: ...

    async def get(self, id: MessageId) -> Entry | None: ...

    async def content(self, id: MessageId) -> bytes | None:
        """The bytes of an entry's file."""

    async def latest(self, thread: ThreadId | None, count: int, before: int | None) -> list[Entry]:
        """The last entries of a thread or of the main chat, ahead of a position. Oldest first."""

    async def last_said(self) -> Entry | None:
        """The operator's last entry, wherever it is."""


async def is_open(transcript: Transcript, thread: ThreadId | None) -> bool:
    """Whether there is such a place to write in. None is the main chat."""
    if thread is None:
        return True
    root = await transcript.get(MessageId(thread))
    return root is not None and root.has_thread
