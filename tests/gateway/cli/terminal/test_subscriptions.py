"""Signing in to a subscription, keeping it fresh, and whom it serves."""

import asyncio
import os
import socket
import stat
import sys
from unittest.mock import patch
from urllib.error import HTTPError
from urllib.request import urlopen

import pytest
from PIL import Image
from typer.testing import CliRunner

import kt_engine
from kt_engine.models.model import ModelError
from kt_engine.models.saved import Saved, logins_folder
from kt_engine.runtime.subscriptions import Codex, Copilot, logins
from kt_engine.store.sqlite import Sqlite
from kt_engine.util.clock import Clock
from kt_gateway.cli import app
from tests.emulators.models import calls, fails, frames, says, thinks
from tests.emulators.models.subscriptions import CALLBACK, USER_CODE, CodexApi, CopilotApi
from tests.end_to_end.process import COMMAND
from tests.engine.packages.making import git, index, write
from tests.gateway.core.test_outages import DELAYED, Provider, comes
from tests.gateway.web.api.client import BEARER, reply
from tests.gateway.web.api.test_mcp import over_http, said
from tests.gateway.web.terrarium.menagerie import creatures
from tests.gateway.webhooks.sending import hook, post
from tests.visitors import visiting
from tests.waiting import until


class InstantClock(Clock):
    slept = 0

    def now(self):
        return self.slept

    async def sleep(self, seconds):
        self.slept += seconds


@pytest.fixture
async def codex(tmp_path, monkeypatch):
    async with CodexApi() as api:
        monkeypatch.setenv("KT_LOGIN_SERVER", api.url)
        monkeypatch.chdir(tmp_path)
        yield api
    assert api.violations == []


@pytest.fixture
async def copilot(tmp_path, monkeypatch):
    async with CopilotApi() as api:
        monkeypatch.setenv("KT_LOGIN_SERVER", api.url)
        monkeypatch.chdir(tmp_path)
        yield api
    assert api.violations == []


async def kt(line, code=0):
    result = await asyncio.to_thread(CliRunner().invoke, app, line.split())
    assert result.exit_code == code and "Traceback" not in result.output, result.output
    return result.output


async def output_of(*command, typed=b""):
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(*command, stdin=pipe, stdout=pipe, stderr=pipe)
    output, errors = await process.communicate(typed)
    assert process.returncode == 0, errors.decode()
    return output.decode()


async def answer(tmp_path, **keys):
    folder = write(tmp_path / "mine", {"config.yaml": {"tools": ["glob"], **keys}})
    async with await kt_engine.Agent.build(folder) as agent:
        return (await agent.run("hi")).text


@pytest.mark.slow
async def test_three_commands_lead_from_nothing_to_a_published_creatures_answer(codex, tmp_path):
    files = {"kohaku.yaml": {"name": "kt-biome"}, "creatures/swe/config.yaml": {"name": "swe"}}
    git(repo := write(tmp_path / "repo", files), "init", "-b", "main")
    git(repo, "add", ".")
    git(repo, "commit", "-m", "First")
    os.environ["KT_MARKETPLACE_SOURCES"] = index(
        tmp_path / "shop", repo, {"tag": "main"}, name="kt-biome"
    )
    visit = "import sys, urllib.request as web; web.urlopen(sys.argv[1])"
    os.environ["BROWSER"] = f"{sys.executable} -c '{visit}' %s"
    codex.script(says("Ready to work."))

    assert "It is the default" in await output_of(COMMAND, "login", "codex")
    assert f"from {repo}" in await output_of(COMMAND, "install", "@kt-biome")
    talk = await output_of(COMMAND, "run", "@kt-biome/creatures/swe", typed=b"hello\n")
    assert "Ready to work." in talk and codex.requests[0].body["model"] == "codex-best"


