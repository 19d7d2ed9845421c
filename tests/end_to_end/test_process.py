"""The real command: crashes, signals, and what an operator types."""

import asyncio
import json
import os
import re
import socket

import aiohttp
import pytest

from kt_gateway.db.data_folder import DataFolder
from tests.emulators.discord import Discord
from tests.emulators.models import dead, fails, says
from tests.emulators.slack import Slack
from tests.emulators.telegram import Telegram
from tests.end_to_end.process import Process, write_config
from tests.waiting import until
from tests.world import heard, parrot, unsigned


@pytest.mark.slow
async def test_ten_chats_mid_turn_and_five_during_the_outage_are_each_answered_once(
    world, chat, model
):
    world.configure(account={"allow": "*"})
    users = [str(2000 + n) for n in range(15)]
    model.respond = lambda request: dead()
    async with Process(world.folder) as gateway:
        for user in users[:10]:
            await chat.say(user, chat.dm(user), user)
        await until(lambda: model.active == 10 and not chat.updates.pending)
        await gateway.kill()
        for user in users[10:]:
            await chat.say(user, chat.dm(user), user)
        model.respond = parrot
        await gateway.start()
        await until(lambda: len(chat.posted) >= 15)
        gateway.process.terminate()
        await gateway.process.wait()
        await gateway.start()  # and nothing is left over for a third life
        await world.dm(world.owner, "last")
    assert [chat.texts(chat.dm(user)) for user in users] == [[f"re {user}"] for user in users]
    assert len(model.requests) == 10 + 15 + 1


@pytest.mark.parametrize("chat", [Telegram, Discord, Slack], indirect=True)
@pytest.mark.slow
async def test_a_tool_cut_off_by_a_kill_ran_once_and_its_outcome_is_unknown(world, chat, model):
    world.configure()
    model.script(world.work.call, says("I will check."))
    async with Process(world.folder) as gateway:
        await chat.say(world.ben, dm := chat.dm(world.ben), "deploy")
        await world.work.begun()
        await gateway.restart()
        await world.shows(dm, "I will check.")
    assert world.work.runs == 1
    role, result = model.requests[1].messages[-1]
    assert role == "tool" and result.startswith("Outcome unknown")
    assert "I was restarted while" in chat.texts(dm)[-2]


@pytest.mark.slow
async def test_sigterm_lets_a_running_turn_finish_and_history_goes_on(world, chat, model):
    world.configure(turns={"drain_seconds": 60})
    model.script(says(hold := asyncio.Event(), "Finished."))
    async with Process(world.folder) as gateway:
        await chat.say(world.ben, dm := chat.dm(world.ben), "one")
        await until(lambda: model.requests)
        gateway.process.terminate()
        await until(lambda: not chat.connected)
        assert not await gateway.is_ready()
        hold.set()
        assert await gateway.process.wait() == 0
        assert chat.texts(dm) == ["Finished."]
        await gateway.start()
        await world.dm(world.ben, "two")
    assert re.search(r"one\nFinished\.\ntwo", unsigned(heard(model.requests[1])))
    assert "Traceback" not in gateway.output and "Unclosed" not in gateway.output


@pytest.mark.slow
async def test_a_second_serve_is_refused_and_names_the_first(tmp_path):
    write_config(tmp_path)
    async with Process(tmp_path) as gateway:
        second = await gateway.run("serve")
        assert second.code == 1 and f"process {gateway.process.pid}" in second.output
        assert await gateway.is_ready()


@pytest.mark.slow
async def test_http_is_on_loopback_and_only_health_is_open(tmp_path):
    write_config(tmp_path, http={"host": "", "port": 0, "token": ""})
    async with Process(tmp_path) as gateway, aiohttp.ClientSession(gateway.url) as http:
        assert gateway.url.startswith("http://127.0.0.1:")
        statuses = [(await http.get(path)).status for path in ("/healthz", "/readyz", "/")]
        assert statuses == [200, 200, 401]
        assert (await http.get("/", headers={"Authorization": "Bearer "})).status == 401
        token = (tmp_path / "data/token").read_text()
        assert (await http.get("/", headers={"Authorization": f"Bearer {token}"})).status == 200
    assert (tmp_path / "data/token").stat().st_mode & 0o077 == 0
    assert token not in gateway.output and "KT_MODEL" in gateway.output


@pytest.mark.slow
async def test_no_secret_shows_in_logs_status_storage_or_chat(world, chat, model):
    world.configure()
    model.script(fails(400, f"bad key {model.key}"))
    async with Process(world.folder, "--log-json", "--log-level", "debug") as gateway:
        await world.dm(world.ben, "go")
        await chat.go_down()
        await until(lambda: "will try again" in gateway.output)
        status = await gateway.run("status")
        await chat.come_back()
    assert "retrying" in status.output and "bad key [redacted]" in gateway.output
    stored = b"".join(file.read_bytes() for file in (world.folder / "data").glob("*.db*"))
    everything = f"{gateway.output}{status.output}{chat.posted}{stored}"
    assert chat.token.split(":")[1] not in everything and model.key not in everything
    logs = [line for line in gateway.output.splitlines() if not line.startswith("Chat in")]
    assert all(json.loads(line)["level"] for line in logs)


