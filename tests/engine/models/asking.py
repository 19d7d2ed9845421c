"""Short ways to call a model."""

import asyncio
from itertools import chain

import pytest
from pydantic import TypeAdapter

from kt_engine.models.messages import AssistantMessage, Context, ToolSchema, UserMessage
from kt_engine.models.model import ModelError, ModelRequest, TextChunk
from kt_engine.util.clock import Clock
from tests.emulators.models import says

WEATHER = ToolSchema(
    "weather", "Today's weather.", {"type": "object", "properties": {"city": {"type": "string"}}}
)
CONTEXT = Context("Be brief.", (WEATHER,))
HI = UserMessage("hi")
NO_RETRIES = {"max_retries": 0}

_STORED = TypeAdapter(AssistantMessage)


class InstantClock(Clock):
    def __init__(self):
        self.sleeps = []

    async def sleep(self, seconds):
        self.sleeps.append(seconds)


def start(model, *messages, context=CONTEXT):
    return model.stream(ModelRequest(context, messages or (HI,), cache_key="session " * 20))


async def stream(model, *messages, **options):
    return [delta async for delta in start(model, *messages, **options)]


async def ask(model, *messages, **options):
    return (await stream(model, *messages, **options))[-1]


async def reply(model, *messages, **options):
    """The answer as it comes back from the log."""
    completion = await ask(model, *messages, **options)
    return _STORED.validate_json(_STORED.dump_json(completion.message))


async def failure(model, *messages):
    with pytest.raises(ModelError) as raised:
        await stream(model, *messages)
    return raised.value


def shown(deltas):
    return [delta.text for delta in deltas if isinstance(delta, TextChunk)]


class Lockstep:
    """An answer whose pieces are each sent once the one before is read, so no two come together."""

    def __init__(self, first, *rest):
        self._gates = [asyncio.Event() for _ in rest]
        self.step = says(first, *chain(*zip(self._gates, rest, strict=True)))

    async def read(self, stream):
        items = []
        async for item in stream:
            items.append(item)
            if isinstance(item, TextChunk) and self._gates:
                self._gates.pop(0).set()
        return items