async def test_a_browsers_sign_in_can_be_refused_and_takes_no_other_visit(codex, monkeypatch):
    statuses = []

    def browse(url):
        try:
            urlopen(f"{CALLBACK}?code=stale&state=other")
        except HTTPError as error:
            statuses.append(error.code)
            error.close()
        urlopen(url).close()

    monkeypatch.setattr("webbrowser.open", browse)
    codex.denies = True
    assert "refused: access_denied" in await kt("login codex", code=1)
    assert (statuses, Saved.read().models) == ([400], {})
    with socket.create_server(("127.0.0.1", 1455)):
        assert "add `--device`" in await kt("login codex", code=1)


async def test_a_device_code_gives_a_private_sign_in_that_auth_mode_uses(codex, tmp_path, model):
    await kt("config llm add first --provider ollama --model m")
    shown = await kt("login codex --device")
    assert f"{codex.url}/codex/device and enter the code {USER_CODE}" in shown
    assert "kt run --llm codex" in shown and Saved.read().models["codex"].context_window == 272_000
    assert stat.S_IMODE(logins_folder().stat().st_mode) == 0o700
    stored = b"".join(f.read_bytes() for f in logins_folder().parent.rglob("*") if f.is_file())
    assert codex.key.encode() not in stored and codex.refresh_token.encode() not in stored

    codex.script(thinks("Look.") + calls("glob", pattern="*"), says("Seen."))
    assert await answer(tmp_path, auth_mode="codex-oauth", temperature=1, max_tokens=9) == "Seen."
    assert codex.requests[-1].reasoning == ["Look."]
    await answer(tmp_path, auth_mode="codex-oauth", model="another")
    assert [r.body["model"] for r in codex.requests] == ["codex-best", "codex-best", "another"]

    model.key, url = None, f"{model.url}/v1"
    await answer(tmp_path, llm="codex", base_url=url)
    await answer(tmp_path, auth_mode="codex-oauth", model="m", base_url=url)
    assert [request.headers.get("Authorization") for request in model.requests] == [None, None]
    assert "no address" in await kt(
        f"config llm add x --provider codex --model m --base-url {url}", 2
    )

    assert "is deleted" in await kt("login codex --remove")
    with pytest.raises(kt_engine.errors.TurnError, match="kt login codex"):
        await answer(tmp_path, llm="codex")


async def test_a_rejected_token_is_refreshed_once_and_an_ended_sign_in_says_what_to_do(
    codex, tmp_path
):
    await kt("login codex --device")
    codex.key = "withdrawn"
    assert (await answer(tmp_path), codex.refreshes) == ("ok", 1)
    codex.key = codex.refresh_token = "withdrawn"
    with pytest.raises(kt_engine.errors.TurnError, match=r"has ended.*kt login codex"):
        await answer(tmp_path)


async def test_a_token_that_a_streams_first_event_rejects_is_refreshed(
    codex, tmp_path, monkeypatch
):
    monkeypatch.setattr(codex.Writer, "start", lambda _: ())
    await kt("login codex --device")
    codex.script(frames(b'data: {"error": {"type": "authentication_error"}}\n\n'))
    assert (await answer(tmp_path), codex.refreshes) == ("ok", 1)


async def test_a_refresh_outlasts_an_outage_and_a_caller_that_stops(codex):
    codex.lifetime = 60
    await kt("login codex --device")
    codex.lifetime = 3600
    await codex.go_down()
    with pytest.raises(ModelError, match="connection failed"):
        await logins.current("codex")
    await codex.come_back()
    call = asyncio.create_task(logins.current("codex"))
    while not codex.refreshes:
        await asyncio.sleep(0)
    call.cancel()
    assert ((await logins.current("codex")).access_token, codex.refreshes) == (codex.key, 1)


async def test_calls_that_overlap_open_the_vault_once(codex):
    await kt("login codex --device")
    with patch.object(Sqlite, "open", wraps=Sqlite.open) as opened:
        found = await asyncio.gather(*(logins.current("codex") for _ in range(10)))
    assert {login.access_token for login in found} == {codex.key} and opened.call_count == 1


