"""What passes between an adapter and the gateway. Only an id's maker may look inside it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, Literal, NewType

ChatId = NewType("ChatId", str)
ThreadId = NewType("ThreadId", str)
MessageId = NewType("MessageId", str)
UserId = NewType("UserId", str)


@dataclass(frozen=True, slots=True)
class Place:
    """Where messages are: a DM or a channel, or a thread or forum topic within one."""

    chat: ChatId
    thread: ThreadId | None = None


@dataclass(frozen=True, slots=True)
class Author:
    id: UserId
    name: str
    is_bot: bool = False
    roles: frozenset[str] = frozenset()
    username: str = field(default="", compare=False)
    """Set where a mention is written with this, and not with the id."""
    server: str | None = field(default=None, compare=False)
    """Set where it is people, and not chats, that belong to a server."""


@dataclass(frozen=True, slots=True)
class Attachment:
    """A file that has not been downloaded yet."""

    name: str
    mime: str
    size: int | None
    handle: str
    """All that `Downloads.download` needs, also after a restart. It is stored: no secrets."""


@dataclass(frozen=True, slots=True)
class Quote:
    """The message that was replied to, or that a thread was opened under."""

    author: str
    text: str
    attachments: tuple[Attachment, ...] = ()


@dataclass(frozen=True, slots=True)
class Cursor:
    """How far an adapter has read, under a name of its choosing."""

    name: str
    value: str


@dataclass(frozen=True, slots=True)
class Incoming:
    """A new message. Never the bot's own, an edit or a link preview.

    A slash command arrives as its text, `/name arguments`, and a press of a button as the
    button's `command`, so both are admitted like anything typed.
    """

    id: MessageId
    """Unique within the chat, and the same each time that the platform delivers it."""
    bot: UserId
    """Who received it. A new token may mean a new bot, whose ids start again."""
    place: Place
    author: Author
    text: str
    """Without the mention of the bot that addressed it."""
    private: bool
    """Whether only the author and the bot can see this place."""
    addressed: bool = False
    """Whether it mentions the bot, replies to it, or is a slash command or a press."""
    visible: bool = True
    """False for a slash command or a press, whose `id` names no message to reply or react to."""
    first_post: bool = False
    """Whether it opens a forum post, a topic or a thread."""
    secluded: bool = False
    """Whether it is in a thread that fewer people can see than can see the chat."""
    sent_at: float | None = field(default=None, compare=False)
    """When it was written, so that a backlog is not taken for a flood."""
    server: str | None = None
    attachments: tuple[Attachment, ...] = ()
    album: str | None = None
    """An id that is shared by messages that were sent together."""
    reply_to: MessageId | None = None
    """The message that it is a reply to, where the platform has replies apart from threads."""
    quote: Quote | None = None
    thread_root: Quote | None = None
    """The message that the thread is under. The model sees it when a session begins there."""
    cursor: Cursor | None = None
    """It is committed with the message, or by itself if the message is ignored."""
    forwarded: bool = False
    """Whether it passes on another message. Forwards that come together get one answer."""
    unreadable: bool = False
    """Whether it stands in for a message that could not be translated. See `stand_in`."""
    mentioned: bool = field(default=False, compare=False)
    """Whether its own words mention the bot, which a mere reply does not."""
    for_others: bool = field(default=False, compare=False)
    """Whether it calls on someone else, or replies to another person. See `util.calls_on`."""
    room_name: str = field(default="", compare=False)
    """The name of the channel or group."""
    reply_handle: str = ""
    """What the adapter needs to answer it, beyond the place. It is stored: no secrets."""


@dataclass(frozen=True, slots=True)
class PastMessage:
    """A message from a place's history. It may be the bot's own."""

    id: MessageId
    author: Author
    text: str
    sent_at: float
    attachments: tuple[Attachment, ...] = ()
    ours: bool = False
    is_root: bool = False
    """Whether it is the message that the thread being read is under."""
    thread: ThreadId | None = None
    """The thread under it, whose messages are not among its channel's."""


@dataclass(frozen=True, slots=True)
class PageRequest:
    """Asks for the latest messages in a place. A page may hold more than was asked for."""

    place: Place
    limit: int
    since: float = 0
    last: MessageId | None = None
    """No message after this one may be given."""
    cursor: str | None = None
    """From the previous page, if this is not the first."""


@dataclass(frozen=True, slots=True)
class Page:
    messages: tuple[PastMessage, ...]
    """In any order."""
    cursor: str | None = None
    """None on the last page."""
    oldest_first: bool = False
    """Whether later pages may hold newer messages, so that all must be read to find the latest."""


