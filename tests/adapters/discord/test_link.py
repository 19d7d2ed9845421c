"""Connecting, resuming and giving up."""

import subprocess
import sys
import threading

import pytest
from discord.state import ConnectionState
from pydantic import ValidationError

from kt_adapters import ChatGone, NeedsOperator, Unreachable
from kt_adapters.discord import SPEC
from kt_adapters.discord.listener import _Listener
from tests.adapters.sink import RecordingSink, listening
from tests.emulators.discord import Discord, fixtures
from tests.emulators.discord.fixtures import ANA, adapter_for, outgoing, received, texts
from tests.emulators.discord.gateway import RECONNECT
from tests.waiting import tasks_running, until

discord, adapter, sink = fixtures.discord, fixtures.adapter, fixtures.sink


@pytest.mark.slow
def test_reading_the_spec_does_not_import_the_sdk():
    code = "import sys, kt_adapters.discord; sys.exit('discord' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    "settings",
    [{"token": "Bot s3cret"}, {"token": ""}, {"token": "s3cret", "api_url": "http://127.0.0.1"}],
)
def test_bad_settings_are_refused_without_showing_the_token(settings):
    with pytest.raises(ValidationError) as refusal:
        SPEC.settings(**settings)
    assert "s3cret" not in str(refusal.value)


async def test_two_accounts_keep_to_their_own_urls(discord, adapter, sink):
    other_sink = RecordingSink()
    async with (
        Discord(token="another") as other,
        adapter_for(other, {"gateway_url": None}) as other_adapter,
        listening(adapter, sink),
        listening(other_adapter, other_sink),
    ):
        await received(sink, await discord.say(ANA, discord.room, "one"))
        await received(other_sink, await other.say(ANA, other.room, "two"))
        await adapter.send(outgoing(discord.room, "first"))
        await other_adapter.send(outgoing(other.room, "second"))
    assert (texts(sink), texts(other_sink)) == (["one"], ["two"])
    assert (discord.texts(discord.room), other.texts(other.room)) == (["first"], ["second"])


async def test_a_wrong_token_needs_the_operator_and_is_not_shown(discord, sink):
    async with adapter_for(discord, {"token": "s3cret"}) as adapter:
        with pytest.raises(NeedsOperator, match="Reset it") as error:
            await adapter.listen(sink)
    assert "s3cret" not in repr(error.getrepr(style="native", chain=True))


async def test_a_missing_intent_is_named_after_one_try(discord, adapter, sink):
    discord.gateway.granted_intents = 0
    with pytest.raises(NeedsOperator, match="Message Content"):
        await adapter.listen(sink)
    assert (discord.identifies, sink.signs_of_life) == (1, 0)


@pytest.mark.parametrize(("code", "fix"), [(4004, "token"), (4011, "sharding"), (4013, "4013")])
async def test_a_fatal_close_needs_the_operator(discord, adapter, sink, code, fix):
    async with listening(adapter, sink) as task:
        await discord.close_link(code)
        with pytest.raises(NeedsOperator, match=fix):
            await task


async def test_an_outage_at_the_start_is_unreachable(discord, adapter, sink):
    await discord.go_down()
    with pytest.raises(Unreachable):
        await adapter.listen(sink)


async def test_the_last_sessions_of_the_day_are_not_spent(discord, adapter, sink):
    discord.gateway.identifies = 995
    with pytest.raises(Unreachable, match="reset the token"):
        await adapter.listen(sink)
    assert discord.identifies == 995


async def test_every_drop_is_resumed_and_loses_nothing(discord, adapter, sink):
    async def ask_to_reconnect():
        discord.gateway.sockets[-1].send(RECONNECT)

    drops = [discord.drop_link, lambda: discord.close_link(4000), ask_to_reconnect] * 2
    async with listening(adapter, sink):
        for count, drop in enumerate(drops, 1):
            await drop()
            await discord.say(ANA, discord.room, f"during {count}")
            await until(lambda count=count: discord.gateway.resumes == count)
            await received(sink, await discord.say(ANA, discord.room, f"after {count}"))
        await until(lambda: len(discord.gateway.sockets) == 1)
    assert texts(sink) == [f"{when} {n}" for n in range(1, 7) for when in ("during", "after")]
    assert discord.identifies == 1


async def test_a_lost_session_is_left_to_the_supervisor(discord, adapter, sink):
    async with listening(adapter, sink) as task:
        await discord.end_session()
        with pytest.raises(Unreachable):
            await task
    assert (discord.identifies, discord.gateway.resumes) == (1, 1)


@pytest.mark.slow
async def test_resuming_is_given_up_after_three_failures(discord, adapter, sink):
    discord.gateway.fail_resumes = True
    async with listening(adapter, sink) as task:
        await discord.drop_link()
        with pytest.raises(Unreachable):
            await task
    assert (discord.identifies, discord.gateway.resumes) == (1, 3)
    await until(lambda: not discord.gateway.sockets)


async def test_heartbeats_are_signs_of_life(discord, adapter, sink):
    discord.gateway.heartbeat_ms = 10
    async with listening(adapter, sink):
        await until(lambda: sink.signs_of_life > 5)


async def test_cancelling_leaves_no_socket_task_or_thread(discord, adapter, sink):
    async with listening(adapter, sink):
        assert discord.connected
    await until(lambda: not discord.gateway.sockets)
    await until(lambda: not any("keep-alive" in each.name for each in threading.enumerate()))
    assert not tasks_running(ConnectionState._delay_ready, _Listener._get_ready)


async def test_removal_from_the_server_ends_its_chats(discord, adapter, sink):
    async with listening(adapter, sink):
        discord.kick()
        await until(lambda: len(sink.removals) == 2)
    assert {chat for chat, _ in sink.removals} == {discord.room.chat, discord.forum.chat}
    with pytest.raises(ChatGone):
        await adapter.send(outgoing(discord.room, "hello"))


async def test_deleting_a_channel_ends_its_chat_but_deleting_a_thread_does_not(
    discord, adapter, sink
):
    thread, channel = discord.new_thread(), discord.new_channel()
    async with listening(adapter, sink):
        discord.delete_channel(thread)
        discord.delete_channel(channel)
        await until(lambda: sink.removals)
    assert sink.removals == [(channel.chat, "the channel was deleted")]
    with pytest.raises(ChatGone, match="deleted"):
        await adapter.send(outgoing(thread, "hello"))