@pytest.mark.slow
async def test_processes_that_find_the_token_old_refresh_it_once(codex):
    codex.lifetime = 60
    await kt("login codex --device")
    codex.lifetime = 3600
    program = (
        "import asyncio, sys; from kt_engine.runtime.subscriptions import logins;"
        "print(flush=True); sys.stdin.read();"
        "print(asyncio.run(logins.current('codex')).access_token)"
    )
    pipes = dict.fromkeys(["stdin", "stdout"], asyncio.subprocess.PIPE)
    processes = [
        await asyncio.create_subprocess_exec(sys.executable, "-c", program, **pipes)
        for _ in range(4)
    ]
    for process in processes:
        await process.stdout.readline()
    ends = await asyncio.gather(*(process.communicate(b"go") for process in processes))
    assert ({out.decode().strip() for out, _ in ends}, codex.refreshes) == ({codex.key}, 1)


async def test_copilot_answers_at_the_address_that_its_token_names(copilot, tmp_path):
    assert USER_CODE in await kt("login copilot")
    copilot.key = "withdrawn"
    copilot.script(calls("glob", pattern="*"), says("Seen."))
    assert await answer(tmp_path) == "Seen."
    sent = [(r.body["model"], r.headers["X-Initiator"]) for r in copilot.requests]
    assert sent == [("copilot-usual", "user"), ("copilot-usual", "agent")]

    Image.new("RGB", (8, 8)).save(tmp_path / "dot.png")
    copilot.script(calls("read", path="dot.png"))
    await answer(tmp_path, tools=["read"])
    assert copilot.requests[-1].images == 1

    copilot.polls = ["access_denied"]
    assert "refused: access_denied" in await kt("login copilot", code=1)
    copilot.is_subscribed = False
    assert "no Copilot" in await kt("login copilot", code=1)
    assert await answer(tmp_path) == "ok"


async def test_polling_keeps_to_the_interval_and_ends_with_the_code(codex, copilot):
    clock = InstantClock()
    copilot.now, copilot.interval = clock.now, 5
    copilot.polls = ["authorization_pending", "slow_down", "authorization_pending"]
    await Copilot(copilot.url, clock).sign_in(print, by_code=True)
    assert clock.slept == 5 + 5 + 10 + 10

    copilot.polls, codex.polls_before_entry = ["expired_token"], 9
    late = InstantClock()
    late.now = iter([0, 0, 901]).__next__
    for service in (Copilot(copilot.url, clock), Codex(codex.url, late)):
        with pytest.raises(ModelError, match="not finished in time"):
            await service.sign_in(print, by_code=True)


@pytest.mark.slow
async def test_on_a_gateway_others_are_refused_or_get_the_fallback(codex, world, model):
    await kt("login codex --device")
    codex.respond, model.respond = (lambda _: says("personal")), (lambda _: says("shared"))
    await world.start(models={"default": codex.config()})
    assert "only my owners" in await world.dm(world.ben, "hi")
    assert await world.dm(world.owner, "hi") == "personal"

    await world.start(models={"default": model.config(fallback="mine"), "mine": codex.config()})
    model.script(*[fails(400, "No.")] * 2)
    assert await world.dm(world.owner, "hi") == "personal"
    await world.dm(world.ben, "hi")
    assert (len(codex.requests), len(model.requests)) == (2, 2)


