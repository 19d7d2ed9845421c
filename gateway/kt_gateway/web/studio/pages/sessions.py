"""The list of sessions, and search."""

from typing import Annotated

from pydantic import Field

from kt_engine.session.parties import Audience
from kt_engine.util.text import Text
from kt_gateway.db.session_cards import cards_of
from kt_gateway.web.api.call import ApiCall
from kt_gateway.web.api.questions import creatures_of
from kt_gateway.web.api.search import SearchQuery, search_sessions
from kt_gateway.web.api.sessions import find_session
from kt_gateway.web.api.shapes import BY_TIME, Name
from kt_gateway.web.studio.page import PageContent, Query

_HITS = 20


class SessionsQuery(Query):
    q: Annotated[Text, Field(max_length=2000)] = ""
    creature: Name | None = None
    session: Name | None = None
    """The one to search in or, with no words, whose children to list."""
    person: Name | None = None


async def show(call: ApiCall, query: SessionsQuery) -> PageContent:
    found = [await find_session(call, query.session)] if query.session else []
    within = next(iter(await cards_of(call.services.store.database, found)), None)
    creatures = sorted(creatures_of(call.services, call.caller))
    shared = {"query": query, "within": within, "creatures": creatures}
    if query.q:
        words = query.model_dump(include={"q", "creature", "session", "cursor"})
        hits = await search_sessions(call, SearchQuery(**words, limit=_HITS))
        return PageContent("search.html", hits=hits.items, more=hits.next, **shared)
    store = call.services.store
    audience = call.caller.audience or (Audience("person", query.person) if query.person else None)
    fetched = await store.listing.page(
        "created",
        query.to_fetch,
        parent=query.session,
        audience=audience,
        creature=query.creature,
        before=BY_TIME.read(query),
    )
    rows, more = BY_TIME.cut(fetched, query, lambda row: (row.created_at, row.id))
    return PageContent(
        "sessions.html", cards=await cards_of(store.database, rows), more=more, **shared
    )
