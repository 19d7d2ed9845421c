"""/api/sessions"""

from collections.abc import Sequence
from dataclasses import asdict

from kt_engine.errors import ConflictError, NotFoundError
from kt_engine.session.inputs import Stop
from kt_engine.session.parties import Audience
from kt_engine.store.database import GuardError
from kt_engine.store.listing import SessionInfo, SessionState
from kt_engine.store.sessions import new_session_id
from kt_gateway.db.hosts import HOST
from kt_gateway.db.session_cards import cards_of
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
    fetched = await call.services.store.listing.page(
        "created",
        query.to_fetch,
        parent=query.parent,
        audience=call.caller.audience,
        creature=query.creature,
        before=BY_TIME.read(query),
    )
    rows, more = BY_TIME.cut(fetched, query, lambda row: (row.created_at, row.id))
    return Page(items=await _views(call, rows), next=more)


async def get_session(call: ApiCall, session: str) -> SessionView:
    """Show a session."""
    return (await _views(call, [await find_session(call, session)]))[0]


async def stop_session(call: ApiCall, session: str) -> Stopped:
    """Stop a session's turn and background jobs, and the runs that wait for it."""
    found, services = await find_own_session(call, session), call.services
    store = services.store
    queued = await services.runs.table.queued_in(found.id)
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


async def find_session(call: ApiCall, id: str) -> SessionInfo:
    """Someone else's is as good as missing."""
    for found in await call.services.store.listing.get(id):
        if call.caller.sees(found.audience):
            return found
    raise _missing(id)


async def find_own_session(call: ApiCall, id: str) -> SessionInfo:
    """One whose turns this gateway runs."""
    if (found := await find_session(call, id)).host != HOST:
        raise ConflictError(f"session {id} belongs to the {found.host}. Go on with it there")
    return found


async def _views(call: ApiCall, sessions: Sequence[SessionInfo]) -> list[SessionView]:
    return [
        SessionView.model_validate(
            asdict(card.session) | {"title": card.title, "state": card.session.state}
        )
        for card in await cards_of(call.services.store.database, sessions)
    ]


def _missing(id: str) -> NotFoundError:
    return NotFoundError(f"there is no session {id[:100]}. /api/sessions lists them")
