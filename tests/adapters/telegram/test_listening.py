"""Polling, webhooks and settings: what is acknowledged when, and how trouble is named."""

import asyncio
import logging
import subprocess
import sys
import traceback

import aiohttp
import pytest
from aiohttp import web
from pydantic import ValidationError

from kt_adapters import NeedsOperator, Setup, Unreachable
from kt_adapters.telegram import SPEC
from tests.adapters.sink import RecordingSink, listening
from tests.emulators.server import Server
from tests.emulators.telegram import Refusal, Telegram
from tests.waiting import until

ANA = "1001"


@pytest.fixture
async def telegram():
    async with Telegram() as emulator:
        yield emulator
    assert emulator.violations == []


@pytest.fixture
def sink():
    return RecordingSink()


@pytest.fixture
async def build(telegram):
    built = []

    def build(commands=None, request_url=None, **settings):
        settings = SPEC.settings(**telegram.config() | settings)
        built.append(SPEC.build(Setup(settings, commands or {}, request_url=request_url)))
        return built[-1]

    yield build
    for adapter in built:
        await adapter.close()


@pytest.fixture
async def door():
    """The gateway's HTTP server."""
    server = Server()

    async def handle(request):
        return await server.adapter.handle(request)

    server.app.router.add_post("/platforms/telegram", handle)
    async with server:
        server.hook = f"{server.url}/platforms/telegram"
        yield server


@pytest.fixture
def hooked(build, door):
    door.adapter = build(mode="webhook", request_url=door.hook, poll_timeout=1)
    return door.adapter


def texts(sink):
    return [message.text for message in sink.messages]


async def say(telegram, *words):
    for word in words:
        await telegram.say(ANA, telegram.dm(ANA), word)


async def test_a_batch_is_stored_together_in_order_and_confirmed_only_then(telegram, build):
    begun = []

    class Watching(RecordingSink):
        async def receive(self, message):
            begun.append(message.text)
            await super().receive(message)

    sink = Watching()
    sink.storing.clear()
    await say(telegram, "one", "two", "three")
    async with listening(build(), sink):
        await until(lambda: len(begun) == 3)
        assert begun == ["one", "two", "three"]
        assert [call.kind for call in telegram.calls].count("getUpdates") == 1
        sink.storing.set()
        await until(lambda: not telegram.updates.pending)
    assert texts(sink) == begun


async def test_what_could_not_be_stored_comes_again(telegram, build, sink):
    adapter = build()
    await say(telegram, "keep me")
    sink.error = OSError("disk full")
    with pytest.raises(OSError, match="disk full"):
        await adapter.listen(sink)
    sink.error = None
    async with listening(adapter, sink):
        assert await until(lambda: texts(sink)) == ["keep me"]


async def test_updates_that_cannot_be_read_do_not_block_the_rest(telegram, build, sink):
    telegram.updates.add_raw({"message": {"text": "no id, no chat"}})
    telegram.updates.add_raw({"message": 7})
    telegram.updates.add_raw({"something_new": {"id": 1}})
    await say(telegram, "still here")
    async with listening(build(), sink):
        await until(lambda: not telegram.updates.pending)
    assert texts(sink) == ["still here"]


async def test_a_quiet_link_stays_up_and_shows_life_at_each_poll(build, sink):
    async with listening(build(poll_timeout=1), sink) as task:
        await until(lambda: sink.signs_of_life == 2)
        assert not task.done()


@pytest.mark.slow
async def test_a_hung_poll_is_given_up_and_the_backlog_arrives(telegram, build, sink):
    adapter = build(poll_timeout=1, request_timeout=1)
    async with listening(adapter, sink) as task:
        await until(lambda: telegram.connected)
        telegram.hang_poll()
        await until(lambda: not telegram.faults["getUpdates"])
        await say(telegram, "anyone?")
        with pytest.raises(Unreachable, match="in time"):
            await task
    async with listening(adapter, sink):
        assert await until(lambda: texts(sink)) == ["anyone?"]


async def test_a_dropped_link_asks_to_be_called_again(telegram, build, sink):
    async with listening(build(), sink) as task:
        await until(lambda: telegram.connected)
        await telegram.drop_link()
        with pytest.raises(Unreachable):
            await task


