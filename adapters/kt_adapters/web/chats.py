"""The browser's chats: whose they are, and their history, which the gateway stores.

A person's main chat has their id, and the chat `ID@NAME` is with one creature.
"""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from aiohttp import web

from kt_adapters.messages import Button, ChatId, MessageId, Place, ThreadId, UserId

OPERATOR = UserId("operator")
OPERATORS_CHAT = ChatId(OPERATOR)


def chat_with(user: UserId, creature: str) -> ChatId:
    return ChatId(f"{user}@{creature}")


def user_of(chat: ChatId) -> UserId:
    return UserId(chat.partition("@")[0])


def creature_of(chat: ChatId) -> str | None:
    return chat.partition("@")[2] or None


async def _no_objection(text: str) -> None:
    return None


@dataclass(frozen=True, slots=True)
class Visitor:
    """Whoever has made a request, as the host of these routes knows them."""

    chat: ChatId = OPERATORS_CHAT
    objection: Callable[[str], Awaitable[str | None]] = _no_objection
    """Called with each message's text. It returns the reason to refuse the message, or None."""


Admit = Callable[[web.Request], Awaitable[Visitor]]


async def admit_as_operator(request: web.Request) -> Visitor:
    return Visitor()


@dataclass(frozen=True, slots=True)
class SentFile:
    name: str
    size: int
    mime: str = "application/octet-stream"


@dataclass(frozen=True, slots=True)
class ChatMessage:
    """One message, as the page shows it."""

    id: MessageId
    author: Literal["operator", "bot"]
    """`operator` is the person whose chat it is."""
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
    """The transcript sets this. Later entries have higher ones."""
    thread_end: int = 0
    """The transcript sets this to the position of the last entry in this one's thread."""
    chat: ChatId = OPERATORS_CHAT
    attached: tuple[SentFile, ...] = ()
    """The person's files. `file` is the bot's."""
    label: str = ""
    """What the button said, if `text` is a button's command."""
    conversation: str | None = None
    """The transcript sets this. It is None for an entry that no conversation has followed yet."""


@dataclass(frozen=True, slots=True)
class ChatConversation:
    id: str
    title: str
    is_open: bool
    """A chat shows the one that each of its creatures is in."""
    began_elsewhere: bool


@dataclass(frozen=True, slots=True)
class ChatState:
    """All that a page shows beside the messages."""

    conversations: tuple[ChatConversation, ...]
    """The last used first."""
    busy: tuple[ThreadId | None, ...]
    """Where a turn is running or waiting. None is the main chat."""
    tickets: tuple[str, ...]
    """Those of the approvals and questions that are still open."""
    first: MessageId | None
    """The oldest entry of the open conversations."""

    def continues(self, earlier: "ChatState") -> bool:
        """Whether the entries that were shown then are still the right ones."""
        return self._open == earlier._open and earlier.first in (None, self.first)

    @property
    def _open(self) -> set[str]:
        return {each.id for each in self.conversations if each.is_open}


class ChatHistory(Protocol):
    """The store of the browser chat's messages and files, which the gateway provides."""

    async def knows(self, user: UserId) -> bool:
        """Whether there is such a person to write to."""

    async def add(
        self, entry: ChatMessage, content: bytes | None = None, attached: Sequence[bytes] = ()
    ) -> ChatMessage:
        """Append an entry and its files' content, unless its id is taken. Return what is stored."""

    async def replace(self, entry: ChatMessage) -> None:
        """Change the entry with this id, which keeps its position."""

    async def move_to_end(self, entry: ChatMessage) -> ChatMessage:
        """Put an entry that has no files after all others. Return it with its new position."""

    async def remove(self, id: MessageId) -> None: ...

    async def get(self, id: MessageId) -> ChatMessage | None: ...

    async def content(self, id: MessageId, number: int | None = None) -> bytes | None:
        """The bytes of an entry's file, or of one of those attached to it."""

    async def latest(
        self, thread: ThreadId | None, count: int, before: int | None, chat: ChatId
    ) -> list[ChatMessage]:
        """The last entries of a thread or the open conversations, before a position. In order."""

    async def state(self, chat: ChatId) -> ChatState: ...

    async def last_received(self) -> ChatMessage | None:
        """The last entry that is not the bot's, wherever it is."""


async def is_open(transcript: ChatHistory, place: Place) -> bool:
    """Whether that chat has such a place to write in."""
    if place.thread is None:
        return True
    root = await transcript.get(MessageId(place.thread))
    return root is not None and root.has_thread and root.chat == place.chat
