import asyncio
import json
import shutil
import socket
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest

from kt_gateway.db.data_folder import DataFolder
from tests.emulators.discord import Discord
from tests.emulators.models import AnthropicApi, calls, dead, fails, says
from tests.emulators.models.local_servers import LlamaCpp, OldOllama, Ollama, OpenRouter, Vllm
from tests.emulators.slack import Slack
from tests.emulators.telegram import Telegram
from tests.end_to_end.process import write_config
from tests.samples import TOY
from tests.waiting import until

on = pytest.mark.parametrize
EVERY_PLATFORM = on("chat", [Telegram, Discord, Slack], indirect=True)


class Report:
    def __init__(self, done):
        self.code, self.output = done.exit_code, done.output
        self.findings = json.loads(done.stdout)["findings"]

    def said(self, level, subject=""):
        found = (f for f in self.findings if f["level"] == level and subject in f["subject"])
        return "\n".join(f"{finding['cause']} -> {finding['fix']}" for finding in found)


@pytest.fixture
def doctor(kt, tmp_path):
    async def run(*arguments, **sections):
        if sections:
            write_config(tmp_path, **sections)
        return Report(await kt("doctor", "--json", *arguments))

    return run


def account(chat, **keys):
    return {chat.type: chat.config() | {"owners": chat.users[0]} | keys}


def uses_its_tool(request):
    return calls(request.tools[0], city="Oslo") if request.tools else says("OK")


@EVERY_PLATFORM
async def test_beside_a_running_gateway_all_is_well_and_its_connection_is_untouched(world, doctor):
    await world.start(models={"default": world.model.config(context_window=32_000)})
    await until(lambda: world.chat.connected)
    world.model.script(calls("get_weather", city="Oslo"))
    before = len(world.chat.calls)

    report = await doctor()

    assert (report.code, report.said("fault"), report.said("warning", "platform")) == (0, "", "")
    assert "is intact" in report.said("ok", "database")
    assert "calls tools" in report.said("ok", "model default")
    assert len(world.model.requests) == 1
    assert not {"setWebhook", "deleteWebhook"} & {call.kind for call in world.chat.calls[before:]}
    assert getattr(world.chat, "identifies", 1) == getattr(world.chat, "open_sockets", 1) == 1
    assert await world.dm(world.owner, "still there") == "re there"


async def test_it_takes_no_waiting_update_and_leaves_nothing_on_the_disk(chat, doctor, tmp_path):
    await chat.say(chat.users[0], chat.dm(chat.users[0]), "hello")
    assert (await doctor(platforms=account(chat))).code == 0
    assert [call.kind for call in chat.calls] == ["getMe", "getWebhookInfo"]
    assert [path.name for path in tmp_path.iterdir()] == ["gateway.yaml"]


@on(
    ("chat", "key", "wrong"),
    [
        (Telegram, "token", "4242:planted-wrong-secret"),
        (Discord, "token", "planted-wrong-secret"),
        (Slack, "bot_token", "xoxb-planted-wrong-secret"),
        (Slack, "app_token", "xapp-planted-wrong-secret"),
    ],
    indirect=["chat"],
)
async def test_a_wrong_token_is_named_and_never_shown(chat, key, wrong, doctor, kt):
    report = await doctor(platforms=account(chat, **{key: wrong}))
    [fault] = [finding for finding in report.findings if finding["level"] == "fault"]
    assert (report.code, fault["key"], bool(fault["fix"])) == (1, key, True)
    text = (await kt("doctor")).output
    assert fault["fix"] in text and text.endswith(f"Faults in: platform {chat.type}.\n")
    assert "planted" not in report.output + text


@EVERY_PLATFORM
async def test_a_platform_that_is_down_is_not_taken_for_a_wrong_token(chat, doctor):
    await chat.go_down()
    report = await doctor(platforms=account(chat))
    assert "Check the network" in report.said("fault", "platform")
    assert not any(finding["key"] for finding in report.findings)
    assert (getattr(chat, "token", None) or chat.bot_token) not in report.output
    await chat.come_back()


async def test_telegrams_privacy_mode_and_anothers_webhook_are_warnings(chat, doctor):
    chat.privacy, chat.updates.webhook = True, "https://other.example/planted-path"
    report = await doctor(platforms=account(chat))
    assert report.code == 0
    assert "/setprivacy" in report.said("warning") and "other.example" in report.said("warning")
    assert "planted" not in report.output and chat.updates.webhook