@dataclass(frozen=True, slots=True)
class Link:
    """What a name or a URL stands for."""

    place: Place
    message: MessageId | None = None


@dataclass(frozen=True, slots=True)
class PlaceInfo:
    place: Place
    """As the platform has it, which for a thread may be in another chat than was asked about."""
    name: str = ""
    is_dm: bool = False
    """Whether it is a DM, of two people or of several."""
    secluded: bool = False
    server: str | None = None


@dataclass(frozen=True, slots=True)
class Rights:
    """What one person may do in a place."""

    read: bool = False
    write: bool = False


@dataclass(frozen=True, slots=True)
class RoomEvent:
    """Something that happened in a room, other than a message.

    The gateway itself makes one of each `Reaction` that is added there.
    """

    kind: Literal["join", "topic", "pin", "reaction", "notice"]
    place: Place
    """For a reaction, the chat alone will do if the platform does not name the thread."""
    author: Author | None
    """Who joined, or who did it."""
    detail: str = ""
    """The new topic, the pinned text, the emoji, or what any other notice says."""
    message: MessageId | None = None
    """What was reacted to. The gateway keeps only reactions to its own messages."""


@dataclass(frozen=True, slots=True)
class Reaction:
    """An emoji that someone other than the bot put on a message, or took off it."""

    place: Place
    """The chat alone will do if the platform does not name the thread."""
    message: MessageId
    author: Author | None
    """None if everyone's were taken off. When one is taken off, the id alone will do."""
    emoji: str | None
    """In Unicode, or else a name for it. None if every kind was taken off."""
    added: bool
    private: bool
    secluded: bool = False
    server: str | None = None
    """These three are as in `Incoming`."""


@dataclass(frozen=True, slots=True)
class Room:
    """A chat as it is now, so far as everyone in it can see. Lists may be cut short."""

    name: str = ""
    topic: str = ""
    member_count: int | None = None
    members: tuple[str, ...] = ()
    threads: tuple[str, ...] = ()
    """The titles of the open threads."""


Style = Literal["bold", "italic", "strike", "code", "pre", "link", "quote"]


@dataclass(frozen=True, slots=True)
class Span:
    """Formatting that is kept beside the text. `start` and `length` are in UTF-16 units."""

    style: Style
    start: int
    length: int
    detail: str = ""
    """A link's URL, or a code block's language."""


@dataclass(frozen=True, slots=True)
class Chunk:
    """One message's worth of a reply, in a platform's own form."""

    text: str
    plain: str
    """The text with no generated markup, to send if `text` is refused. It fits the limit too."""
    spans: tuple[Span, ...] = ()


@dataclass(frozen=True, slots=True)
class Pings:
    """The groups that a message may notify. Single people always may be."""

    roles: frozenset[str] = frozenset()
    everyone: bool = False


@dataclass(frozen=True, slots=True)
class Button:
    label: str
    command: str
    """The text that a press sends, as if the person had typed it. At most 64 bytes."""


@dataclass(frozen=True, slots=True)
class Outgoing:
    key: str
    """24 letters and digits that identify this message, and stay the same on every try."""
    place: Place
    chunk: Chunk
    plain: bool = False
    """Whether to send `chunk.plain`, with the platform's formatting turned off."""
    streaming: bool = False
    """Whether the text is still being written. If so an edit follows, and the last has it off."""
    reply_to: MessageId | None = None
    """A message to reply to. If that is gone, send all the same."""
    asker: UserId | None = None
    pings: Pings = field(default_factory=Pings)
    buttons: tuple[Button, ...] = ()
    reply_handle: str = ""
    """That of the message that this answers, if it answers one."""
    files: tuple["Upload", ...] = ()
    """Given only with `Limits.whole_turns`. Together they are within `Limits.upload`."""


@dataclass(frozen=True, slots=True)
class Upload:
    key: str
    place: Place
    path: Path
    name: str
    mime: str
    caption: str = ""
    """Plain text."""
    reply_handle: str = ""


@dataclass(frozen=True, slots=True)
class VoiceNote:
    """A reply read aloud. Its text has been posted already."""

    name: ClassVar[str] = "voice.ogg"
    mime: ClassVar[str] = "audio/ogg"

    key: str
    place: Place
    audio: bytes = field(repr=False)
    """Opus, in an Ogg container."""
    seconds: float


@dataclass(frozen=True, slots=True)
class Attempt:
    """A send that began, but may or may not have arrived."""

    key: str
    place: Place
    text: str
    streaming: bool
    at: float
    """When it began, in seconds since the Unix epoch."""
    known: frozenset[MessageId]
    """Our latest messages there, each of which belongs to some other send."""
