"""SearXNG's and Brave's search APIs, and a public search engine."""

import asyncio
from html import escape

from aiohttp import web

from tests.emulators.server import Server


class SearchService(Server):
    path: str
    parameters: frozenset[str]

    def __init__(self):
        super().__init__()
        self.pages = []
        """What every search finds, as (title, url, snippet)."""
        self.requests = []
        self.fault = None
        """A response to give in place of results, or "hang"."""
        self.app.router.add_get(self.path, self._search)

    async def _search(self, request):
        self.requests.append(request)
        self.violations += [f"unknown parameter {n}" for n in set(request.query) - self.parameters]
        if self.fault == "hang":
            await asyncio.Event().wait()
        return self.answer(request) if self.fault is None else self.fault


class Searxng(SearchService):
    path = "/searx/search"
    parameters = frozenset(
        {"q", "format", "language", "categories", "engines", "pageno", "time_range", "safesearch"}
    )

    def __init__(self):
        super().__init__()
        self.formats = ["html", "json"]
        self.unresponsive = []

    @property
    def settings(self):
        return {"provider": "searxng", "url": f"{self.url}/searx"}

    def answer(self, request):
        wanted = request.query.get("format", "html")
        if wanted not in self.formats:
            return web.Response(status=403, text="<h1>Forbidden</h1>", content_type="text/html")
        if wanted == "html":
            return web.Response(text="<html></html>", content_type="text/html")
        if not request.query.get("q"):
            self.violations.append("no query")
            return web.json_response({"error": "No query"}, status=400)
        results = [
            {"title": title, "url": url, "content": snippet, "engine": "wikipedia", "score": 1.0}
            for title, url, snippet in self.pages
        ]
        return web.json_response(
            {
                "query": request.query["q"],
                "results": results,
                "answers": [],
                "unresponsive_engines": self.unresponsive,
            }
        )


class Brave(SearchService):
    path = "/res/v1/web/search"
    parameters = frozenset({"q", "count", "offset", "country", "search_lang", "safesearch"})
    key = "fake-brave-key"

    @property
    def settings(self):
        return {"provider": "brave", "url": self.url, "api_key": self.key}

    def answer(self, request):
        if request.headers.get("X-Subscription-Token") != self.key:
            return self._refusal("SUBSCRIPTION_TOKEN_INVALID")
        query, count = request.query.get("q", ""), int(request.query.get("count", 20))
        if not (
            0 < len(query) <= 400
            and len(query.split()) <= 50
            and 1 <= count <= 20
            and request.headers.get("Accept") in ("application/json", "*/*")
        ):
            self.violations.append(f"invalid request {request.query_string}")
            return self._refusal("VALIDATION")
        body = {"type": "search", "query": {"original": query}}
        if self.pages:  # with no results, there is no `web` at all
            results = [
                {"title": title, "url": url, "description": snippet}
                for title, url, snippet in self.pages[:count]
            ]
            body["web"] = {"type": "search", "results": results}
        return web.json_response(body)

    def _refusal(self, code):
        error = {"status": 422, "code": code, "detail": "Unable to validate the request"}
        return web.json_response({"type": "ErrorResponse", "error": error}, status=422)


class PublicEngine(SearchService):
    """A page of results, with the markup by which ddgs reads DuckDuckGo's."""

    path = "/html/"
    parameters = frozenset({"q", "b", "l"})

    def for_ddgs(self):
        """ddgs' own reader of such pages, with this server's address."""
        from ddgs.engines.duckduckgo import Duckduckgo

        return type("StandIn", (Duckduckgo,), {"search_url": self.url + self.path})

    def answer(self, request):
        results = (
            f'<div class="result__body"><h2>{escape(title)}</h2>'
            f'<a href="{escape(url)}">{escape(snippet)}</a></div>'
            for title, url, snippet in self.pages
        )
        return web.Response(text=f"<html>{''.join(results)}</html>", content_type="text/html")
