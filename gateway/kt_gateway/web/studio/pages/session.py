"""One session's transcript, a page of whole turns at a time."""

from kt_gateway.db.hosts import HOST
from kt_gateway.db.log_stretches import LogStretches
from kt_gateway.db.session_cards import SessionCards
from kt_gateway.web.api.call import ApiCall
from kt_gateway.web.api.sessions import find_session
from kt_gateway.web.api.shapes import Position
from kt_gateway.web.studio.page import PageContent, Query
from kt_gateway.web.studio.transcript import arrange

_EVENTS = 100
_CHILDREN = 12


class LogPosition(Query):
    """With none of these, it is the end of the log."""

    before: Position | None = None
    since: Position | None = None
    at: Position | None = None
    """The event to show in full, amid its neighbours."""


async def show(call: ApiCall, session: str, query: LogPosition) -> PageContent:
    found, services = await find_session(call, session), call.services
    database, start = services.store.database, (found.fork_position or 0) + 1
    log, cards = LogStretches(database, found.id), SessionCards(database)
    first, last = await _stretch(query, log, found.head)
    if first <= start + 1:  # what comes before a log's first turn is not worth a page
        first = start
    entries = await log.read(first, last)
    [card] = await cards.of([found])
    children = await cards.children(found.id, _CHILDREN + 1)
    creature = services.engine.creatures.get(found.creature)
    is_ours = found.host == HOST
    busy = found.state != "idle" or await services.store.sessions.busy_children(found.id)
    return PageContent(
        "session.html",
        card=card,
        session=found,
        blocks=arrange(entries, await log.undone(first, last)),
        forks=await cards.forks(found.id, first, last),
        children=children[:_CHILDREN],
        more_children=len(children) > _CHILDREN,
        first=first,
        last=last,
        has_earlier=first > start,
        focus=query.at,
        can_stop=is_ours and bool(busy),
        can_fork=is_ours and bool(creature and creature.fork_enabled),
    )


async def _stretch(place: LogPosition, log: LogStretches, head: int) -> tuple[int, int]:
    """An edge that is asked for is kept to, so that pages meet even in the middle of a turn."""
    if place.since is not None:  # longer, since a page that is followed live grows this way
        first = min(place.since, head)
        return first, (await log.widened(first, min(first + 2 * _EVENTS, head), head))[1]
    if place.at is not None:
        last = min(place.at + _EVENTS // 2, head)
        return await log.widened(last - _EVENTS, last, head)
    last = head if place.before is None else min(max(place.before - 1, 1), head)
    return (await log.widened(last - _EVENTS, last, head))[0], last
