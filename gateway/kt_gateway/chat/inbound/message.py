"""A message with all that is known about it, and what is to be done about it."""

from dataclasses import dataclass, field
from zoneinfo import ZoneInfo

from kt_adapters import Incoming, Threads
from kt_engine.creature.presence import Awareness
from kt_engine.session.inputs import Input, Stop
from kt_engine.session.outputs import Choice, Output
from kt_engine.session.parties import Address, Audience, Principal, PrincipalId, SessionId
from kt_engine.store.database import Statement
from kt_engine.store.inbox import InputKey
from kt_engine.store.sessions import new_session_id
from kt_engine.store.store import Store
from kt_gateway.chat.rooms.presence import Presence
from kt_gateway.config.schema import Route, Settings
from kt_gateway.config.who import AccessSubject
from kt_gateway.core.account import Account
from kt_gateway.db.addresses import Origin, address_of
from kt_gateway.db.conversations import Conversation, Conversations, ConversationState
from kt_gateway.db.hosts import HOST, TERMINAL, TERMINAL_HOST
from kt_gateway.db.people import first_person_id
from kt_gateway.db.side_threads import SideThread


@dataclass(frozen=True, slots=True)
class Invocation:
    name: str
    argument: str


@dataclass(frozen=True, slots=True)
class Hold:
    """How a message that is over its sender's rate is to wait."""

    until: float
    joins_batch: bool = False
    """Whether an earlier message waits for the same turn."""
    notice: str = ""


@dataclass(slots=True)
class Plan:
    """Committed all at once, with the key of the message that it answers."""

    rows: list[Statement] = field(default_factory=list)
    inputs: list[tuple[SessionId, Input]] = field(default_factory=list)
    posts: list[tuple[Address, Output]] = field(default_factory=list)
    stops: list[tuple[SessionId, Stop]] = field(default_factory=list)
    """Each is for a session and for all that works for it."""

    def statements(self, store: Store, side: SessionId | None = None) -> list[Statement]:
        return [
            *self.rows,
            *(store.inbox.stop_family(*stop) for stop in self.stops),
            *(store.inbox.put(*item) for item in self.inputs),
            *(store.outbox.post(*post, side) for post in self.posts),
        ]


