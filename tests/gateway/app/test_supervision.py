import aiohttp
import pytest

from tests.emulators.discord import Discord
from tests.emulators.slack import Slack
from tests.emulators.telegram import Refusal
from tests.ports import free_port
from tests.waiting import until


async def readiness(world):
    async with aiohttp.ClientSession() as http, http.get(f"{world.gateway.url}/readyz") as response:
        return response.status, await response.json()


async def test_an_account_without_an_intent_stops_alone_and_its_fix_is_named(world, chat):
    async with Discord() as discord:
        discord.gateway.granted_intents = 0
        await world.start(platforms={"discord": discord.config()}, notify=f"telegram:{world.cleo}")
        assert (
            "intent" in (await world.shows(chat.dm(world.cleo), "discord has stopped")).text.lower()
        )
        world.clock.skip(3600)
        assert "discord: stopped" in await world.dm(world.owner, "/status")
        assert discord.identifies <= 1
    status, body = await readiness(world)
    assert status == 200 and body["platforms"]["discord"] == {
        "state": "stopped",
        "last_contact": None,
    }


@pytest.mark.slow
async def test_a_conflict_backs_off_shows_its_cause_and_is_remembered_by_the_next_start(
    world, chat
):
    chat.now = world.clock.now
    chat.inject(
        "getUpdates", *[Refusal(409, "Conflict: terminated by other getUpdates request")] * 7
    )
    await world.start()
    health = world.accounts["telegram"].health
    await world.clock.skip_until(lambda: health.failures == 7, step=0.2)
    assert health.state == "retrying" and "another" in health.detail.lower()
    await until(
        lambda: world.store.database.query("SELECT 1 FROM account_health WHERE failures = 7")
    )
    await world.start()
    await world.clock.skip_until(lambda: world.accounts["telegram"].health.state == "up", step=0.2)
    polls = [call.at for call in chat.calls if call.kind == "getUpdates"]
    assert polls[5] - polls[4] >= 8 and polls[7] - polls[6] >= 30
    assert world.accounts["telegram"].health.failures == 0


@pytest.mark.slow
async def test_a_hung_poll_is_rebuilt_and_health_shows_the_last_good_one(world, chat):
    await world.start(account={"poll_timeout": 1, "request_timeout": 0.5})
    before = (await readiness(world))[1]["platforms"]["telegram"]["last_contact"]
    await until(lambda: chat.connected)
    chat.hang_poll()
    await until(lambda: not chat.faults["getUpdates"])
    assert await world.dm(world.ben, "backlog") == "re backlog"
    assert (await readiness(world))[1]["platforms"]["telegram"]["last_contact"] > before


@pytest.mark.parametrize("chat", [Discord], indirect=True)
@pytest.mark.slow
async def test_a_crash_loop_cannot_use_up_discords_sessions(world, chat):
    await world.start()
    for _ in range(54):
        await world.start()
    health = world.accounts["discord"].health
    assert chat.identifies <= 52 and "too often" in health.detail
    await world.clock.skip_until(lambda: health.state == "up", step=10)


@pytest.mark.parametrize("chat", [Slack], indirect=True)
async def test_twelve_drops_leave_one_socket(world, chat):
    await world.start()
    for _ in range(12):
        await chat.drop_link()
        await world.clock.skip_until(lambda: chat.connected)
    assert await world.dm(world.ben, "still") == "re still"
    assert chat.open_sockets == 1


async def test_telegram_can_deliver_by_webhook(world, chat):
    http = {"port": (port := free_port()), "public_url": f"http://127.0.0.1:{port}"}
    await world.start(account={"mode": "webhook"}, http=http)
    assert await world.dm(world.ben, "hooked") == "re hooked"
    assert not any(call.kind == "getUpdates" for call in chat.calls)


@pytest.mark.parametrize("chat", [Slack], indirect=True)
async def test_slack_can_deliver_by_signed_requests(world, chat):
    await world.start(account={"app_token": None, **chat.http_config()})
    await chat.deliver_to(url := f"{world.gateway.url}/platforms/slack")
    assert await world.dm(world.ben, "signed") == "re signed"
    async with aiohttp.ClientSession() as http, http.post(url, json={}) as unsigned:
        assert unsigned.status == 401


async def test_pauses_double_up_to_a_minute_and_vary(world, chat, caplog):
    await world.start()
    await chat.go_down()
    await world.clock.skip_until(lambda: world.accounts["telegram"].health.failures > 9, step=10)
    pauses = [record.args[1] for record in caplog.records if "will try again" in record.msg][:10]
    for pause, most in zip(pauses, [1, 2, 4, 8, 16, 32, 60, 60, 60, 60], strict=True):
        assert most / 2 <= pause <= most
    assert len(set(pauses)) == 10


@pytest.mark.slow
@pytest.mark.parametrize("chat", [Discord], indirect=True)
async def test_when_resumes_keep_failing_a_fresh_session_catches_up(world, chat):
    await world.start()
    await world.dm(world.ben, "before")
    chat.gateway.fail_resumes = True
    await chat.drop_link()
    await chat.say(world.ben, dm := chat.dm(world.ben), "meanwhile")
    await world.clock.skip_until(lambda: "re meanwhile" in chat.texts(dm), step=0.1)
    assert (chat.identifies, chat.gateway.resumes, len(chat.gateway.sockets)) == (2, 3, 1)


async def test_chats_and_schedules_go_on_beside_a_stopped_account_and_a_dead_mcp_server(
    world, chat, caplog
):
    hourly = {"every": "1h", "text": "Tick", "deliver_to": f"telegram:{world.ben}"}
    async with Discord() as discord:
        discord.gateway.granted_intents = 0
        await world.start(
            platforms={"discord": discord.config()},
            mcp_servers=[{"name": "gone", "command": "false"}],
            schedules={"hourly": hourly},
        )
        assert world.accounts["discord"].health.state == "stopped"
        assert await world.dm(world.cleo, "hello") == "re hello"
        await world.clock.skip_until(lambda: "Tick" in chat.texts(chat.dm(world.ben)), step=600)
    assert "MCP server gone is down" in caplog.text
