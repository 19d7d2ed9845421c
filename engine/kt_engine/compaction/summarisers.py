"""Summarisers at work. They keep no session busy, but a stop reaches them."""

from kt_engine.session.inputs import Stop
from kt_engine.session.parties import SessionId
from kt_engine.store.codec import INPUTS
from kt_engine.store.database import Statement
from kt_engine.store.sessions import COLUMNS, FAMILY, SUMMARISER, Session
from kt_engine.store.store import Store

_AT_WORK = (
    f"FROM sessions WHERE id IN ({FAMILY}) AND creature LIKE '%{SUMMARISER}' AND (turn_principal"
    " IS NOT NULL OR EXISTS (SELECT 1 FROM inbox WHERE session = sessions.id AND kind = 'message'))"
)


async def busy_summarisers(store: Store, session: SessionId) -> list[Session]:
    """Its own, and those of all that work for it."""
    rows = await store.database.query(f"SELECT {COLUMNS} {_AT_WORK}", session)
    return [Session.from_row(row) for row in rows]


def stop_summarisers(store: Store, session: SessionId, stop: Stop) -> Statement:
    return Statement(
        "INSERT INTO inbox (session, kind, version, body, accepted_at)"
        f" SELECT id, ?, ?, ?, ? {_AT_WORK} RETURNING session",
        [*INPUTS.encode(stop), store.clock.now(), session],
    )
