"""The sessions themselves. Methods that return statements are for a caller's own transaction."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass

from kt_engine.errors import SessionNotFoundError
from kt_engine.session.events import Forked
from kt_engine.session.parties import Audience, PrincipalId, SessionId
from kt_engine.store.codec import EVENTS
from kt_engine.store.database import Database, Row, Statement, Value, placeholders
from kt_engine.store.wakeups import Wakeups
from kt_engine.util.clock import Clock

SUMMARISER = "/~"
"""Ends the name of the child that summarises a creature's sessions."""

RETIRED = "(retired)"
"""The host and the creature of a session that is being deleted."""
IN_REACH = f"host <> '{RETIRED}'"

AT_WORK = (
    "(turn_principal IS NOT NULL OR held = 0 AND"
    " EXISTS (SELECT 1 FROM inbox WHERE session = sessions.id AND kind = 'message'))"
)
BUSY = f"creature NOT LIKE '%{SUMMARISER}' AND {AT_WORK}"
"""A summariser keeps no session busy, though a stop reaches it."""
HAS_INPUT = "EXISTS (SELECT 1 FROM inbox WHERE session = sessions.id)"
HAS_OUTPUT = "EXISTS (SELECT 1 FROM outbox WHERE session = sessions.id AND state = 'pending')"
QUEUED_MESSAGES = "(SELECT COUNT(*) FROM inbox WHERE session = sessions.id AND kind = 'message')"
"""A host's own queries may join `sessions`, and use these for the other tables."""

# A running turn looks at its inbox by itself, and one that has just been suspended has seen it.
_UNHEARD = """
SELECT DISTINCT s.id FROM inbox JOIN sessions s ON s.id = session
WHERE host = ? AND accepted_at < ? AND (
    turn_principal IS NULL AND held = 0 OR wake_at IS NOT NULL AND accepted_at > updated_at - ?
)
"""

COLUMNS = (
    "id, creature, host, audience_kind, audience_id, model, epoch, head, turn_principal,"
    " updated_at, CASE WHEN fork_position IS NOT NULL THEN parent END, parent, held = 1"
)


@dataclass(frozen=True, slots=True)
class Session:
    id: SessionId
    creature: str
    host: str
    audience: Audience
    model: str | None
    epoch: int
    head: int
    turn_principal: PrincipalId | None
    """Whose turn is running or suspended, if anyone's."""
    updated_at: float
    forked_from: SessionId | None
    parent: SessionId | None = None
    held: bool = False
    """If so it begins no turn, and its inputs wait."""

    @classmethod
    def from_row(cls, row: Row) -> "Session":
        return cls(row[0], row[1], row[2], Audience(row[3], row[4]), *row[5:])

    @property
    def log_state(self) -> "LogState":
        return LogState(self.epoch, self.head, self.updated_at)


@dataclass(frozen=True, slots=True)
class LogState:
    """Differs after any claim or append, even if the session was deleted and made anew."""

    epoch: int
    head: int
    updated_at: float


def new_session_id() -> SessionId:
    return SessionId(secrets.token_hex(8))


def family(roots: str = "?", *, forks: bool = False) -> str:
    """SQL that defines `family (id, root)`: some sessions, and their children at any depth."""
    only_workers = "" if forks else " WHERE child.fork_position IS NULL"
    return (
        f"WITH RECURSIVE family (id, root) AS (SELECT id, id FROM sessions WHERE id IN ({roots})"
        " UNION ALL SELECT child.id, root FROM family"
        f" JOIN sessions child ON child.parent = family.id{only_workers})"
    )