async def test_telegrams_webhook_mode_needs_a_public_address(chat, doctor):
    platforms = account(chat, mode="webhook")
    assert "http.public_url" in (await doctor(platforms=platforms)).said("fault")
    chat.updates.webhook = "https://bots.example/platforms/telegram"
    report = await doctor(
        platforms=platforms, http={"port": 0, "public_url": "https://bots.example"}
    )
    assert (report.code, report.said("warning", "platform")) == (0, "")


@on("chat", [Discord], indirect=True)
async def test_discords_intent_invitation_and_permissions(chat, doctor):
    chat.gateway.granted_intents, chat.interactions_url = 0, "https://other.example"
    chat.server_permissions -= {"attach_files", "view_channel"}
    report = await doctor(platforms=account(chat))
    assert f"applications/{chat.bot_id}/bot" in report.said("fault")
    assert "Interactions Endpoint URL" in report.said("warning")
    assert "lack View Channels, Attach Files ->" in report.said("warning")

    chat.kick()
    invitation = f"client_id={chat.bot_id}&scope=bot+applications.commands&permissions=309237746752"
    assert invitation in (await doctor()).said("warning")


@on("chat", [Slack], indirect=True)
async def test_slacks_scopes_are_judged_by_what_the_config_needs(chat, doctor):
    chat.scopes -= {"files:write", "usergroups:read", "pins:read"}
    report = await doctor(platforms=account(chat))
    assert report.code == 0
    assert report.said("warning", "slack").startswith("the app lacks files:write (for files) ->")

    chat.scopes -= {"im:history"}
    route = {"creature": "assistant", "awareness": "events"}
    report = await doctor(platforms=account(chat, allow="role:S1"), routes=[route])
    assert "without im:history, usergroups:read" in report.said("fault")
    assert "pins:read" in report.said("warning")


@on("kind", [Ollama, OldOllama, LlamaCpp, Vllm, OpenRouter])
async def test_a_context_that_is_smaller_than_the_gateway_thinks_is_a_fault(kind, doctor):
    async with kind() as server:
        server.respond = uses_its_tool
        entry = server.config(model="test-model")
        report = await doctor(models={"default": entry | {"context_window": 128_000}})
        assert "Set `context_window: 32768`" in report.said("fault")
        report = await doctor(models={"default": entry})
        assert (report.code, report.said("warning", "model")) == (0, "")
        report = await doctor(models={"default": entry | {"context_window": 32_768}})
        assert (report.code, report.said("warning", "model")) == (0, "")


async def test_a_context_that_is_unknown_or_cramped_is_a_warning(model, doctor):
    model.respond = uses_its_tool
    assert "128,000 tokens is assumed" in (await doctor(models={"default": model.config()})).said(
        "warning"
    )
    report = await doctor(models={"default": model.config(context_window=1500)})
    assert "of its 1,500 tokens" in report.said("warning")


async def test_a_model_that_ignores_or_refuses_tools(model, doctor):
    assert "did not call the tool" in (await doctor(models={"default": model.config()})).said(
        "warning"
    )
    model.respond = lambda request: fails(400, "no tools here") if request.tools else says("OK")
    assert "not when it is offered tools" in (await doctor()).said("fault")


async def test_a_creature_without_tools_has_none_tried(model, doctor, tmp_path):
    (tmp_path / "config.yaml").write_text("name: plain\n")
    report = await doctor(models={"default": model.config()}, creatures={"plain": "config.yaml"})
    assert (report.code, [request.tools for request in model.requests]) == (0, [[]])


async def test_a_fallback_does_not_hide_a_wrong_key_which_is_not_shown(model, doctor):
    async with AnthropicApi() as spare:
        spare.respond = uses_its_tool
        first = model.config(api_key="planted-wrong-key", fallback="spare")
        report = await doctor(models={"default": first, "spare": spare.config()})
    assert "Incorrect API key" in report.said("fault", "default")
    assert "calls tools" in report.said("ok", "spare")
    assert "planted" not in report.output


async def test_a_misspelt_model_gets_the_nearest_that_its_server_lists(doctor):
    async with Vllm() as server:
        server.respond = lambda _: fails(404, "The model does not exist.")
        report = await doctor(models={"default": server.config(model="tset-model")})
    assert "Did you mean `test-model`?" in report.said("fault")


async def test_checks_run_side_by_side(model, chat, doctor):
    asked = asyncio.Event()

    async def once_the_model_is_asked(form):
        await asked.wait()
        return chat.me

    chat.methods["getMe"] = once_the_model_is_asked
    model.respond = lambda _: asked.set() or says("OK")
    assert (await doctor(models={"default": model.config()}, platforms=account(chat))).code == 0


