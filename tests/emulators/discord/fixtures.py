"""Fixtures and shorthands for the Discord adapter's tests."""

import secrets
from contextlib import asynccontextmanager

import pytest

from kt_adapters import Chunk, Outgoing, Setup
from kt_adapters.discord import SPEC
from tests.adapters.sink import RecordingSink
from tests.emulators.discord import Discord
from tests.waiting import until

ANA, BEN, CLEO = Discord.users


@asynccontextmanager
async def adapter_for(discord, settings=None, **setup):
    adapter = SPEC.build(Setup(SPEC.settings(**discord.config() | (settings or {})), **setup))
    try:
        yield adapter
    finally:
        await adapter.close()


@pytest.fixture
async def discord():
    async with Discord() as emulator:
        yield emulator
    assert emulator.violations == []


@pytest.fixture
async def adapter(discord):
    async with adapter_for(discord) as adapter:
        yield adapter


@pytest.fixture
def sink():
    return RecordingSink()


def outgoing(place, text, **fields):
    return Outgoing(secrets.token_hex(12), place, Chunk(text, f"plain {text}"), **fields)


def skip(discord, seconds):
    before = discord.now
    discord.now = lambda: before() + seconds


def calls(discord, kind):
    return [call.place for call in discord.calls if call.kind == kind]


def texts(sink):
    return [message.text for message in sink.messages]


async def received(sink, message_id):
    return await until(lambda: next((m for m in sink.messages if m.id == message_id), None))