class Sessions:
    """Creates, finds and changes the rows of the `sessions` table."""

    def __init__(self, database: Database, clock: Clock, wakeups: Wakeups) -> None:
        self._database = database
        self._clock = clock
        self._wakeups = wakeups

    def create(
        self,
        session: SessionId,
        creature: str,
        host: str,
        audience: Audience,
        parent: SessionId | None = None,
    ) -> Statement:
        """One that exists is left as it is.

        While one with that id is being deleted the commit fails, or its input would be lost.
        """
        now = self._clock.now()
        return Statement(
            "INSERT INTO sessions (id, creature, host, audience_kind, audience_id, parent,"
            " created_at, updated_at) VALUES (?, ?, ?, ?, ?, ?, ?, ?)"
            f" ON CONFLICT (id) DO UPDATE SET host = NULL WHERE sessions.host = '{RETIRED}'",
            [session, creature, host, audience.kind, audience.id, parent, now, now],
        )

    def fork(self, session: SessionId, parent: SessionId) -> list[Statement]:
        """Begin a session from the parent's log as it stands, copying none of it.

        It keeps to the model of the parent's last request.
        """
        now = self._clock.now()
        return [
            Statement(
                "INSERT INTO sessions (id, creature, host, audience_kind, audience_id, model,"
                " parent, fork_position, head, floor_position, created_at, updated_at)"
                " SELECT ?, creature, host, audience_kind, audience_id, model,"
                " id, head, head + 1, floor_position, ?, ? FROM sessions WHERE id = ?",
                [session, now, now, parent],
                guard=True,
            ),
            Statement(
                "INSERT INTO events (session, position, kind, version, body, at)"
                " SELECT id, head, ?, ?, ?, created_at FROM sessions WHERE id = ?",
                [*EVENTS.encode(Forked()), session],
            ),
        ]

    def choose_model(self, session: SessionId, model: str | None) -> Statement:
        return Statement("UPDATE sessions SET model = ? WHERE id = ?", [model, session])

    def hold(self, session: SessionId, held: bool) -> Statement:
        return Statement(
            "UPDATE sessions SET held = ? WHERE id = ?",
            [int(held), session],
            on_commit=lambda _: self._wakeups.session(session),
        )

    def merge_audience(self, old: Audience, new: Audience) -> Statement:
        """Joins two audiences that have turned out to be the same people."""
        sql = "UPDATE sessions SET audience_id = ? WHERE audience_kind = ? AND audience_id = ?"
        return Statement(sql, [new.id, old.kind, old.id])

    def delete(self, session: SessionId, unless: Statement | None = None) -> Statement:
        """Its log, inputs, outputs and descendants go with it. It returns its audience."""
        unless = unless or Statement("FALSE")
        sql = f"DELETE FROM sessions WHERE id = ? AND NOT {unless.sql}"
        return Statement(f"{sql} RETURNING audience_kind, audience_id", [session, *unless.values])

    def lock_family(self, session: SessionId) -> Statement:
        """It waits for an input that is being accepted, which a check for use would miss."""
        ids = f"{family(forks=True)} SELECT id FROM family"
        return Statement(f"SELECT 1 FROM sessions WHERE id IN ({ids}) FOR UPDATE", [session])

    def share_model(self, source: SessionId, session: SessionId) -> Statement:
        sql = "UPDATE sessions SET model = (SELECT model FROM sessions WHERE id = ?) WHERE id = ?"
        return Statement(sql, [source, session])

    def set_childs_creature(self, session: SessionId, creature: str) -> Statement:
        sql = "UPDATE sessions SET creature = ? WHERE id = ? AND parent IS NOT NULL"
        return Statement(sql, [creature, session])

    async def get(self, session: SessionId) -> Session:
        if not (found := await self._select("id = ?", session)):
            raise SessionNotFoundError(f"there is no session {session}")
        return found[0]

    async def get_many(self, ids: Sequence[SessionId]) -> list[Session]:
        """Leaves out the sessions that have been deleted."""
        return await self._select(f"id IN ({placeholders(ids)})", *ids)

    async def mid_turn(self, host: str) -> set[SessionId]:
        sql = "SELECT id FROM sessions WHERE host = ? AND turn_principal IS NOT NULL"
        return {id for (id,) in await self._database.scan(sql, host)}

    async def any_of(self, audience: Audience) -> bool:
        return bool(await self._select("audience_id = ? LIMIT 1", audience.id))

    async def sole(self, creature: str, host: str, audience: Audience) -> SessionId:
        """The session of an audience that has just one with a creature, begun if need be."""
        if found := await self._select(
            "audience_id = ? AND audience_kind = ? AND creature = ? AND parent IS NULL"
            " ORDER BY updated_at DESC LIMIT 1",
            *(audience.id, audience.kind, creature),
        ):
            return found[0].id
        await self._database.commit(self.create(new := new_session_id(), creature, host, audience))
        return new

    async def busy_children(self, parent: SessionId) -> list[Session]:
        """Sub-agents, jobs and team members, but neither forks nor summarisers."""
        return await self._select(f"parent = ? AND fork_position IS NULL AND {BUSY}", parent)

    async def busy_family(self, session: SessionId) -> list[Session]:
        """Returns the session if it is busy, and its busy children at any depth."""
        return await self._family(session, BUSY)

    async def summarisers(self, session: SessionId) -> list[Session]:
        """Returns the summarisers at work for a session or for any of its children."""
        return await self._family(session, f"creature LIKE '%{SUMMARISER}' AND {AT_WORK}")

    async def family_at_work(self, session: SessionId) -> list[Session]:
        """Returns the busy family and its summarisers, which is all that a stop reaches."""
        return await self._family(session, AT_WORK)

    async def unsettled(self, session: SessionId | None) -> list[Session]:
        """Those with a turn or any input, among a session and all its descendants.

        It is read behind the writes, so the signals of all that it reflects have been sent.
        """
        sql = (
            f"{family(forks=True)} SELECT {COLUMNS} FROM family JOIN sessions USING (id)"
            f" WHERE turn_principal IS NOT NULL OR held = 0 AND {HAS_INPUT}"
        )
        [rows] = await self._database.commit(Statement(sql, [session]))
        return [Session.from_row(row) for row in rows]

    async def unheard(self, host: str, grace: float) -> list[SessionId]:
        """Those whose input has waited so many seconds, and that no runner seems to know of."""
        rows = await self._database.query(_UNHEARD, host, self._clock.now() - grace, grace)
        return [id for (id,) in rows]

    async def unfinished(self, host: str) -> list[tuple[SessionId, float | None]]:
        """The host's sessions that have work left, and when it is due if not at once."""
        rows = await self._database.query(
            "SELECT id, wake_at FROM sessions WHERE host = ? AND turn_principal IS NOT NULL"
            " UNION SELECT session, NULL FROM inbox"
            " WHERE (SELECT host FROM sessions WHERE sessions.id = inbox.session AND held = 0) = ?",
            host,
            host,
        )
        return [(session, at) for session, at in rows]

    async def _family(self, session: SessionId, condition: str) -> list[Session]:
        where = f"id IN ({family()} SELECT id FROM family) AND {condition}"
        return await self._select(where, session)

    async def _select(self, where: str, *values: Value) -> list[Session]:
        sql = f"SELECT {COLUMNS} FROM sessions WHERE {IN_REACH} AND {where}"
        rows = await self._database.query(sql, *values)
        return [Session.from_row(row) for row in rows]