async def test_update_ids_may_start_again_lower_after_a_quiet_time(telegram, build, sink):
    await say(telegram, "before")
    async with listening(build(), sink):
        await until(lambda: telegram.connected)
        telegram.updates.end_poll()
        await until(lambda: telegram.connected)
        telegram.updates.next_id = 5
        await say(telegram, "after")
        await until(lambda: texts(sink) == ["before", "after"])


async def test_a_new_token_is_a_new_bot_whose_first_message_arrives(telegram, build, sink):
    await say(telegram, "old")
    async with listening(build(), sink) as task:
        await until(lambda: telegram.connected)
        telegram.swap_token()
        with pytest.raises(NeedsOperator, match="BotFather"):
            await task
    await say(telegram, "new")
    async with listening(build(), sink):
        await until(lambda: len(sink.messages) == 2)
    old, new = sink.messages
    assert old.id == new.id
    assert old.bot != new.bot


async def test_another_poller_is_named_and_does_not_look_like_life(telegram, build, sink):
    ours = build()
    async with listening(ours, sink) as task:
        await until(lambda: telegram.connected)
        async with listening(build(), RecordingSink()):
            with pytest.raises(Unreachable, match="another program is polling"):
                await task
    await until(lambda: not telegram.connected)
    signs = sink.signs_of_life
    again = asyncio.create_task(ours.listen(sink))
    await until(lambda: telegram.connected)
    async with listening(build(), RecordingSink()):
        with pytest.raises(Unreachable, match="another program is polling"):
            await again
    assert sink.signs_of_life == signs


async def test_a_webhook_set_while_polling_is_named_and_left_alone(telegram, build, sink, hooked):
    ours = build()
    async with listening(ours, sink) as task:
        await until(lambda: telegram.connected)
        async with listening(hooked, RecordingSink()):
            with pytest.raises(Unreachable, match="has set a webhook"):
                await task
            with pytest.raises(Unreachable, match="has set a webhook"):
                await ours.listen(sink)
    assert telegram.updates.webhook


async def test_a_wrong_address_names_the_setting(telegram, build, sink):
    with pytest.raises(NeedsOperator, match="api_url"):
        await build(api_url=f"{telegram.url}/elsewhere").listen(sink)


async def test_the_menu_holds_the_commands_that_telegram_can_show(telegram, build, sink):
    commands = {"new": "Start again", "sum-up": "No hyphens there", "help": "x" * 300}
    async with listening(build(commands), sink):
        assert telegram.menu == {"new": "Start again", "help": "x" * 256}


@pytest.mark.parametrize("fault", [Refusal(404, "Not Found"), Refusal(500, "Oops"), 30, "cut"])
async def test_the_bot_runs_without_its_menu(telegram, build, sink, fault):
    telegram.inject("setMyCommands", fault)
    await say(telegram, "hello")
    async with listening(build({"new": "Start again"}), sink):
        await until(lambda: sink.messages)


async def test_a_webhook_delivery_is_answered_only_once_it_is_stored(telegram, hooked, sink):
    sink.error = OSError("disk full")
    async with listening(hooked, sink):
        await say(telegram, "hello")
        await until(lambda: 500 in telegram.updates.webhook_statuses)
        assert telegram.updates.pending
        sink.error = None
        await until(lambda: not telegram.updates.pending)
    assert texts(sink) == ["hello"]


async def test_a_webhook_delivery_that_cannot_be_read_is_stood_in_for(telegram, hooked, sink):
    async with listening(hooked, sink):
        telegram.send(ANA, telegram.dm(ANA), document={"file_name": "no id"})
        await say(telegram, "hello")
        await until(lambda: not telegram.updates.pending)
    assert [(m.author.id, m.unreadable) for m in sink.messages] == [(ANA, True), (ANA, False)]


@pytest.mark.parametrize("secret", [None, "wrong", "fälsch"])
async def test_a_delivery_without_the_secret_is_turned_away(telegram, hooked, door, sink, secret):
    await say(telegram, "forged")
    update = telegram.updates.pending.pop()
    headers = {"X-Telegram-Bot-Api-Secret-Token": secret} if secret else {}
    async with listening(hooked, sink), aiohttp.ClientSession() as session:
        response = await session.post(door.hook, json=update, headers=headers)
    assert (response.status, sink.messages) == (401, [])


