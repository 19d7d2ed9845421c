"""Conversations, and the session that each is bound to."""

from dataclasses import dataclass

from kt_adapters import ChatId, MessageId, Place, ThreadId, UserId
from kt_engine.session.parties import Audience, PrincipalId, SessionId
from kt_engine.store.database import Database, Statement
from kt_engine.store.inbox import KEY_IS_USED, InputKey
from kt_engine.store.sessions import BUSY, QUEUED_MESSAGES, family

_MOST_PLACES = 500

_PAUSED = (
    "SELECT paused = 1 FROM pauses WHERE account = ? AND chat = ? AND thread IN (?, '')"
    " ORDER BY thread DESC LIMIT 1"
)
_SET_PAUSED = (
    "INSERT INTO pauses VALUES (?, ?, ?, ?)"
    " ON CONFLICT (account, chat, thread) DO UPDATE SET paused = excluded.paused"
)

# All that admission needs to know, in one trip to the database.
_LOOK_UP = f"""
SELECT
    {KEY_IS_USED},
    (SELECT person FROM platform_users WHERE account = ? AND user_id = ?),
    EXISTS (SELECT 1 FROM pairings WHERE account = ? AND user_id = ? AND expires_at IS NULL),
    ({_PAUSED}) IS TRUE,
    b.creature IS NOT NULL, b.session, b.album, turn_principal, {QUEUED_MESSAGES},
    (SELECT timezone FROM people JOIN platform_users ON person = id
        WHERE account = ? AND user_id = ?),
    COALESCE(b.last_post, 0),
    EXISTS (SELECT 1 FROM posts
        WHERE account = ? AND chat = ? AND thread = ? AND id > COALESCE(b.last_post, 0)),
    b.missed_since, b.missed_last, here.conversations, here.called
FROM (
    SELECT COUNT(*) AS conversations, MAX(called) AS called FROM bindings
    WHERE account = ? AND chat = ? AND thread = ?
) here
LEFT JOIN bindings b
    ON b.account = ? AND b.chat = ? AND b.thread = ? AND b.member = ? AND b.creature = ?
LEFT JOIN sessions ON sessions.id = b.session
"""


@dataclass(frozen=True, slots=True)
class Conversation:
    account: str
    place: Place
    member: UserId | None
    """Set where each person in a room has a session of their own."""
    creature: str

    @property
    def place_key(self) -> tuple[str, str, str]:
        return self.account, self.place.chat, self.place.thread or ""

    @property
    def key(self) -> tuple[str, ...]:
        return *self.place_key, self.member or "", self.creature


@dataclass(frozen=True, slots=True)
class ConversationState:
    """What is stored about a message, its author and its conversation."""

    seen: bool
    person: PrincipalId | None
    paired: bool
    paused: bool
    bound: bool
    session: SessionId | None
    album: str | None
    turn_principal: PrincipalId | None
    queued: int
    timezone: str | None
    last_post: int
    """The id of the last post by a run that the conversation has been told of."""
    has_new_posts: bool
    missed_since: float | None
    missed_last: MessageId | None
    conversations_here: int
    """How many there are in its place, with other creatures or for other people."""
    help_call: str | None
    """A `HelpCall` in that place, as JSON."""

    @property
    def busy(self) -> bool:
        return self.turn_principal is not None or self.queued > 0


@dataclass(frozen=True, slots=True)
class PastSession:
    id: SessionId
    account: str
    title: str
    updated_at: float


@dataclass(frozen=True, slots=True)
class BusySession:
    session: SessionId
    principal: PrincipalId | None
    """None while its next turn has not begun."""
    root: SessionId
    """The conversation's session, which is this one or one above it."""


