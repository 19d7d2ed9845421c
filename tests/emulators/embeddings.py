"""An OpenAI-compatible endpoint for embeddings."""

import os
from importlib.util import find_spec

import pytest
from aiohttp import web

from tests.emulators.server import Server

TOPICS = ({"dog", "puppy"}, {"car", "vehicle"}, {"tea", "drink"})


def require(present, what):
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def require_numpy():
    require(find_spec("numpy"), "the `semantic` extra")


class Embeddings(Server):
    """OpenAI's `/embeddings`, with a dimension for each of three topics."""

    key = "fake-embeddings-key"

    def __init__(self):
        super().__init__()
        self.texts, self.fault = [], None
        self.before = lambda: None
        self.app.router.add_post("/v1/embeddings", self._embed)

    @property
    def settings(self):
        return {"provider": "api", "base_url": f"{self.url}/v1/", "model": "m", "api_key": self.key}

    async def _embed(self, request):
        self.before()
        body = await request.json()
        if request.headers.get("Authorization") != f"Bearer {self.key}":
            return web.json_response({"error": {"code": "invalid_api_key"}}, status=401)
        if body["model"] != "m" or not body["input"] or not all(body["input"]):
            self.violations.append(body)
        self.texts += body["input"]
        data = [
            {"index": n, "embedding": [len(topic & set(text.split())) for topic in TOPICS]}
            for n, text in enumerate(body["input"])
        ]
        return self.fault() if self.fault else web.json_response({"data": data[::-1]})
