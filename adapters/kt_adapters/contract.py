"""The adapter contract. `Adapter` is required; each further protocol is an optional ability.

An adapter translates and nothing more. It makes one try at each call and raises one of
`kt_adapters.errors`. Retrying, reconnecting, pacing and every fallback are the gateway's.
"""

from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal, Protocol, runtime_checkable

from aiohttp import web

from kt_adapters.markup import plain_text
from kt_adapters.messages import (
    Attachment,
    Attempt,
    Author,
    ChatId,
    Chunk,
    Cursor,
    Incoming,
    Link,
    MessageId,
    Outgoing,
    Page,
    PageRequest,
    Pings,
    Place,
    PlaceInfo,
    Reaction,
    Rights,
    Room,
    RoomEvent,
    Upload,
    UserId,
    VoiceNote,
)

Dialect = Callable[[str, int, Pings], list[Chunk]]
"""Renders Markdown as chunks within a limit of UTF-16 units. Blank text gives no chunk."""


@dataclass(frozen=True, slots=True)
class Rate:
    calls: int
    seconds: float


@dataclass(frozen=True, slots=True)
class Limits:
    """What a platform allows, which the gateway keeps to when it sends."""

    text: int
    """UTF-16 units in one message."""
    dialect: Dialect = plain_text
    per_dm: Rate | None = None
    per_room: Rate | None = None
    overall: Rate | None = None
    rates_per_thread: bool = False
    """Whether each thread has a rate of its own, rather than sharing its chat's."""
    connects: Rate | None = None
    """How often `listen` may be called, counted across restarts."""
    reads: Rate | None = None
    """How often `ReadsHistory` and `KnowsPlaces` may be called, all together."""
    preview_after: float = 1.0
    """A reply that is complete within this many seconds is sent once, with no preview."""
    preview_every: float = 1.0
    typing_every: float = 4.0
    dm_threads: bool = False
    """Whether `Threads` works in a DM."""
    thread_link: str | None = None
    """Text that leads to a thread, with {chat} and {thread}, or its {digits} alone."""
    replies: bool = True
    """Whether a message can be a reply to another, outside a thread."""
    ping: str | None = None
    """A pattern for text that notifies someone, which it does only in a new message."""
    role_ping: str | None = None
    """The text that mentions a role, with {} for its id."""
    mention: str | None = None
    """A pattern for a mention in a reply. Its one group is the user's or role's id, or username."""
    download: int = 20 * 2**20
    upload: int = 10 * 2**20
    command_mark: Literal["/", "!"] = "/"
    """What people are told to begin a command with. `!` is for where a slash does not reach us."""
    answers_strangers: bool = True
    """If not, a stranger's wish to be let in is only listed, and no one is written to."""
    whole_turns: bool = False
    """Whether all that a turn says goes in one message at its end, with `Outgoing.files`."""


class Sink(Protocol):
    """The gateway, as an adapter sees it."""

    def alive(self) -> None:
        """Say that the link works: once connected, then at each completed poll or heartbeat."""

    async def receive(self, message: Incoming) -> None:
        """Return once the message is stored or deliberately ignored. Acknowledge only then.

        Repeats are harmless. Calls may overlap; those for one chat count in the order in which
        they began. If it raises, nothing was stored: let the error end `listen`.
        A failure to translate must not end it: pass on what `stand_in` gives instead.
        """

    async def reacted(self, reaction: Reaction) -> None:
        """Optional: call it where the platform tells of reactions, on anyone's message.

        Treat it as `receive`, but keep a chat's calls in order, and backfill none.
        """

    async def perceive(self, event: RoomEvent) -> None:
        """Call this only if `Setup.perceives`. Events are not backfilled or acknowledged."""

    async def cursors(self) -> Mapping[str, str]:
        """This account's stored cursors, by name."""

    async def advance(self, *cursors: Cursor) -> None:
        """Store cursors that come with no message, all in one commit.

        They can hold any state that must outlive the process. It goes into backups, so encrypt
        what is secret. This raises once another node has taken the account over.
        """

    async def invited(self, by: Author, chat: ChatId, *, private: bool) -> bool:
        """Whether to accept an invitation, on a platform where the bot has the choice."""

    async def places(self) -> Sequence[Place]:
        """Where this account has a session, the most recently used first."""

    async def moved(self, old: ChatId, new: ChatId) -> None:
        """A chat has a new id."""

    async def removed(self, chat: ChatId, reason: str) -> None:
        """The bot was blocked in a chat, or removed from it."""


