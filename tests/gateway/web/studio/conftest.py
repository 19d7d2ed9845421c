from html.parser import HTMLParser
from urllib.parse import urljoin

import aiohttp
import pytest

from tests.gateway.web.api.client import Api


class Page(HTMLParser):
    """A page's own text, without its frame, and its links and buttons by their words."""

    def __init__(self, path, source):
        super().__init__()
        self.path, self.source = path, source
        self.text, self.tags, self._controls, self._open = "", [], [], None
        self.feed(source.partition("<main")[2].partition(">")[2])
        self.text = " ".join(self.text.split())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))
        self.text += " " * (tag not in ("bdi", "mark"))
        if tag in ("a", "button"):
            self._controls.append(self._open or {"words": "", **dict(attributes)})
            self._open = self._controls[-1]

    def handle_endtag(self, tag):
        if tag in ("a", "button"):
            self._open = None

    def handle_data(self, data):
        self.text += data
        if self._open:
            self._open["words"] += data

    def control(self, words):
        return next((each for each in self._controls if words in each["words"]), None)

    def link(self, words):
        return urljoin(self.path, self.control(words)["href"])


class Studio(Api):
    async def page(self, path, status=200, token=None):
        headers = {"Accept": "text/html"} | ({"Authorization": f"Bearer {token}"} if token else {})
        async with self.request("GET", path, headers) as response:
            assert response.status == status, await response.text()
            return Page(path, await response.text())

    async def follow(self, page, words):
        return await self.page(page.link(words))

    async def press(self, page, words):
        """As the page's script does. Returns the status."""
        button = page.control(words)
        path, body = f"/{button['data-path']}", button.get("data-body", "{}")
        async with self.request("POST", path, data=body) as response:
            return response.status

    async def transcript(self, title):
        return await self.follow(await self.page("/sessions"), title)


@pytest.fixture
async def studio(world):
    async with aiohttp.ClientSession() as http, (studio := Studio(world, http)).openai:
        yield studio
