"""The pages for sessions: the list, search, one session's transcript, its images and its export."""

import asyncio
import json
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from aiohttp import web
from pydantic import Field

from kt_adapters import ChatId, Place
from kt_engine.errors import NotFoundError
from kt_engine.models.messages import CallId, Image, Usage
from kt_engine.session import events
from kt_engine.session.events import LogEntry
from kt_engine.session.parties import Audience, SessionId
from kt_engine.session.replay import Logged, Unreadable
from kt_engine.store.codec import EVENTS
from kt_engine.store.export.json_lines import json_lines
from kt_engine.store.export.markdown import markdown
from kt_engine.store.listing import SessionInfo
from kt_engine.store.log import Log
from kt_engine.util.text import Text, redact, well_formed
from kt_gateway.config.schema import WEB
from kt_gateway.db.hosts import HOST
from kt_gateway.db.session_cards import SessionCard, cards_of
from kt_gateway.db.versions import VersionTable
from kt_gateway.web.api.call import ApiCall
from kt_gateway.web.api.questions import creatures_of
from kt_gateway.web.api.sessions import SearchQuery, find_session, search_sessions
from kt_gateway.web.api.shapes import BY_TIME, Name, Position
from kt_gateway.web.studio.page import PageContent, Query
from kt_gateway.web.studio.wording import segment

_HITS = 20
_EVENTS = 100
_CHILDREN = 12
_REACH = 150  # a turn that goes on for longer than this beyond a page is cut
_TYPES = {"md": "text/markdown", "jsonl": "application/jsonl"}


class SessionsQuery(Query):
    q: Annotated[Text, Field(max_length=2000)] = ""
    creature: Name | None = None
    session: Name | None = None
    """The one to search in or, with no words, whose children to list."""
    person: Name | None = None


async def show_all(call: ApiCall, query: SessionsQuery) -> PageContent:
    found = [await find_session(call, query.session)] if query.session else []
    within = next(iter(await cards_of(call.services.store.database, found)), None)
    creatures = sorted(creatures_of(call.services, call.caller))
    shared = {"query": query, "within": within, "creatures": creatures}
    store = call.services.store
    if query.q:
        words = query.model_dump(include={"q", "creature", "session", "cursor"})
        hits = await search_sessions(call, SearchQuery(**words, limit=_HITS))
        sessions = await store.listing.get(*{hit.session for hit in hits.items})
        titles = {card.session.id: card.title for card in await cards_of(store.database, sessions)}
        return PageContent("search.html", hits=hits.items, titles=titles, more=hits.next, **shared)
    audience = call.caller.audience or (Audience("person", query.person) if query.person else None)
    fetched = await store.listing.page(
        "used",
        query.to_fetch,
        parent=query.session,
        audience=audience,
        creature=query.creature,
        before=BY_TIME.read(query),
    )
    rows, more = BY_TIME.cut(fetched, query, lambda row: (row.updated_at, row.id))
    return PageContent(
        "sessions.html", cards=await cards_of(store.database, rows), more=more, **shared
    )


class LogPosition(Query):
    """The part of a log to show. With none of these, its end is shown."""

    before: Position | None = None
    since: Position | None = None
    at: Position | None = None
    """The event to show in full, amid its neighbours."""


async def show(call: ApiCall, session: str, query: LogPosition) -> PageContent:
    found, services = await find_session(call, session), call.services
    store, start = services.store, (found.fork_position or 0) + 1
    first, last = await _stretch(query, store.log, found)
    if first <= start + 1:  # what comes before a log's first turn is not worth a page
        first = start
    entries = await store.log.browse(found.id, first, last)
    [card] = await cards_of(store.database, [found])
    children = await store.listing.children(found.id, _CHILDREN + 1)
    creature = services.engine.creatures.get(found.creature)
    is_ours = found.host == HOST
    busy = found.state != "idle" or await services.store.sessions.busy_children(found.id)
    return PageContent(
        "session.html",
        card=card,
        session=found,
        blocks=arrange(entries, await store.log.undone(found.id, first, last)),
        forks=await cards_of(store.database, await store.listing.forks(found.id, first, last)),
        children=await cards_of(store.database, children[:_CHILDREN]),
        more_children=len(children) > _CHILDREN,
        first=first,
        last=last,
        has_earlier=first > start,
        focus=query.at,
        usage=await store.listing.usage(found.id),
        chat=await _chat_for(call, card),
        new_versions=await VersionTable(store.database).changes(found.id, first, last),
        can_stop=is_ours and bool(busy),
        can_fork=is_ours and bool(creature and creature.fork_enabled),
    )


