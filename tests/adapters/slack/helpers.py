"""What the tests of the Slack adapter share."""

from contextlib import asynccontextmanager
from uuid import uuid4

import pytest

from kt_adapters import Chunk, Outgoing, Setup
from kt_adapters.slack import SPEC, SlackSettings
from tests.adapters.sink import RecordingSink
from tests.emulators.slack import Slack

ANA, BEN, _ = Slack.users


@asynccontextmanager
async def built(config, roles=()):
    adapter = SPEC.build(Setup(SlackSettings(**config), roles=frozenset(roles)))
    try:
        yield adapter
    finally:
        await adapter.close()


class WithSlack:
    @pytest.fixture
    async def slack(self):
        async with Slack() as slack:
            yield slack
        assert slack.violations == []

    @pytest.fixture
    async def adapter(self, slack):
        async with built(slack.config()) as adapter:
            yield adapter

    @pytest.fixture
    def sink(self):
        return RecordingSink()


def outgoing(place, text, as_plain=None, **options):
    return Outgoing(uuid4().hex[:24], place, Chunk(text, as_plain or text), **options)


def calls(slack, method):
    return [args for name, args in slack.requests if name == method]


def heard(sink):
    """The text of each message, in order. Repeats are allowed, and left out."""
    return list({message.id: message.text for message in sink.messages}.values())
