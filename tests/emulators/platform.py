"""What every chat platform's emulator offers, so that one suite can drive them all.

Ids are the strings that an adapter reports, and places are its `Place`s.
"""

import asyncio
import time
from abc import ABC, abstractmethod
from dataclasses import dataclass, field

from kt_adapters import Place
from tests.emulators.server import Server


@dataclass
class File:
    name: str
    mime: str
    data: bytes


@dataclass
class Posted:
    """One of the bot's messages, as it stands now."""

    id: str
    place: Place
    text: str
    """As the platform holds it: with markup on Discord and Slack, without on Telegram."""
    versions: list[str] = field(default_factory=list)
    """Every text that it has had, the current one last."""
    reply_to: str | None = None
    buttons: dict[str, str] = field(default_factory=dict)
    """Label to value."""
    files: list[File] = field(default_factory=list)
    pinged: set[str] = field(default_factory=set)
    """Whom any version notified: "everyone", "role:ID" or a user's id."""
    voice_seconds: float | None = None
    """Set if it is in the platform's own form for a voice note."""
    streaming: bool = False
    deleted: bool = False


@dataclass
class Call:
    kind: str
    """One of "send", "edit", "delete", "upload", "typing", "react", or the platform's name."""
    place: Place | None
    at: float


@dataclass
class Hold:
    """Keeps a call from being answered, after it has taken effect."""

    reached: asyncio.Event = field(default_factory=asyncio.Event)
    release: asyncio.Event = field(default_factory=asyncio.Event)


class Platform(Server, ABC):
    """Starting a native stream counts as a "send"; adding to or ending one as an "edit"."""

    type: str
    """The adapter's name."""
    users: tuple[str, str, str]
    """Three people's ids."""
    room: Place
    """A group or channel that they and the bot are in."""

    def __init__(self):
        super().__init__()
        self.now = time.time
        self.posted: list[Posted] = []
        self.calls: list[Call] = []
        self.reactions: list[tuple[str, str]] = []
        """The bot's, as (message id, emoji)."""
        self.faults: dict[str, list] = {}
        self.weather = lambda kind, place: None
        """Gives the fault for a call that is due no injected one."""

    def seen(self, place):
        """The bot's messages that a person in this place can see."""
        return [post for post in self.posted if post.place == place and not post.deleted]

    def texts(self, place):
        return [post.text for post in self.seen(place)]

    def inject(self, kind, *faults):
        """Make the next calls of a kind go wrong, one fault each.

        None: nothing. A number: a 429 with that wait. "refuse": a permanent error. "markup": the
        formatting is refused. "cut": it takes effect, then the connection drops. A `Hold`.
        """
        self.faults.setdefault(kind, []).extend(faults)

    def next_fault(self, kind, place):
        """For handlers: record a call, and take the fault that it is due."""
        self.calls.append(Call(kind, place, self.now()))
        due = self.faults.get(kind)
        return due.pop(0) if due else self.weather(kind, place)

    @abstractmethod
    def config(self):
        """The adapter's settings that point it here."""

    @property
    @abstractmethod
    def connected(self):
        """Whether a bot is listening now."""

    @abstractmethod
    def dm(self, user):
        """The place of a person's DM with the bot."""

    @abstractmethod
    def new_thread(self):
        """A fresh thread or topic in `room`."""

    @abstractmethod
    def new_room(self, name, members=None):
        """Another channel or group that the bot is in. It is public, unless it has `members`."""

    @abstractmethod
    def mention(self, user):
        """The text that mentions a person."""

    @abstractmethod
    def link(self, place, message_id):
        """What "Copy link" gives for a message."""

    @abstractmethod
    def mute(self, user, place):
        """Let a person read a room, and not post there."""

    @abstractmethod
    async def say(self, user, place, text, *, mention=False, reply_to=None, files=(), bot=False):
        """A person (or another bot) writes, whether or not ours is listening. Returns the id."""

    @abstractmethod
    async def edit(self, message_id, text):
        """A person changes what they wrote."""

    @abstractmethod
    async def command(self, user, place, name, arguments=""):
        """A person uses a command in the platform's own way."""

    @abstractmethod
    async def press(self, user, post, label):
        """A person presses a button."""

    @abstractmethod
    async def join(self, user):
        """A person joins `room`. This and the next four reach only a bot that asked for them."""

    @abstractmethod
    async def set_topic(self, user, topic):
        """A person changes the topic of `room`, or on Telegram its title."""

    @abstractmethod
    async def pin(self, user, message_id):
        """A person pins a message."""

    @abstractmethod
    async def react(self, user, message_id, emoji):
        """A person adds a reaction, given in Unicode."""

    @abstractmethod
    async def unreact(self, user, message_id, emoji):
        """A person takes a reaction off again."""

    @abstractmethod
    async def redeliver(self, message_id):
        """The platform delivers a message once more."""

    @abstractmethod
    async def drop_link(self):
        """Cut the connection that the bot listens on, and let it connect again."""

    @abstractmethod
    async def block(self, user):
        """A person blocks the bot, so that sends to their DM fail."""