async def _chat_for(call: ApiCall, card: SessionCard) -> str | None:
    """The path of the browser chat in which the caller can go on with a session, if any."""
    services, user, session = call.services, call.caller.user, card.session
    person = await services.people.person_of(WEB, user)
    is_theirs = person and session.audience == Audience("person", person)
    if not (is_theirs and card.account and session.host == HOST) or session.parent:
        return None
    if session.creature not in services.router.open_to(user, services.engine.creatures):
        return None
    in_main = await services.conversations.begun_in(WEB, Place(ChatId(user)), session.audience)
    is_main = session.id in in_main and session.creature in services.router.in_browser(user)
    return "chat" if is_main else f"chat/{segment(session.creature)}"


async def _stretch(place: LogPosition, log: Log, session: SessionInfo) -> tuple[int, int]:
    """An edge that is asked for is kept to, so that pages meet even in the middle of a turn."""
    head, widened = session.head, partial(_whole_turns, log, session)
    if place.since is not None:  # longer, since a page that is followed live grows this way
        first = min(place.since, head)
        return first, (await widened(first, min(first + 2 * _EVENTS, head)))[1]
    if place.at is not None:
        last = min(place.at + _EVENTS // 2, head)
        return await widened(last - _EVENTS, last)
    last = head if place.before is None else min(max(place.before - 1, 1), head)
    return (await widened(last - _EVENTS, last))[0], last


async def _whole_turns(log: Log, session: SessionInfo, first: int, last: int) -> tuple[int, int]:
    """Widen a stretch, so that it begins as a turn does and ends before one."""
    starts = await log.turn_starts(session.id, first - _REACH, last + _REACH)
    ends = [edge - 1 for edge in (*starts, session.head + 1) if last < edge <= last + _REACH]
    begins = max((start for start in starts if start <= first), default=first)
    return begins, min(ends, default=last)


class ImageQuery(Query):
    position: Position
    number: Position = 0
    """Its index among the images of that event."""


async def image(call: ApiCall, session: str, query: ImageQuery) -> web.Response:
    """Serves an image that the model was shown."""
    found = await find_session(call, session)
    images: Sequence[Image] = ()
    match await call.services.store.log.browse(found.id, query.position, query.position):
        case [LogEntry(event=events.MessageHeard(message=held) | (events.ToolFinished() as held))]:
            images = held.images
    try:
        content = await asyncio.to_thread(Path(images[query.number].path).read_bytes)
    except (IndexError, OSError):
        raise NotFoundError("there is no such image, or it has been deleted") from None
    # It is never served as its own type, so that nothing in it can run in our origin.
    return web.Response(body=content, content_type="application/octet-stream")


class ExportQuery(Query):
    format: Literal["md", "jsonl"] = "md"


async def download(call: ApiCall, session: str, query: ExportQuery) -> web.Response:
    found = await find_session(call, session)
    log = await call.services.store.log.browse(found.id)
    text = await asyncio.to_thread(_written, log, found, query, call)
    saved_as = f'attachment; filename="session-{segment(found.id)}.{query.format}"'
    return web.Response(
        text=text, content_type=_TYPES[query.format], headers={"Content-Disposition": saved_as}
    )


def _written(log: list[Logged], session: SessionInfo, query: ExportQuery, call: ApiCall) -> str:
    shown = call.caller.shown
    log = [replace(e, event=shown(e.event)) if isinstance(e, LogEntry) else e for e in log]
    pieces = (
        markdown(log, f"Session {session.id}", session.creature)
        if query.format == "md"
        else json_lines(log, session.id)
    )
    # Where the server keeps its data is none of the reader's business.
    folder = f"{call.services.config.data_dir}{os.sep}"
    text = "".join(pieces).replace(folder, "").replace(json.dumps(folder)[1:-1], "")
    return well_formed(redact(text))


@dataclass(frozen=True, slots=True)
class EventRow:
    """An event that is shown by itself. The template has a look for most kinds."""

    position: int
    at: float
    kind: str
    event: events.Event | None
    """None if this release cannot read it."""


@dataclass(slots=True)
class ToolRow:
    name: str
    arguments: str
    position: int
    began: float
    number: int = 0
    """Its index among the calls of its answer."""
    state: str = "queued"
    """`queued`, `running`, `needs approval`, `waiting`, or else its outcome."""
    child: SessionId | None = None
    decided_by: str = ""
    result: events.ToolFinished | None = None
    result_position: int = 0
    seconds: float = 0.0
    kind: Literal["tool"] = "tool"


@dataclass(slots=True)
class TurnBlock:
    """A turn, or what lies between two."""

    position: int
    at: float
    is_turn: bool
    undone: bool = False
    is_whole: bool = False
    """Whether the turn began within this stretch."""
    items: list[EventRow | ToolRow] = field(default_factory=list)
    usage: Usage = field(default_factory=Usage)
    models: list[str] = field(default_factory=list)
    end: events.TurnFinished | None = None
    last_position: int = 0
    last_at: float = 0.0


_HIDDEN_EVENTS = (
    events.ContextChanged
    | events.TurnStarted
    | events.TurnSuspended
    | events.TurnFinished
    | events.Forked
)


def arrange(log: Iterable[Logged], undone: Sequence[range]) -> list[TurnBlock]:
    blocks: list[TurnBlock] = []
    uses: dict[CallId, ToolRow] = {}
    for entry in log:
        event = entry.event if isinstance(entry, LogEntry) else None
        begins = isinstance(event, events.TurnStarted)
        in_turn = begins or isinstance(event, events.TurnEvent)
        if begins or not blocks or blocks[-1].end or in_turn > blocks[-1].is_turn:
            set_aside = in_turn and any(entry.position in stretch for stretch in undone)
            blocks.append(TurnBlock(entry.position, entry.at, in_turn, set_aside, begins))
        block = blocks[-1]
        block.last_position, block.last_at = entry.position, entry.at
        if isinstance(entry, Unreadable):
            block.items.append(EventRow(entry.position, entry.at, entry.kind, None))
        else:
            _add(block, entry, uses)
    return blocks


def _add(block: TurnBlock, entry: LogEntry, uses: dict[CallId, ToolRow]) -> None:
    event = entry.event
    if isinstance(event, events.ToolEvent):
        if event.call not in uses:  # it was made before this stretch
            name = event.name if isinstance(event, events.ToolStarted | events.ToolFinished) else ""
            uses[event.call] = ToolRow(name, "", entry.position, entry.at)
            block.items.append(uses[event.call])
        return _follow(uses[event.call], entry)
    if not isinstance(event, _HIDDEN_EVENTS):
        block.items.append(EventRow(entry.position, entry.at, EVENTS.encode(event)[0], event))
    if isinstance(event, events.ModelAnswered):
        block.usage += event.cost
        block.models = list(dict.fromkeys([*block.models, event.model]))
        for number, call in enumerate(event.message.calls):
            uses[call.id] = ToolRow(call.name, call.arguments, entry.position, entry.at, number)
            block.items.append(uses[call.id])
    elif isinstance(event, events.TurnFinished):
        block.usage += event.unreported
        block.end = event
    return None


def _follow(use: ToolRow, entry: LogEntry) -> None:
    match event := entry.event:
        case events.ToolStarted():
            use.state = "running"
        case events.ToolWaiting(proposal=None):
            use.child = event.child or use.child
            use.state = "running" if use.child else "waiting"
        case events.ToolWaiting():
            use.state = "needs approval"
        case events.WaitEnded(answer=answer) if use.state == "needs approval":
            use.state, use.began = "queued", entry.at
            use.decided_by = answer.sender.name if answer else ""
        case events.ToolFinished():
            use.name, use.state, use.seconds = event.name, event.outcome, entry.at - use.began
            use.result, use.result_position = event, entry.position
            use.child = event.job or use.child