async def test_a_check_that_hangs_is_cut_off(model, doctor):
    model.script(dead())
    report = await doctor("--timeout", "0.3", models={"default": model.config()})
    assert "did not end within 0.3 s" in report.said("fault", "model")


async def test_mcp_servers_of_the_config_and_of_a_creature(doctor, tmp_path):
    leak = "import os, sys; sys.exit('refused ' + os.environ['API_KEY'])"
    own = {"name": "own", "command": sys.executable, "args": ["-c", leak]}
    (tmp_path / "config.yaml").write_text(
        json.dumps({"mcp_servers": own | {"env": {"API_KEY": "planted-mcp-secret"}}})
    )
    shared = {"name": "toy", "command": sys.executable, "args": ["-S", TOY]}
    report = await doctor(
        mcp_servers=shared, creatures={"a": "config.yaml", "b": "@builtin/assistant"}
    )
    assert report.said("ok", "MCP server toy").count("connected") == 1
    assert "refused [redacted]" in report.said("fault", "MCP server own")
    assert "planted" not in report.output


async def test_a_misspelt_rule_for_an_mcp_tool_is_a_warning(doctor, tmp_path):
    toy = {"name": "toy", "command": sys.executable, "args": ["-S", TOY]}
    creature = {"mcp_servers": toy, "require_approval": ["toy.delte", "toy.d*", "toy.freeze"]}
    (tmp_path / "config.yaml").write_text(json.dumps(creature))
    [said] = (await doctor(creatures={"a": "config.yaml"})).said("warning", "toy").splitlines()
    assert said.startswith("`toy.delte`") and said.endswith("Did you mean `toy.delete`?")


async def test_a_shell_without_its_sandbox_is_a_warning(doctor, monkeypatch, tmp_path):
    coder = {"coder": "@builtin/coder"}
    assert "it is off" in (await doctor(creatures=coder, sandbox="off")).said("warning", "sandbox")
    monkeypatch.setenv("PATH", str(tmp_path))
    said = (await doctor(creatures=coder)).said("warning", "sandbox")
    assert said.startswith("bubblewrap is not installed, so") and "-> Install bubblewrap" in said


@on("damage", ["a page", "the header", "all of it"])
async def test_a_damaged_database_is_found_and_left_as_it_is(damage, doctor, tmp_path):
    folder = DataFolder(tmp_path / "data")
    async with folder.store():
        pass
    with closing(sqlite3.connect(folder.database)) as database:
        [(page,)] = database.execute("SELECT rootpage FROM sqlite_master WHERE name = 'migrations'")
    with folder.database.open("r+b") as file:
        file.seek((page - 1) * 4096 if damage == "a page" else 0)
        file.write(b"\xff" * 64)
        if damage == "all of it":
            file.truncate(0)
    before = {path: path.read_bytes() for path in folder.path.iterdir()}
    assert "kt-gateway restore" in (await doctor(data_dir="data")).said("fault", "database")
    assert {path: path.read_bytes() for path in folder.path.iterdir()} == before


async def test_a_full_disk_a_taken_port_and_an_open_env_file(doctor, model, monkeypatch):
    usage = shutil.disk_usage(".")._replace(free=10**6)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    Path(".env").touch()
    Path(".env").chmod(0o644)
    report = await doctor(http={"port": model.port})
    assert "1.0 MB is free" in report.said("fault", "database")
    assert "another program has it" in report.said("fault", "http")
    assert "chmod 600" in report.said("warning", "config")


async def test_a_bad_config_exits_with_2_and_a_bad_creature_leaves_the_rest_checked(chat, doctor):
    report = await doctor(modles={})
    assert report.code == 2 and "Did you mean `models`?" in report.said("fault", "config")
    report = await doctor(creatures={"gone": "./gone"}, platforms=account(chat))
    assert report.code == 2 and chat.username in report.said("ok", "platform")


@pytest.mark.slow
async def test_a_clusters_node_is_not_judged_as_a_single_gateway(doctor, model):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        at = f"127.0.0.1:{deaf.getsockname()[1]}"
        cluster = {"database": f"postgresql://kt:planted-pass@{at}/kt", "temporal": at}
        report = await doctor(cluster=cluster, http={"port": model.port})
    assert "if this node is running" in report.said("warning", "http")
    assert "gateway.db" not in report.output and "planted" not in report.output