@dataclass(frozen=True, slots=True)
class InboundMessage:
    account: Account
    message: Incoming
    subject: AccessSubject
    route: Route
    conversation: Conversation
    key: InputKey
    known: ConversationState
    command: Invocation | None
    side: SideThread | None
    presence: Presence
    room_awareness: Awareness
    """The highest among the route's creatures."""
    room_is_read: bool = False
    """Whether any of them has `read_chat`."""
    in_burst: bool = False
    """Whether it is a further part of a split paste, or of a run of forwards."""
    unfinished: bool = False
    """Whether such a part is likely to follow."""
    hold: Hold | None = None
    prompt: str = ""
    """What a creature's own command stands for. The model gets it in place of the text."""

    @property
    def person(self) -> PrincipalId:
        return self.known.person or first_person_id(self.account.name, self.message.author.id)

    @property
    def sender(self) -> Principal:
        author = self.message.author
        return Principal("person", self.person, author.name, author.id)

    @property
    def is_owner(self) -> bool:
        return self.subject.matches(self.account.policy.owners)

    @property
    def is_approver(self) -> bool:
        return self.subject.matches(self.account.policy.who_approves)

    def is_trusted_with(self, command: str) -> bool:
        """Whether the author may use it on other people's behalf.

        An owner may, and so may whoever the route names for it, though not by `*`.
        """
        named = self.route.commands.get(command, frozenset()) - {"*"}
        return self.is_owner or self.subject.matches(named)

    @property
    def audience(self) -> Audience:
        if self.message.private:
            return Audience("person", self.person)
        account, chat, thread = self.conversation.place_key
        within = f"/{thread}" if self.message.secluded else ""
        return Audience("room", f"{account}:{chat}{within}")

    @property
    def address(self) -> Address:
        return address_of(self.account.name, self.conversation.place)

    @property
    def is_logged(self) -> bool:
        """Whether the room log keeps what is said here, for listeners or in place of a history."""
        message, known = self.message, self.known
        if self.side:
            return False
        if message.private:  # `/erase` finds a person's DMs by their sessions.
            return known.paused and known.session is not None and not self.account.has_history
        may_be_read = self.room_is_read or known.paused or message.place.thread is not None
        listens = self.room_awareness >= Awareness.CONVERSATION
        return listens or (may_be_read and not self.account.has_history)

    @property
    def is_said_aloud(self) -> bool:
        """Whether it is new talk in its place, which a creature that it is not for may be told."""
        in_chain = self.side is not None and self.side.is_chain
        if self.command or in_chain or self.known.seen or not self.message.visible:
            return False
        return not self.subject.matches(self.account.policy.block)

    @property
    def in_thread(self) -> bool:
        """A forum topic does not count, since it is more like a small channel."""
        return bool(self.message.place.thread) and isinstance(self.account.adapter, Threads)

    @property
    def is_voice_note(self) -> bool:
        has_audio = any(file.mime.startswith("audio/") for file in self.message.attachments)
        return has_audio and not self.message.forwarded

    @property
    def origin(self) -> Origin:
        message, side, name = self.message, self.side, self.conversation.creature
        same_thread = message.place.thread == self.conversation.place.thread
        chain = side is not None and side.is_chain
        return Origin(
            self.subject,
            message.id if message.visible else None,
            reply=chain or (same_thread and not message.private),
            label=name if self.route.creature[1:] else "",
            overheard_as=name if self.is_logged and not message.private else "",
            home=side.home if side and not chain else None,
            chain=chain,
            spoken_by=self.person if self.is_voice_note else None,
            reply_handle=message.reply_handle,
        )

    @property
    def ref(self) -> str:
        return self.origin.ref

    @property
    def is_allowed(self) -> bool:
        return self.account.policy.allows(self.subject, paired=self.known.paired)

    @property
    def owns_session(self) -> bool:
        """Whether no one else has a stake in the conversation's session."""
        user = self.message.author.id
        owner = self.side.asker if self.side else self.conversation.member
        return self.message.private or owner == user

    @property
    def opens_threads(self) -> bool:
        """Whether a mention here is answered in a thread of its own."""
        # With `respond: always`, the channel itself is the conversation.
        wanted = self.route.threads and self.route.respond != "always"
        return wanted and not self.message.private and isinstance(self.account.adapter, Threads)

    @property
    def continues_album(self) -> bool:
        return self.message.album is not None and self.message.album == self.known.album

    @property
    def continues(self) -> bool:
        """Whether it was sent in one act with its author's last message."""
        return self.in_burst or self.continues_album

    def zone(self, settings: Settings) -> ZoneInfo | None:
        """The author's own, or else the gateway's. None is the machine's."""
        return ZoneInfo(self.known.timezone) if self.known.timezone else settings.timezone

    def answer(self, text: str, *rows: Statement, choices: tuple[Choice, ...] = ()) -> Plan:
        return Plan(list(rows), posts=[(self.address, Output(text, self.ref, choices=choices))])

    def session(self, store: Store, title: str = "") -> tuple[SessionId, list[Statement]]:
        """The conversation's session, and the rows that begin one if it has none."""
        conversations, conversation = Conversations(store.database), self.conversation
        if session := self.known.session:
            album = self.message.album
            return session, [conversations.bind(conversation, session, album)] if album else []
        session = new_session_id()
        host = TERMINAL_HOST if self.account.name == TERMINAL else HOST
        return session, [
            store.sessions.create(session, conversation.creature, host, self.audience),
            conversations.record_origin(conversation, session, self.person, title),
            conversations.bind(conversation, session, self.message.album),
        ]
