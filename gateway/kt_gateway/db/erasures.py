"""Erasures that are under way, and every table in which a person's private text can be."""

from dataclasses import dataclass

from pydantic import TypeAdapter

from kt_adapters import ChatId, Place, UserId
from kt_engine.session.parties import Address, Audience, PrincipalId, SessionId
from kt_engine.store.database import Statement, placeholders
from kt_engine.store.notes import Notes
from kt_engine.store.outbox import OUTBOX_IDS, OutboxRow
from kt_engine.store.sessions import family
from kt_engine.store.store import Store
from kt_gateway.config.schema import WEB
from kt_gateway.db import transcript
from kt_gateway.db.addresses import Origin, address_of, target_of
from kt_gateway.db.marked_turns import MarkedTurns
from kt_gateway.db.people import People
from kt_gateway.db.replays import ReplayTable
from kt_gateway.db.reviews import erase_feedback
from kt_gateway.db.runs import RunTable
from kt_gateway.db.schedules import ScheduleTable, source_of

PAST_ERASURES = "SELECT body FROM past_erasures"

_ERASED_SESSIONS = "SELECT session FROM erased_sessions WHERE erasure = ?"
# A front end's request for a title quotes its user, and has an audience of its own.
_MARK_TASKS = (
    "INSERT INTO erased_sessions SELECT id, ? FROM sessions"
    " WHERE id IN (SELECT session FROM runs WHERE source = ?) AND audience_id <> ?"
)
_IN_BROWSER = f"""
DELETE FROM browser_messages WHERE id IN (SELECT key FROM sent_parts WHERE account = ?
    AND session IN ({family(_ERASED_SESSIONS, forks=True)} SELECT id FROM family))
"""
# A schedule may be gone while its runs are left. They name its maker as their payer.
_SCHEDULES = """
SELECT ? || id FROM schedules WHERE creator IN ({people})
UNION SELECT source FROM runs WHERE payer IN ({people}) AND source LIKE ? AND {runs}
"""


@dataclass(frozen=True, slots=True)
class PastErasure:
    """What is kept of an erasure for good. It is stored: add fields only with defaults."""

    id: str
    people: tuple[PrincipalId, ...]
    users: tuple[str, ...]

    def to_json(self) -> str:
        return _PAST_ERASURE.dump_json(self).decode()

    @staticmethod
    def from_json(text: str | bytes) -> "PastErasure":
        return _PAST_ERASURE.validate_json(text)


@dataclass(frozen=True, slots=True)
class Erasure:
    """It is stored: add fields only with defaults."""

    id: str
    person: PrincipalId
    former_ids: tuple[PrincipalId, ...]
    """The person's ids from before they linked their accounts, or an account was renamed."""
    users: tuple[str, ...]
    """Each as `account:user`."""
    last_output: int
    """The newest outbox row from before the confirmation."""
    address: Address | None = None
    """Where they are told that it is done, if they asked for it in a chat."""
    ref: str = ""
    unsure: bool = False
    """Whether an account that has left the config has data that may or may not be theirs."""

    @property
    def people(self) -> tuple[PrincipalId, ...]:
        return self.person, *self.former_ids

    @property
    def audiences(self) -> list[Audience]:
        return [Audience("service" if self.is_api_user else "person", id) for id in self.people]

    @property
    def is_api_user(self) -> bool:
        return self.person.startswith("caller:")

    @property
    def past(self) -> PastErasure:
        return PastErasure(self.id, self.people, self.users)

    @property
    def in_browser(self) -> list[UserId]:
        """Their user ids in the browser chat."""
        start = f"{WEB}:"
        return [UserId(user.removeprefix(start)) for user in self.users if user.startswith(start)]


_ERASURE = TypeAdapter(Erasure)
_PAST_ERASURE = TypeAdapter(PastErasure)


