"""Each private name of an SDK that we use is still there. Check these when an SDK is upgraded."""

import inspect
import subprocess
import sys
import threading

import aiosqlite
import discord
import pytest
from discord.state import ConnectionState
from telegram import Bot
from telegram.request import BaseRequest


def parameters(function):
    return list(inspect.signature(function).parameters)


async def test_those_of_discord_py_in_the_gateway_session():
    client = discord.Client(intents=discord.Intents.none())
    assert isinstance(client._connection, ConnectionState)
    assert client._connection._ready_task is None
    assert isinstance(client._hooks, dict)
    assert inspect.iscoroutinefunction(client._async_setup_hook)
    # We override these two, which would go unnoticed if the SDK stopped calling them.
    assert parameters(discord.Client._get_state) == ["self", "options"]
    assert "self._get_state(" in inspect.getsource(discord.Client.__init__)
    assert parameters(ConnectionState._add_ready_state) == ["self", "guild"]
    assert "self._add_ready_state(" in inspect.getsource(ConnectionState.parse_guild_create)
    assert parameters(ConnectionState._get_guild_channel)[:2] == ["self", "data"]


def test_those_of_python_telegram_bot_in_the_telegram_client():
    assert parameters(Bot._post)[:4] == ["self", "endpoint", "data", "read_timeout"]
    assert parameters(BaseRequest._request_wrapper)[:2] == ["self", "url"]
    assert "self._request_wrapper(" in inspect.getsource(BaseRequest.post)


async def test_those_of_aiosqlite_in_the_sqlite_connection():
    async with aiosqlite.connect(":memory:") as connection:
        assert isinstance(connection._thread, threading.Thread)
        assert await connection._execute(lambda raw: raw.total_changes, connection._conn) == 0


@pytest.mark.slow
def test_the_command_line_of_httpx_that_the_telegram_adapter_keeps_from_loading():
    def loads_rich(first):
        code = f"import sys, {first}, httpx; print('rich' in sys.modules)"
        return subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "True"

    assert loads_rich("os") and not loads_rich("kt_adapters.telegram")
