"""A client of the HTTP API."""

import json
from contextlib import asynccontextmanager

import openai

from kt_engine.util.tls import certificates
from tests.waiting import until
from tests.world import unsigned

TOKEN = "the-gateways-token"
BEARER = {"Authorization": f"Bearer {TOKEN}"}


def user(content):
    return {"role": "user", "content": content}


def create(api, *messages, session=None, key=None, headers=(), **options):
    given = {"X-Session-Id": session, "Idempotency-Key": key}
    return api.openai.chat.completions.create(
        **{"model": "worker"} | options,
        messages=[user(m) if isinstance(m, str | list) else m for m in messages],
        extra_headers={name: value for name, value in given.items() if value} | dict(headers),
    )


async def reply(api, *messages, **options):
    return (await create(api, *messages, **options)).choices[0].message.content


async def rest(stream):
    return "".join([chunk.choices[0].delta.content or "" async for chunk in stream])


def talk(request):
    """What the model was sent, without the lines that say who asked and when."""
    return [(role, unsigned(text)) for role, text in request.messages]


class Api:
    """The HTTP side of a world's gateway, as its operator reaches it."""

    def __init__(self, world, http):
        self.world, self.http = world, http
        self.openai = openai.AsyncOpenAI(
            api_key=TOKEN, http_client=openai.DefaultAsyncHttpxClient(verify=certificates())
        )

    async def start(self, http=(), **sections):
        await self.world.start(http={"port": 0, "token": TOKEN, **dict(http)}, **sections)
        self.url = self.world.gateway.url
        self.openai.base_url = f"{self.url}/v1"

        async def schedules_are_stored():  # by a background task, which a slow database may delay
            stored = await self.world.store.database.query("SELECT id FROM schedules")
            return {id for (id,) in stored} >= set(sections.get("schedules", ()))

        await until(schedules_are_stored)

    def request(self, method, path, headers=(), **options):
        return self.http.request(method, self.url + path, headers=BEARER | dict(headers), **options)

    async def call(self, method, path, status, **options):
        async with self.request(method, path, **options) as response:
            assert response.status == status, await response.text()
            return await response.json()

    async def get(self, path, status=200, **params):
        return await self.call("GET", path, status, params=params)

    async def post(self, path, status=200, headers=(), **body):
        return await self.call("POST", path, status, headers=headers, json=body)

    async def send(self, text, wait=20, session=None, **body):
        to = f"sessions/{session}" if session else "creatures/worker"
        return await self.post(f"/api/{to}/messages?wait={wait}", 202, text=text, **body)

    async def ended(self, run):
        return await self.get(f"/api/runs/{run}", wait=20)

    async def every(self, path, **params):
        """The items of all pages."""
        items = (page := await self.get(path, **params))["items"]
        while page["next"]:
            items += (page := await self.get(path, **params, cursor=page["next"]))["items"]
        return items

    @asynccontextmanager
    async def events(self, session, headers=()):
        async with self.request("GET", f"/api/sessions/{session}/events", headers) as response:
            assert response.content_type == "text/event-stream"
            yield Events(response)


class Events:
    def __init__(self, response):
        self.response = response

    async def until(self, kind):
        """Each event's data with its `id`, up to the next of this kind."""
        events = []
        while not events or events[-1]["kind"] != kind:
            frame = (await self.response.content.readuntil(b"\n\n")).decode()
            assert frame, "the stream ended"
            fields = dict(line.split(": ", 1) for line in frame.splitlines() if ": " in line)
            if fields:
                events.append(json.loads(fields["data"]) | {"id": fields.get("id")})
        return events
