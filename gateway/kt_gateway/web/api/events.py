"""A session's events: in pages, and as they happen."""

import json
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Annotated, Any

from pydantic import Field

from kt_engine.errors import InvalidRequestError
from kt_engine.session.events import LogEntry
from kt_engine.session.parties import SessionId
from kt_engine.store.codec import EVENTS
from kt_gateway.web.api.call import ApiCall
from kt_gateway.web.api.feeds import CaughtUp, Writing
from kt_gateway.web.api.sessions import find_session
from kt_gateway.web.api.shapes import BY_NUMBER, Given, Page, Paging, Position, Time, View
from kt_gateway.web.api.sse import Frame, Stream

_UNSHOWN = ("reasoning", "ref")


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
