"""/api/sessions"""

from kt_engine.errors import ConflictError, NotFoundError
from kt_engine.session.inputs import Stop
from kt_engine.session.parties import Audience
from kt_engine.store.database import GuardError
from kt_engine.store.sessions import new_session_id
from kt_gateway.db.hosts import HOST
from kt_gateway.db.listings import ListedSession, Listings, SessionFilter, SessionState
from kt_gateway.web.api.call import ApiCall
from kt_gateway.web.api.shapes import BY_TIME, Name, Page, Paging, Time, View


class SessionView(View):
    id: str
    title: str
    creature: str
    host: str
    """Only the `gateway`'s own can be written to."""
    audience: Audience
    state: SessionState
    head: int
    """The position of its last event."""
    parent: str | None
    fork_position: int | None
    """For a fork, the last position that it has from its parent."""
    created_at: Time
    updated_at: Time


class SessionQuery(Paging):
    creature: Name | None = None
    parent: Name | None = None
    """List this session's forks and sub-agents, which are otherwise left out."""


class Stopped(View):
    stopping: bool
    """Whether there was anything to stop."""


async def list_sessions(call: ApiCall, query: SessionQuery) -> Page[SessionView]:
    """List sessions, the newest first."""
    wanted = SessionFilter(call.caller.audience, query.creature, query.parent)
    listings = Listings(call.services.store.database)
    fetched = await listings.sessions(wanted, BY_TIME.read(query), query.to_fetch)
    rows, more = BY_TIME.cut(fetched, query, lambda row: (row.created_at, row.id))
    return Page(items=[SessionView.model_validate(row) for row in rows], next=more)


async def get_session(call: ApiCall, session: str) -> SessionView:
    """Show a session."""
    return SessionView.model_validate(await find_session(call, session))


async def stop_session(call: ApiCall, session: str) -> Stopped:
    """Stop a session's turn and background jobs, and the runs that wait for it."""
    found, services = await find_own_session(call, session), call.services
    store = services.store
    queued = await Listings(store.database).queued_runs(found.id)
    for run in queued:
        await services.runs.stop(run)
    busy = await store.sessions.family_at_work(found.id)  # one of those may have begun meanwhile
    await services.engine.stop(found.id, Stop())
    return Stopped(stopping=bool(queued or busy))


async def fork_session(call: ApiCall, session: str) -> SessionView:
    """Branch a side conversation off a session, which goes on undisturbed.

    As in a side thread, only tools that change nothing will run in it.
    """
    found, store = await find_own_session(call, session), call.services.store
    creature = call.services.engine.creatures.get(found.creature)
    if not creature or not creature.fork_enabled:
        raise ConflictError(
            f"`{found.creature}` cannot be forked. It must be a creature of the config,"
            " without `fork_enabled: false`"
        )
    try:
        await store.database.commit(*store.sessions.fork(fork := new_session_id(), found.id))
    except GuardError:
        raise _missing(session) from None
    return await get_session(call, fork)


async def find_session(call: ApiCall, id: str) -> ListedSession:
    """Someone else's is as good as missing."""
    found = await Listings(call.services.store.database).session(id)
    if not found or not call.caller.sees(found.audience):
        raise _missing(id)
    return found


async def find_own_session(call: ApiCall, id: str) -> ListedSession:
    """One whose turns this gateway runs."""
    if (found := await find_session(call, id)).host != HOST:
        raise ConflictError(f"session {id} belongs to the {found.host}. Go on with it there")
    return found


def _missing(id: str) -> NotFoundError:
    return NotFoundError(f"there is no session {id[:100]}. /api/sessions lists them")