class Erasures:
    """Builds the statements for each stage of an erasure, and finds unfinished ones."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._database = store.database

    async def begin(self, erasure: Erasure) -> list[Statement]:
        """This commit stops their work. From then on, their next message begins a new session."""
        id, body = erasure.id, _ERASURE.dump_json(erasure).decode()
        mark = (
            "INSERT INTO erased_sessions SELECT id, ? FROM sessions"
            " WHERE audience_kind = ? AND audience_id = ? AND parent IS NULL"
        )
        marks = [Statement(mark, [id, each.kind, each.id]) for each in erasure.audiences]
        if erasure.is_api_user:
            marks.append(Statement(_MARK_TASKS, [id, erasure.person, erasure.person]))
        unsent = [row for row in await self._store.outbox.undelivered() if _answers(row, erasure)]
        schedules = await self._schedules(erasure, runs="finished_at IS NULL")
        return [
            Statement("INSERT INTO erasures VALUES (?, ?, 0)", [id, body]),
            Statement("INSERT INTO past_erasures VALUES (?, ?)", [id, erasure.past.to_json()]),
            *marks,
            *map(RunTable(self._store).stop_all_of, schedules),
            *map(self._store.inbox.stop_all_of, [*erasure.people, *schedules]),
            Statement(
                f"UPDATE bindings SET session = NULL WHERE session IN ({_ERASED_SESSIONS})", [id]
            ),
            *(row for chat in await self._chats(erasure) for row in _kept_of_chat(*chat)),
            *(self._store.outbox.remove(row.id) for row in unsent),
            *map(transcript.erase, erasure.in_browser),
            *(row for person in erasure.people for row in People(self._store).forget(person)),
            *await self._made_by_tools(erasure),
        ]

    async def clear(self, erasure: Erasure) -> list[Statement]:
        """Commit this when their turns have ended and their sessions are retired. It runs once."""
        id = erasure.id
        return [
            Statement("UPDATE erasures SET cleared = 1 WHERE id = ? AND cleared = 0", [id], True),
            Statement(_IN_BROWSER, [WEB, id]),
            *await self._made_by_tools(erasure),
        ]

    def stragglers(self, erasure: Erasure) -> list[Statement]:
        """Deletes what delivery was still sending when its outbox row was deleted."""
        late = [transcript.erase_sent(user, erasure.last_output) for user in erasure.in_browser]
        unconfirmed = Statement(
            f"DELETE FROM sent_parts WHERE message IS NULL AND outbox_id NOT IN {OUTBOX_IDS}"
        )
        return [*late, unconfirmed]

    def end(self, erasure: Erasure) -> Statement:
        return Statement("DELETE FROM erasures WHERE id = ?", [erasure.id], guard=True)

    async def under_way(self, *, cleared: bool) -> list[Erasure]:
        sql = "SELECT body FROM erasures WHERE cleared = ?"
        rows = await self._database.query(sql, int(cleared))
        return [_ERASURE.validate_json(body) for (body,) in rows]

    async def past(self) -> list[PastErasure]:
        return [PastErasure.from_json(body) for (body,) in await self._database.scan(PAST_ERASURES)]

    async def any_under_way(self) -> bool:
        return bool(await self._database.query("SELECT 1 FROM erasures LIMIT 1"))

    async def sessions(self, erasure: Erasure) -> list[SessionId]:
        return [session for (session,) in await self._database.query(_ERASED_SESSIONS, erasure.id)]

    async def principals(self, erasure: Erasure) -> list[PrincipalId]:
        """Lists the ids under which turns run for them: their own, and their schedules'."""
        return [*erasure.people, *await self._schedules(erasure)]

    async def _schedules(self, erasure: Erasure, runs: str = "TRUE") -> list[PrincipalId]:
        people, start = erasure.people, source_of("")
        sql = _SCHEDULES.format(people=placeholders(people), runs=runs)
        return [
            id for (id,) in await self._database.scan(sql, start, *people, *people, f"{start}%")
        ]

    async def _chats(self, erasure: Erasure) -> set[tuple[str, str]]:
        chats = await self._database.query(
            "SELECT DISTINCT account, chat FROM sessions JOIN session_origins ON session = id"
            f" WHERE audience_kind = 'person' AND audience_id IN ({placeholders(erasure.people)})",
            *erasure.people,
        )
        if erasure.address and isinstance(here := target_of(erasure.address), Place):
            chats.append((erasure.address.outlet, here.chat))
        return set(chats)

    async def _made_by_tools(self, erasure: Erasure) -> list[Statement]:
        """A turn may add to these until it has been stopped, so they are deleted twice."""
        principals = await self.principals(erasure)
        rows = erase_feedback(principals)
        rows.append(ReplayTable(self._store).erase(principals))
        rows.append(MarkedTurns(self._store).erase(principals))
        for audience in erasure.audiences:
            # A schedule names its maker and its chat's audience. A run can make one in their chat.
            named = f'%"id":"{audience.id}"%'
            rows += [
                Notes(self._store).erase(audience),
                self._store.grants.erase(audience),
                Statement(
                    "DELETE FROM runs WHERE session IS NULL"
                    " AND source IN (SELECT ? || id FROM schedules WHERE errand LIKE ?)",
                    [source_of(""), named],
                ),
                Statement("DELETE FROM schedules WHERE room IS NULL AND errand LIKE ?", [named]),
            ]
        return [*rows, *map(ScheduleTable(self._store).delete_all_of, erasure.people)]


def _kept_of_chat(account: str, chat: str) -> list[Statement]:
    """What was posted, pinned or missed there, in any thread."""
    start = address_of(account, Place(ChatId(chat))).target.removesuffix("null]")
    return [
        Statement(
            "UPDATE bindings SET missed_since = NULL, missed_last = NULL"
            " WHERE account = ? AND chat = ?",
            [account, chat],
        ),
        Statement("DELETE FROM posts WHERE account = ? AND chat = ?", [account, chat]),
        Statement(
            "DELETE FROM room_lines WHERE outlet = ? AND substr(target, 1, ?) = ?",
            [account, len(start), start],
        ),
    ]


def _answers(row: OutboxRow, erasure: Erasure) -> bool:
    """Whether it answers a private command of theirs. Any other output goes with its session."""
    if row.session or not (origin := Origin.from_ref(row.output.ref)):
        return False
    standing = origin.standing
    return standing.private and f"{row.address.outlet}:{standing.user}" in erasure.users
