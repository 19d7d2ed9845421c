"""A sender of webhooks."""

import hmac
import json
from dataclasses import dataclass

import aiohttp

SECRET = "a-secret-for-the-tests"
BEARER = {"Authorization": f"Bearer {SECRET}"}


@dataclass
class Answer:
    status: int
    headers: dict
    body: dict


def hook(**keys):
    return {"verify": "bearer", "secret": SECRET, "prompt": "Say {{ body.word }}"} | keys


def digest(data, secret=SECRET):
    return hmac.new(secret.encode(), data, "sha256").hexdigest()


def from_github(body, event, delivery):
    return {
        "Content-Type": "application/json",
        "X-GitHub-Event": event,
        "X-GitHub-Delivery": delivery,
        "X-Hub-Signature-256": f"sha256={digest(body)}",
    }


async def request(method, url, **options):
    async with aiohttp.ClientSession() as http, http.request(method, url, **options) as response:
        is_json = response.content_type == "application/json"
        return Answer(response.status, response.headers, await response.json() if is_json else {})


async def post(world, path, body, headers=BEARER):
    if isinstance(body, dict | list):
        body, headers = json.dumps(body), {"Content-Type": "application/json"} | headers
    url = f"{world.gateway.hooks_url}/hooks/{path}"
    return await request("POST", url, data=body, headers=headers)


async def runs(world, name):
    """The oldest first."""
    return (await world.gateway.services.runs.table.history(f"webhook:{name}", 1000))[::-1]