class Conversations:
    """Stores which session each conversation uses, and where the bot is paused."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def look_up(
        self, conversation: Conversation, user: UserId, key: InputKey
    ) -> ConversationState:
        author = (conversation.account, user)
        [row] = await self._database.query(
            _LOOK_UP,
            *(key.source, key.creature, *author, *author),
            *(*conversation.place_key, *author, *conversation.place_key),
            *(*conversation.place_key, *conversation.key),
        )
        return ConversationState(*row)

    def bind(
        self, conversation: Conversation, session: SessionId | None, album: str | None = None
    ) -> Statement:
        return Statement(
            "INSERT INTO bindings (account, chat, thread, member, creature, session, album)"
            " VALUES (?, ?, ?, ?, ?, (SELECT id FROM sessions WHERE id = ?), ?)"
            " ON CONFLICT (account, chat, thread, member, creature)"
            " DO UPDATE SET session = excluded.session, album = excluded.album",
            [*conversation.key, session, album],
        )

    def caught_up(self, conversation: Conversation, post: int) -> Statement:
        return Statement(
            "UPDATE bindings SET last_post = ?"
            " WHERE account = ? AND chat = ? AND thread = ? AND member = ? AND creature = ?",
            [post, *conversation.key],
        )

    def record_origin(
        self, conversation: Conversation, session: SessionId, person: PrincipalId, title: str
    ) -> Statement:
        return Statement(
            "INSERT INTO session_origins SELECT id, ?, ?, ?, ?, ?, ? FROM sessions WHERE id = ?"
            " ON CONFLICT (session) DO UPDATE SET thread = excluded.thread",
            [*conversation.key[:4], person, title, session],
        )

    def pause(self, conversation: Conversation) -> list[Statement]:
        """A channel's pause also covers the threads that were let off an earlier one."""
        account, chat, thread = conversation.place_key
        forget = "DELETE FROM pauses WHERE account = ? AND chat = ? AND paused = 0"
        paused = Statement(_SET_PAUSED, [account, chat, thread, 1])
        return [paused] if thread else [Statement(forget, [account, chat]), paused]

    def unpause(self, conversation: Conversation) -> Statement:
        return Statement(_SET_PAUSED, [*conversation.place_key, 0])

    async def past(self, conversation: Conversation, audience: Audience) -> list[PastSession]:
        """The latest first: a person's own from anywhere, or a room's from this very place."""
        here = " AND account = ? AND chat = ? AND thread = ? AND member = ?"
        anywhere = audience.kind == "person"
        rows = await self._database.query(
            "SELECT id, account, title, updated_at FROM sessions JOIN session_origins"
            " ON session = id WHERE audience_id = ? AND audience_kind = ? AND creature = ?"
            f"{'' if anywhere else here} ORDER BY updated_at DESC",
            *(audience.id, audience.kind, conversation.creature),
            *(() if anywhere else conversation.key[:4]),
        )
        return [PastSession(*row) for row in rows]

    async def begun_in(self, account: str, place: Place, audience: Audience) -> list[SessionId]:
        """An audience's sessions that began in a place, the latest first."""
        rows = await self._database.query(
            "SELECT id FROM sessions JOIN session_origins ON session = id WHERE audience_id = ?"
            " AND audience_kind = ? AND account = ? AND chat = ? AND thread = ?"
            " ORDER BY updated_at DESC",
            *(audience.id, audience.kind, account, place.chat, place.thread or ""),
        )
        return [id for (id,) in rows]

    async def at_work(self, conversation: Conversation) -> list[BusySession]:
        """All that is at work in the conversation's place and the threads under it, whatever the
        creature, with its sub-agents, jobs and team."""
        bound = "SELECT session FROM bindings WHERE account = ? AND chat = ? AND ? IN (thread, '')"
        rows = await self._database.query(
            f"{family(bound)} SELECT id, turn_principal, root"
            f" FROM family JOIN sessions USING (id) WHERE {BUSY}",
            *conversation.place_key,
        )
        return [BusySession(*row) for row in rows]

    async def latest_thread(
        self, conversation: Conversation, audience: Audience, person: PrincipalId
    ) -> SessionId | None:
        """The session of a channel's thread in which a person's turn is running, or else which
        they began last. Never one for a smaller audience."""
        rows = await self._database.query(
            "SELECT s.id, COALESCE(turn_principal = ?, FALSE) AS running FROM sessions s"
            " JOIN bindings b ON b.session = s.id JOIN session_origins o ON o.session = s.id"
            " WHERE audience_id = ? AND ? IN (turn_principal, o.person) AND b.thread <> ''"
            " AND b.member = ? AND b.creature = ? ORDER BY running DESC, updated_at DESC LIMIT 1",
            *(person, audience.id, person, conversation.member or "", conversation.creature),
        )
        return rows[0][0] if rows else None

    async def audience_of(self, account: str, place: Place) -> Audience | None:
        """Known once a session has begun there."""
        rows = await self._database.query(
            "SELECT audience_kind, audience_id FROM session_origins JOIN sessions ON id = session"
            " WHERE account = ? AND chat = ? AND (thread = ? OR audience_kind = 'person') LIMIT 1",
            *(account, place.chat, place.thread or ""),
        )
        return Audience(*rows[0]) if rows else None

    async def is_paused(self, account: str, place: Place) -> bool:
        rows = await self._database.query(_PAUSED, account, place.chat, place.thread or "")
        return bool(rows and rows[0][0])

    async def is_bound(self, session: SessionId) -> bool:
        return bool(await self._database.query("SELECT 1 FROM bindings WHERE session = ?", session))

    async def last_creature(self, account: str, place: Place) -> str | None:
        rows = await self._database.query(
            "SELECT b.creature FROM bindings b JOIN sessions ON id = session"
            " WHERE account = ? AND chat = ? AND thread = ? AND parent IS NULL"
            " ORDER BY updated_at DESC LIMIT 1",
            *(account, place.chat, place.thread or ""),
        )
        return rows[0][0] if rows else None

    async def places(self, account: str) -> list[Place]:
        rows = await self._database.query(
            "SELECT chat, thread FROM bindings LEFT JOIN sessions ON id = session WHERE account = ?"
            " GROUP BY chat, thread ORDER BY MAX(updated_at) DESC NULLS FIRST LIMIT ?",
            account,
            _MOST_PLACES,
        )
        return [Place(ChatId(chat), ThreadId(thread) if thread else None) for chat, thread in rows]