async def test_a_polling_bot_takes_no_deliveries(build, door):
    door.adapter = build()
    async with aiohttp.ClientSession() as session:
        assert (await session.post(door.hook, json={})).status == 404


async def test_going_back_to_polling_loses_nothing(telegram, build, hooked, sink):
    async with listening(hooked, sink):
        pass
    await say(telegram, "in between")
    await until(lambda: 503 in telegram.updates.webhook_statuses)
    async with listening(build(), sink):
        assert await until(lambda: texts(sink)) == ["in between"]


async def test_a_webhook_that_cannot_be_removed_is_named(telegram, build, hooked, sink):
    async with listening(hooked, RecordingSink()):
        del telegram.methods["deleteWebhook"]
        with pytest.raises(Unreachable, match="webhook"):
            await build().listen(sink)
    assert sink.signs_of_life == 0


async def test_a_webhook_works_on_a_server_that_cannot_describe_it(telegram, hooked, sink):
    del telegram.methods["getWebhookInfo"]
    async with listening(hooked, sink):
        await say(telegram, "hello")
        await until(lambda: sink.messages)


@pytest.mark.slow
async def test_a_webhook_that_telegram_cannot_reach_is_reported(telegram, hooked, door, sink):
    async with listening(hooked, sink) as task:
        await door.go_down()
        await say(telegram, "hello")
        with pytest.raises(Unreachable, match=r"cannot deliver.*Connection refused"):
            await task
    await door.come_back()
    await until(lambda: not telegram.updates.pending)
    async with listening(hooked, sink):
        assert texts(sink) == ["hello"]


@pytest.mark.parametrize("url", [None, "http://gateway.invalid/platforms/telegram"])
async def test_a_webhook_needs_a_public_https_address(build, sink, url):
    with pytest.raises(NeedsOperator, match=r"http\.public_url"):
        await build(mode="webhook", request_url=url).listen(sink)


@pytest.mark.parametrize("token", ["", "hunter2", "bot42:hunter2", "42:hunter2/x", "42: hunter2"])
def test_a_malformed_token_names_the_fix_and_is_not_shown(token):
    with pytest.raises(ValidationError, match="BotFather") as caught:
        SPEC.settings(token=token)
    assert "hunter2" not in str(caught.value)


def test_a_pasted_token_may_have_space_around_it():
    assert SPEC.settings(token=" 42:abc\r\n").token.get_secret_value() == "42:abc"


def test_an_address_that_already_ends_in_bot_is_explained():
    with pytest.raises(ValidationError, match="precedes"):
        SPEC.settings(token="42:abc", api_url="http://127.0.0.1:8081/bot")


@pytest.mark.parametrize("status", [200, 302, 400, 401, 404, 502, "garbage", "down"])
async def test_the_token_is_in_no_error_and_no_log(telegram, build, sink, caplog, status):
    async def quote_the_url(request):
        if status == "garbage":
            request.transport.write(f"not HTTP {request.path}\r\n\r\n".encode())
            return web.Response()
        return web.json_response({"description": f"No {request.path}"}, status=status)

    caplog.set_level(logging.DEBUG)
    proxy = Server()
    proxy.app.router.add_post("/{path:.*}", quote_the_url)
    async with proxy:
        if status == "down":
            await proxy.go_down()
        with pytest.raises((Unreachable, NeedsOperator)) as caught:
            await build(api_url=proxy.url).listen(sink)
    shown = "".join(traceback.format_exception(caught.value)) + caplog.text
    assert telegram.token.partition(":")[2] not in shown


@pytest.mark.slow
def test_the_spec_imports_no_sdk_and_the_adapter_builds_no_httpx_client():
    script = """
import sys
from kt_adapters import Setup
from kt_adapters.telegram import SPEC
assert "telegram" not in sys.modules
import httpx
httpx.AsyncClient = None
SPEC.build(Setup(SPEC.settings(token="42:abc")))
"""
    subprocess.run([sys.executable, "-c", script], check=True)
