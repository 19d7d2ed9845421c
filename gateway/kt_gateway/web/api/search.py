"""/api/search"""

from typing import Annotated

from pydantic import Field

from kt_engine.session.parties import Audience, SessionId
from kt_engine.store.search.passages import Kind
from kt_engine.store.search.scope import SearchScope
from kt_engine.store.search.words import MOST_HITS, search
from kt_engine.util.text import Text
from kt_gateway.web.api.call import ApiCall
from kt_gateway.web.api.shapes import BY_NUMBER, Name, Page, Paging, Time, View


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
