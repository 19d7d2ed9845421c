"""One session's transcript, a page of whole turns at a time."""

from functools import partial

from kt_engine.store.listing import SessionInfo
from kt_engine.store.log import Log
from kt_gateway.db.hosts import HOST
from kt_gateway.db.session_cards import cards_of
from kt_gateway.web.api.call import ApiCall
from kt_gateway.web.api.sessions import find_session
from kt_gateway.web.api.shapes import Position
from kt_gateway.web.studio.page import PageContent, Query
from kt_gateway.web.studio.transcript import arrange

_EVENTS = 100
_CHILDREN = 12
_REACH = 150  # a turn that goes on for longer than this beyond a page is cut


class LogPosition(Query):
    """With none of these, it is the end of the log."""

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
        can_stop=is_ours and bool(busy),
        can_fork=is_ours and bool(creature and creature.fork_enabled),
    )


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
