"""/api/sessions, with each session's events, and /api/search."""

import json
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import asdict
from typing import Annotated, Any

from pydantic import Field

from kt_engine.errors import ConflictError, InvalidRequestError, NotFoundError
from kt_engine.session.events import LogEntry
from kt_engine.session.inputs import Stop
from kt_engine.session.parties import Audience, SessionId
from kt_engine.store.codec import EVENTS
from kt_engine.store.database import GuardError
from kt_engine.store.listing import SessionInfo, SessionState
from kt_engine.store.search.passages import Kind
from kt_engine.store.search.scope import SearchScope
from kt_engine.store.search.words import MOST_HITS, search
from kt_engine.store.sessions import new_session_id
from kt_engine.util.text import Text
from kt_gateway.db.hosts import HOST
from kt_gateway.db.session_cards import cards_of
from kt_gateway.web.api.call import ApiCall, CaughtUp, Writing
from kt_gateway.web.api.route import Frame, Stream
from kt_gateway.web.api.shapes import (
    BY_NUMBER,
    BY_TIME,
    Given,
    Name,
    Page,
    Paging,
    Position,
    Time,
    View,
)

_UNSHOWN = ("reasoning", "ref")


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
    """Finds a session. Someone else's is reported as missing."""
    for found in await call.services.store.listing.get(id):
        if call.caller.sees(found.audience):
            return found
    raise _missing(id)


async def find_own_session(call: ApiCall, id: str) -> SessionInfo:
    """Finds a session, and requires that this gateway runs its turns."""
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


class EventView(View):
    kind: str
    """A kind of the log, of which more will come. In a stream, also `text` and `restart`."""
    position: int | None = None
    """Null for `text` and `restart`, which are not logged."""
    at: Time | None = None
    data: dict[str, Any]


class After(Given):
    after: Position = 0
    """Begin after this position. They count from 1, with no gaps."""


class LogQuery(Paging, After):
    pass


class Resume(Given):
    last_event_id: Annotated[Position | None, Field(alias="Last-Event-ID")] = None
    """It overrides `after`."""


async def read_log(call: ApiCall, session: str, query: LogQuery) -> Page[EventView]:
    """List a session's events, the oldest first."""
    found, after = await find_session(call, session), BY_NUMBER.read(query) or query.after
    fetched = await call.services.store.log.read(found.id, after + 1, after + query.to_fetch)
    entries, more = BY_NUMBER.cut(fetched, query, lambda entry: entry.position)
    return Page(items=[view_of(call, entry) for entry in entries], next=more)


async def follow_events(
    call: ApiCall, session: str, query: After, headers: Resume
) -> Stream[EventView]:
    """Stream a session's events: those so far, and then each as it happens.

    An event's id is its position. The answer being written comes as `text`, which has no id.
    """
    found = await find_session(call, session)
    after = query.after if headers.last_event_id is None else headers.last_event_id
    if after > found.head:
        raise InvalidRequestError(f"this log ends at {found.head}. Resume from there or before")
    return Stream(_frames(call, found.id, after))


def view_of(call: ApiCall, entry: LogEntry) -> EventView:
    kind, _, body = EVENTS.encode(call.caller.shown(entry.event))
    data = json.loads(body, object_pairs_hook=lambda p: {k: v for k, v in p if k not in _UNSHOWN})
    return EventView(kind=kind, position=entry.position, at=entry.at, data=data)


async def _frames(
    call: ApiCall, session: SessionId, after: int
) -> AsyncGenerator[Frame[EventView] | None, None]:
    shown = ""
    async with aclosing(call.feeds.follow(session, after)) as feed:
        async for item in feed:
            match item:
                case LogEntry():
                    shown = ""
                    yield Frame(view_of(call, item), item.position)
                case Writing(text=text):
                    if not text.startswith(shown):
                        shown = ""
                        yield Frame(EventView(kind="restart", data={}))
                    if more := text.removeprefix(shown):
                        yield Frame(EventView(kind="text", data={"text": more}))
                    shown = text
                case CaughtUp():
                    yield None


class SpanView(View):
    text: str
    matched: bool


class HitView(View):
    session: str
    position: int
    at: Time
    creature: str
    audience: Audience
    kind: Kind
    who: str
    text: str
    snippet: list[SpanView]
    """The same text, with the matches marked."""
    undone: bool


class SearchQuery(Paging):
    q: Annotated[Text, Field(max_length=2000)]
    """The words to find."""
    creature: Name | None = None
    session: Name | None = None


async def search_sessions(call: ApiCall, query: SearchQuery) -> Page[HitView]:
    """Search messages, tool calls and results, the best first. At most 200 are found."""
    own, skipped = call.caller.audience, min(BY_NUMBER.read(query) or 0, MOST_HITS)
    session = SessionId(query.session) if query.session else None
    scope = SearchScope((own,) if own else None, session, query.creature)
    found = await search(call.services.store, query.q, scope, skipped + query.to_fetch)
    hits, more = BY_NUMBER.cut(found[skipped:], query, lambda _: skipped + query.limit)
    return Page(items=[HitView.model_validate(hit) for hit in hits], next=more)