class Adapter(Protocol):
    """One bot's connection to a chat platform."""

    limits: Limits

    async def listen(self, sink: Sink) -> None:
        """Connect, catch up on what was missed, and pass on messages until cancelled.

        Raise `Unreachable` to be called again after a pause, or `NeedsOperator` to stay stopped.
        """

    async def send(self, message: Outgoing) -> MessageId:
        """Post one message. This may be called while `listen` is not running."""

    async def close(self) -> None:
        """Release connections."""


@runtime_checkable
class Edits(Protocol):
    """If an adapter can edit, the gateway shows replies while they are being written."""

    async def edit(self, sent: MessageId, message: Outgoing) -> None:
        """Replace a message's content. An edit that changes nothing succeeds."""

    async def delete(self, place: Place, sent: MessageId) -> None:
        """Deleting what is already gone succeeds."""


@runtime_checkable
class FindsSends(Protocol):
    async def find(self, attempt: Attempt) -> MessageId | None:
        """The message that the attempt posted, or None if it is safe to send again.

        Raise `Uncertain` if the platform cannot tell.
        """


@runtime_checkable
class Typing(Protocol):
    async def typing(self, place: Place, active: bool) -> None:
        """Show the indicator for at least `typing_every` seconds, or end it if that is possible."""


@runtime_checkable
class Threads(Protocol):
    async def open_thread(self, chat: ChatId, under: MessageId, title: str) -> Place:
        """The thread under a top-level message, made if need be. Safe to repeat."""


@runtime_checkable
class Surveys(Protocol):
    async def survey(self, chat: ChatId) -> Room: ...


@runtime_checkable
class ReadsHistory(Protocol):
    """Without this, the gateway keeps a log of what it has seen, and reads from that."""

    async def history(self, request: PageRequest) -> Page:
        """One page, without joins and other notices. Raise `Refused` if the past is hidden."""


@runtime_checkable
class KnowsPlaces(Protocol):
    """The facts by which the gateway decides who may read or post in another place.

    Names and ids here may have been written by a model. Where the platform cannot tell, raise.
    """

    async def locate(self, name: str, here: ChatId, known: Sequence[ChatId]) -> Sequence[Link]:
        """All that a channel's name, mention or id, or a link, may stand for when said `here`.

        `known` has the chats that the bot has spoken in, for a platform that cannot list any.
        """

    async def describe(self, place: Place) -> PlaceInfo: ...

    async def is_public(self, place: Place, to: ChatId) -> bool:
        """Whether a place is public, and is so to everyone who can read the chat `to`.

        It is not to a guest, or to someone in another server or workspace.
        """

    async def rights(self, user: UserId, place: Place) -> Rights: ...


@runtime_checkable
class Reactions(Protocol):
    async def react(self, place: Place, message: MessageId, emoji: str) -> None: ...


@runtime_checkable
class Downloads(Protocol):
    def download(self, attachment: Attachment) -> AsyncGenerator[bytes, None]:
        """Yield the file in pieces. The caller counts them, and stops at its limit."""


@runtime_checkable
class Uploads(Protocol):
    async def upload(self, file: Upload) -> MessageId: ...


@runtime_checkable
class SendsVoice(Protocol):
    """Without this, a voice note is answered in text alone."""

    async def send_voice(self, note: VoiceNote) -> MessageId:
        """Post it in the platform's own form. Only `RateLimited` brings a second try."""


@runtime_checkable
class OpensDms(Protocol):
    async def dm(self, user: UserId) -> Place:
        """Where to write to one person. Without this, their id is taken for the chat's."""


@runtime_checkable
class TakesRequests(Protocol):
    async def handle(self, request: web.Request) -> web.StreamResponse:
        """Answer `POST /platforms/<account>`. It is open to all, so verify who sent it."""


@dataclass(frozen=True, slots=True)
class Finding:
    """One result of a check. It is shown to the operator, so it must hold no secret."""

    level: Literal["ok", "warning", "fault"]
    cause: str
    fix: str = ""
    key: str | None = None
    """The setting whose value is wrong, if another value is the fix."""


@dataclass(frozen=True, slots=True)
class Credential:
    key: str
    variable: str
    """Its name in the environment."""
    where: str
    """How to get one."""
    secret: bool = True
    """If not, as for a server's address, `init` asks in clear and writes it in the config."""
    unless: str | None = None
    """A key that stands for this one. If `--set` gives that, `init` does not ask for this."""


@dataclass(frozen=True, slots=True)
class Guide:
    """What someone who sets up their first bot needs to be told."""

    credentials: tuple[Credential, ...]
    own_id: str
    """How to find one's user id."""


@runtime_checkable
class ChecksItself(Protocol):
    guide: ClassVar[Guide]

    def check(self) -> AsyncIterator[Finding]:
        """Ask the platform how the bot is set up. Raise only if that cannot be found out.

        Another process may be listening: change nothing, and take no update or socket from it.
        """