@pytest.mark.slow
async def test_every_way_in_reaches_the_subscription_only_for_an_owner(codex, api, world, model):
    await kt("login codex --device")
    chat, to_owner = world.chat, f"telegram:{world.chat.dm(world.owner).chat}"
    await api.start(
        models={"default": codex.config(fallback="shared"), "shared": model.config()},
        creatures=world.creature(subagents="critic", tools=["add_schedule"]),
        schedules={"rare": {"cron": "0 0 29 2 *", "prompt": "Go"}},
        webhooks={"build": hook(deliver_to=to_owner)},
    )

    async def served(action, at_least=1):
        """Which of the two answered the calls that the action led to."""
        codex.requests.clear(), model.requests.clear()
        await action
        await until(lambda: len(codex.requests + model.requests) >= at_least)
        await world.at_rest()
        return [server for server in (codex, model) if server.requests]

    async def later(seconds):
        world.clock.skip(seconds)

    reminder = calls("add_schedule", when="in 2 hours", prompt="Stretch")
    for user, server in ((world.owner, codex), (world.ben, model)):
        server.script(calls("critic", task="check"), says("sound"), says("Checked."))
        assert await served(world.dm(user, "check"), at_least=3) == [server]
        server.script(reminder)
        assert await served(world.dm(user, "remind me"), at_least=2) == [server]
        assert await served(later(7300)) == [server]
        assert await served(chat.say(user, chat.dm(user), "/compact")) == [server]
        assert await served(world.dm(user, "again")) == [server]
        assert await served(kt("eval worker --replay=1 --json")) == [server]

    assert await served(reply(api, "hi")) == [codex]
    assert await served(reply(api, "hi", user="visitor")) == [model]
    assert await served(api.post("/api/schedules/rare/run", 202)) == [codex]
    assert await served(post(world, "build", {"word": "cheese"})) == [model]


@pytest.fixture
async def both(codex, world):
    """A value for `models`: the subscription, and a shared model behind it."""
    await kt("login codex --device")
    codex.respond, world.model.respond = (lambda _: says("personal")), (lambda _: says("shared"))
    return {"default": codex.config(fallback="shared"), "shared": world.model.config()}


@pytest.mark.slow
async def test_a_teams_members_go_by_whoever_asked_the_team(both, codex, world, model):
    await world.start(models=both, creatures=creatures(world.folder, team="worker"))
    assert "personal" in await world.dm(world.owner, "hi")
    assert "shared" in await world.dm(world.ben, "hi")
    await world.at_rest()
    assert (len(codex.requests), len(model.requests)) == (2, 2)


@pytest.mark.slow
async def test_in_the_browser_it_serves_the_operator_and_no_member(both, codex, world):
    async with visiting(world) as site:
        await site.start(models=both)
        member = await site.member("mia")
        assert "shared" in (await member.send("hi")).text
        await (await member.chat()).ask("hi", "shared")
        assert codex.requests == []
        await (await (await site.operator()).chat()).ask("hi", "personal")


@pytest.mark.slow
async def test_over_mcp_it_serves_the_operator_and_no_front_ends_user(both, api, monkeypatch):
    await api.start(http={"mcp": True, "user_header": "X-User"}, models=both)
    async with over_http(api) as client:
        assert await said(client, message="hi") == "personal"
    monkeypatch.setitem(BEARER, "X-User", "visitor")
    async with over_http(api) as client:
        assert await said(client, message="hi") == "shared"


@pytest.mark.slow
async def test_an_outage_of_the_shared_model_delays_no_owner(both, codex, world, chat):
    shared = Provider(world)
    both["shared"]["retry_policy"] = {"max_retries": 0}
    await world.start(models=both)
    assert DELAYED in await world.dm(world.ben, "one")
    await world.clock.skip_until(lambda: len(shared.probes) > 3)
    assert codex.requests == []
    await chat.say(world.owner, chat.dm(world.owner), "hi")
    await world.shows(chat.dm(world.owner), "personal")
    await comes(world, chat.dm(world.owner), "default (for non-owners)")
    assert not any(DELAYED in text for text in chat.texts(chat.dm(world.owner)))
    shared.mend()
    await comes(world, chat.dm(world.ben), "re one")
    assert len(codex.requests) == 1


async def test_check_warns_until_someone_has_signed_in(codex, world):
    world.configure(models={"default": codex.config()})
    check, warning = f"check --config {world.folder}/gateway.yaml", "Run `kt login codex`"
    assert warning in await kt(check) and warning in await kt(f"{check} @builtin/coder")
    assert not logins_folder().exists()
    await kt("login codex --device")
    assert warning not in await kt(check)
    await kt("login codex --remove")
    assert warning in await kt(check)
