"""The sessions themselves. Methods that return statements are for a caller's own transaction."""

import secrets
from dataclasses import dataclass

from kt_engine.errors import SessionNotFoundError
from kt_engine.session.events import Forked
from kt_engine.session.parties import Audience, PrincipalId, SessionId
from kt_engine.store.codec import EVENTS
from kt_engine.store.database import Database, Row, Statement
from kt_engine.store.wakeups import Wakeups
from kt_engine.util.clock import Clock

SUMMARISER = "/~"
"""Ends the name of the child that summarises a creature's sessions."""

AT_WORK = (
    "(turn_principal IS NOT NULL OR held = 0 AND"
    " EXISTS (SELECT 1 FROM inbox WHERE session = sessions.id AND kind = 'message'))"
)
BUSY = f"creature NOT LIKE '%{SUMMARISER}' AND {AT_WORK}"
"""A summariser keeps no session busy, though a stop reaches it."""
FAMILY = (
    "WITH RECURSIVE family (id) AS (SELECT id FROM sessions WHERE id = ? UNION ALL SELECT s.id"
    " FROM sessions s JOIN family ON s.parent = family.id WHERE s.fork_position IS NULL)"
    " SELECT id FROM family"
)
"""A session, and all that works for it at any depth."""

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


def new_session_id() -> SessionId:
    return SessionId(secrets.token_hex(8))


class Sessions:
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
        """One that exists is left as it is."""
        now = self._clock.now()
        return Statement(
            "INSERT INTO sessions (id, creature, host, audience_kind, audience_id, parent,"
            " created_at, updated_at) VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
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
        """For two audiences that have turned out to be the same people."""
        return Statement(
            "UPDATE sessions SET audience_id = ? WHERE audience_kind = ? AND audience_id = ?",
            [new.id, old.kind, old.id],
        )

    def delete(self, session: SessionId) -> Statement:
        """Its log, inputs, outputs and descendants go with it."""
        return Statement("DELETE FROM sessions WHERE id = ?", [session])

    async def get(self, session: SessionId) -> Session:
        rows = await self._database.query(f"SELECT {COLUMNS} FROM sessions WHERE id = ?", session)
        if not rows:
            raise SessionNotFoundError(f"there is no session {session}")
        return Session.from_row(rows[0])

    async def of_audience(self, audience: Audience, creature: str, limit: int) -> list[Session]:
        """The latest first, without forks and children."""
        rows = await self._database.query(
            f"SELECT {COLUMNS} FROM sessions WHERE audience_id = ? AND audience_kind = ?"
            " AND creature = ? AND parent IS NULL ORDER BY updated_at DESC LIMIT ?",
            audience.id,
            audience.kind,
            creature,
            limit,
        )
        return [Session.from_row(row) for row in rows]

    async def sole(self, creature: str, host: str, audience: Audience) -> SessionId:
        """The session of an audience that has just one with a creature, begun if need be."""
        if found := await self.of_audience(audience, creature, limit=1):
            return found[0].id
        await self._database.commit(self.create(new := new_session_id(), creature, host, audience))
        return new

    async def busy_children(self, parent: SessionId) -> list[Session]:
        """Sub-agents, jobs and team members, but neither forks nor summarisers."""
        sql = (
            f"SELECT {COLUMNS} FROM sessions WHERE parent = ? AND fork_position IS NULL AND {BUSY}"
        )
        return [Session.from_row(row) for row in await self._database.query(sql, parent)]

    async def busy_family(self, session: SessionId) -> list[Session]:
        """The same at any depth, and itself too."""
        return await self._family(session, BUSY)

    async def summarisers(self, session: SessionId) -> list[Session]:
        """Those at work for it, or for any that works for it."""
        return await self._family(session, f"creature LIKE '%{SUMMARISER}' AND {AT_WORK}")

    async def family_at_work(self, session: SessionId) -> list[Session]:
        """Both of those, which is all that a stop reaches."""
        return await self._family(session, AT_WORK)

    async def _family(self, session: SessionId, condition: str) -> list[Session]:
        sql = f"SELECT {COLUMNS} FROM sessions WHERE id IN ({FAMILY}) AND {condition}"
        return [Session.from_row(row) for row in await self._database.query(sql, session)]

    async def descendants(self, session: SessionId) -> list[SessionId]:
        rows = await self._database.query(
            "WITH RECURSIVE below (id) AS (SELECT id FROM sessions WHERE parent = ?"
            " UNION ALL SELECT s.id FROM sessions s JOIN below ON s.parent = below.id)"
            " SELECT id FROM below",
            session,
        )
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