@pytest.mark.slow
async def test_a_telegram_gateway_imports_nothing_heavy_that_it_does_not_use(world):
    world.configure()
    async with Process(world.folder, env={"PYTHONVERBOSE": "1"}) as gateway:
        await world.dm(world.ben, "go")
    imported = set(re.findall(r"^import '([\w.]+)", gateway.output, re.MULTILINE))
    assert {"telegram", "openai"} <= imported
    unused = """
        discord slack_sdk slack_bolt nio anthropic mcp PIL pypdf jinja2 jsonschema rich argon2
        prompt_toolkit prometheus_client apscheduler trafilatura ddgs temporalio asyncpg
        kt_gateway.cli.commands.sessions kt_gateway.web.studio.scene.stream
    """
    assert not imported.intersection(unused.split())


@pytest.mark.slow
async def test_the_operators_commands_work_on_a_running_gateway(world, chat):
    world.configure(account={"allow": [world.cleo]})
    async with Process(world.folder) as gateway:
        await world.dm(world.ben, "hi")
        [waiting] = json.loads((await gateway.run("pair", "--json")).output)
        assert (await gateway.run("pair", waiting["code"].lower())).code == 0
        await world.shows(chat.dm(world.ben), "have been let in")

        chat.inject("send", "refuse")
        assert "refused my reply" in await world.dm(world.ben, "lost")
        [failed] = json.loads((await gateway.run("outbox", "--json")).output)
        assert (failed["state"], failed["text"]) == ("failed", "re lost") and failed["reason"]
        assert (await gateway.run("outbox", "retry", "99")).code == 2
        assert (await gateway.run("outbox", "retry", str(failed["id"]))).code == 0
        await world.shows(chat.dm(world.ben), "re lost")

        status = json.loads((await gateway.run("status", "--json")).output)
        assert status["running"] and status["platforms"]["telegram"]["state"] == "up"
        await gateway.run("pair", "--revoke", waiting["code"])
        assert "pairing code" in await world.dm(world.ben, "hi")


@pytest.mark.sqlite
@pytest.mark.slow
async def test_what_stops_a_start_is_named_with_no_traceback(tmp_path):
    gateway = Process(tmp_path)
    write_config(tmp_path, platform={})
    for command in ("check", "serve"):
        result = await gateway.run(command)
        assert result.code == 2 and "Did you mean `platforms`?" in result.output

    with socket.create_server(("127.0.0.1", 0)) as taken:
        write_config(tmp_path, http={"port": taken.getsockname()[1]})
        busy = await gateway.run("serve")
    assert busy.code == 1 and "http.port" in busy.output

    (tmp_path / "data/gateway.db").write_bytes(damaged := b"garbage" * 999)
    unreadable = await gateway.run("serve")
    assert unreadable.code == 1 and "gateway.db" in unreadable.output
    assert (tmp_path / "data/gateway.db").read_bytes() == damaged
    assert "Traceback" not in result.output + busy.output + unreadable.output


@pytest.mark.slow
async def test_check_reads_a_config_or_a_creature_without_the_network(world, chat, model):
    world.configure()
    gateway = Process(world.folder)
    whole, one = await gateway.run("check"), await gateway.run("check", "@builtin/assistant")
    assert (whole.code, one.code) == (0, 0)
    assert "tools work, whoami, report" in whole.output and "creature assistant" in one.output
    assert not chat.calls and not model.peers and not (world.folder / "data").exists()


WEATHER = '''
import kt_engine as kt

@kt.tool
def get_weather(city: str) -> str:
    """Get the current weather in a city."""
    with open("asked", "a") as asked:
        print(city, file=asked)
    return "Rain, 7 degrees"
'''


@pytest.mark.skipif("KT_TEST_MODEL_URL" not in os.environ, reason="KT_TEST_MODEL_URL is not set")
@pytest.mark.timeout(600)
async def test_a_real_model_calls_a_tool_and_answers(world, chat):
    (world.folder / "tools.py").write_text(WEATHER)
    (world.folder / "config.yaml").write_text("tools: [{name: get_weather, module: tools.py}]")
    real = {"base_url": os.environ["KT_TEST_MODEL_URL"], "temperature": 0, "max_tokens": 100}
    real["model"] = os.environ.get("KT_TEST_MODEL", "local")
    world.configure(models={"default": real}, creatures={"worker": "."})
    async with Process(world.folder) as gateway, DataFolder(world.folder / "data").store() as store:

        async def turns():
            rows = await store.database.query(
                "SELECT body FROM events WHERE kind = 'turn_finished'"
            )
            return [json.loads(body)["status"] for (body,) in rows]

        async def answered(count):
            return len(await turns()) == count and not await store.outbox.addresses()

        for count, user in enumerate(chat.users, 1):  # a small model may need another try
            await chat.say(user, chat.dm(user), "What is the weather in Oslo?")
            await until(lambda: answered(count), timeout=150)  # noqa: B023
            if (world.folder / "asked").exists():
                break
        assert "oslo" in (world.folder / "asked").read_text().lower()
        assert (await turns())[-1] == "done" and chat.texts(chat.dm(user))
    assert "Traceback" not in gateway.output
