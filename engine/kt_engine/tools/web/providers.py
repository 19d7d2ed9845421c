"""The search services: how to ask each, and how to read its answer."""

import html
import re
from collections.abc import Mapping

from pydantic import AliasChoices, AliasPath, BaseModel, Field, ValidationError
from yarl import URL

from kt_engine.tools.tool import ToolError
from kt_engine.tools.web.settings import SearchSettings
from kt_engine.tools.web.transport import HttpReply, HttpRequest, get
from kt_engine.util.text import Text

_BRAVE = "https://api.search.brave.com"


class WebResult(BaseModel):
    url: Text | None = None
    title: Text | None = None
    snippet: Text | None = Field(None, validation_alias=AliasChoices("content", "description"))


class _SearxngAnswer(BaseModel):
    results: list[WebResult]
    unresponsive_engines: list[list[str]] = []


class _BraveAnswer(BaseModel):
    type: str
    results: list[WebResult] = Field([], validation_alias=AliasPath("web", "results"))
    fault: str = Field("", validation_alias=AliasPath("error", "code"))


async def search(settings: SearchSettings, query: str, count: int) -> list[WebResult]:
    ask = {"searxng": _searxng, "brave": _brave}[settings.provider]
    try:
        hits = await ask(settings, query, count)
    except ValidationError as error:
        raise ToolError(
            "The answer was not search results. The operator should check `web_search.url`."
        ) from error
    return [hit for hit in hits if hit.url][:count]


async def _searxng(settings: SearchSettings, query: str, count: int) -> list[WebResult]:
    url = URL(str(settings.url))
    url = url if url.name == "search" else url / "search"
    reply = await _get(url, {"q": query, "format": "json", "language": settings.language}, {})
    if reply.status == 403:
        raise ToolError(
            "SearXNG refused. The operator should add `json` to `search.formats` in settings.yml."
        )
    _expect_success("SearXNG", reply)
    answer = _SearxngAnswer.model_validate_json(reply.body)
    if not answer.results and answer.unresponsive_engines:
        faults = "; ".join(": ".join(fault) for fault in answer.unresponsive_engines)
        raise ToolError(f"Nothing was found, but some of SearXNG's engines failed ({faults}).")
    return answer.results


async def _brave(settings: SearchSettings, query: str, count: int) -> list[WebResult]:
    if len(query) > 400 or len(query.split()) > 50:
        raise ToolError("Shorten the query to 400 characters and 50 words.")
    key = settings.api_key.get_secret_value() if settings.api_key else ""
    reply = await _get(
        URL(settings.url or _BRAVE) / "res/v1/web/search",
        {"q": query, "count": str(count), "search_lang": settings.language},
        {"X-Subscription-Token": key},
    )
    if reply.status == 422:  # a bad key, or a bad parameter
        fault = _BraveAnswer.model_validate_json(reply.body).fault
        raise ToolError(f"Brave refused ({fault}). The operator should check `web_search`.")
    _expect_success("Brave", reply)
    return [
        hit.model_copy(update={"title": _plain(hit.title), "snippet": _plain(hit.snippet)})
        for hit in _BraveAnswer.model_validate_json(reply.body).results
    ]


async def _get(url: URL, query: Mapping[str, str | None], headers: Mapping[str, str]) -> HttpReply:
    """The operator chose this address, so it may be a private one."""
    url = url.update_query({name: value for name, value in query.items() if value})
    return await get(
        HttpRequest(url, {"Accept": "application/json", **headers}, max_bytes=5_000_000)
    )


def _expect_success(service: str, reply: HttpReply) -> None:
    if reply.status == 429:
        raise ToolError(f"{service} is limiting our searches. Try again later.")
    if reply.status != 200:
        raise ToolError(f"{service} answered HTTP {reply.status}.")


def _plain(marked: str | None) -> str:
    return html.unescape(re.sub(r"</?strong>", "", marked or ""))
