"""A changed config or creature is taken up with no restart."""

import asyncio
import queue
import signal
from unittest.mock import patch

import aiohttp
import pytest

from kt_adapters import Unreachable
from kt_engine.session.outputs import Output
from kt_engine.store.store import Store
from kt_engine.util.background import in_background
from kt_gateway.app.accounts import open_accounts
from kt_gateway.core.leases import SoleLeases
from kt_gateway.db.addresses import address_of
from tests.emulators.discord import Discord
from tests.emulators.models import ChatApi, calls, says
from tests.end_to_end.process import Process
from tests.waiting import SkippingClock, until
from tests.world import relay

pytestmark = pytest.mark.sqlite

EVENTS = queue.Queue()
TOOL = "import kt_engine as kt\n\n@kt.tool\ndef version():\n    return '{}'\n"


async def noticed(world):
    """Let time pass until the gateway has taken up an edit by itself."""
    reloaded = world.gateway.services.reloaded
    await world.clock.skip_until(reloaded.is_set, step=0.4)


async def test_an_edit_of_a_prompt_a_tool_or_the_config_is_noticed(world, model):
    own_tool = {"name": "version", "module": "mine.py"}
    creatures = world.creature(system_prompt_file="prompt.md", tools=[own_tool])
    (prompt := world.folder / "creature/prompt.md").write_text("Be brief.")
    (tool := world.folder / "creature/mine.py").write_text(TOOL.format(1))
    await world.start(creatures=creatures)
    model.respond = lambda r: relay(r) if r.messages[-1][0] == "tool" else calls("version")
    assert await world.dm(world.ben, "go") == "got 1"
    tool.write_text(TOOL.format(2))
    await noticed(world)
    assert await world.dm(world.ben, "go") == "got 2"
    prompt.write_text("Be kind.")
    await noticed(world)
    await world.dm(world.ben, "go")
    assert "Be kind." in model.requests[-1].system
    world.configure(creatures=creatures, account={"allow": world.cleo})
    await noticed(world)
    assert "pair" in await world.dm(world.ben, "go")


async def test_a_running_turn_ends_as_it_began(world, chat, model):
    await world.start()
    model.script(world.work.call, says("from the old model"))
    await chat.say(world.ben, chat.dm(world.ben), "go")
    await world.work.begun()
    async with ChatApi() as other:
        other.respond = lambda request: says("from the new model")
        creatures = world.creature(no_inherit="tools")
        world.configure(models={"default": other.config()}, creatures=creatures)
        assert await world.gateway.reloader.reload() is None
        assert await world.dm(world.cleo, "go") == "from the new model"
        world.work.finish()
        await world.shows(chat.dm(world.ben), "from the old model")
        assert await world.dm(world.ben, "go") == "from the new model"
        assert model.requests[-1].tools and not other.requests[-1].tools
        await world.stop()


async def test_only_the_accounts_that_changed_reconnect(world, chat):
    await world.start()
    adapter = world.accounts["telegram"].adapter
    async with Discord() as discord:
        added = {"discord": discord.config() | {"allow": "*"}}
        world.configure(platforms=added, account={"block": world.cleo})
        await world.gateway.reloader.reload()
        await until(lambda: discord.connected)
        await discord.say(user := discord.users[0], discord.dm(user), "hello there")
        await world.shows(discord.dm(user), "re there", discord)
        world.configure()
        await world.gateway.reloader.reload()
        await until(lambda: not discord.connected)
    assert world.accounts["telegram"].adapter is adapter and "discord" not in world.accounts
    assert await world.dm(world.cleo, "go") == "re go"


async def test_a_waiting_reply_fails_when_its_account_is_removed(world):
    async with Discord() as discord:
        await world.start(platforms={"discord": discord.config()})
        to, outbox = address_of("discord", discord.dm(discord.users[0])), world.store.outbox
        with patch.object(world.accounts["discord"].adapter, "send", side_effect=Unreachable("no")):
            await world.store.database.commit(outbox.post(to, Output("Hello")))
            world.configure()
            await world.gateway.reloader.reload()
    assert await world.store.database.query("SELECT state FROM outbox") == [("failed",)]


@pytest.mark.parametrize(
    ("edit", "why"),
    [
        (lambda text: text + "budgtes: {}", "budgtes: unknown key"),
        (lambda text: text + "timezone: ${NO_SUCH_ZONE}", "NO_SUCH_ZONE is not set"),
        (
            lambda text: text.replace("port: 0", "port: 1"),
            "http.port: changing this takes a restart",
        ),
        (lambda text: "", "takes a restart"),
    ],
)
async def test_a_bad_edit_keeps_the_old_config_and_says_why_once(world, chat, edit, why):
    await world.start()
    good = (file := world.folder / "gateway.yaml").read_text()
    file.write_text(edit(good))
    await world.clock.skip_until(lambda: chat.seen(chat.dm(world.owner)), step=0.4)
    world.clock.skip(5)
    assert await world.dm(world.ben, "go") == "re go"
    [told] = chat.texts(chat.dm(world.owner))
    assert why in told and "gateway.yaml" in told
    file.write_text(good)
    await noticed(world)


async def test_schedules_webhooks_and_budgets_follow(world, chat):
    to = {"deliver_to": f"telegram:{world.ben}"}
    await world.start(schedules={"old": {"every": "1h", "text": "old news", **to}})
    world.configure(
        schedules={"new": {"every": "1h", "text": "new news", **to}},
        webhooks={"ping": {"verify": "bearer", "secret": "a-long-secret", "text": "pinged", **to}},
        budgets={"total": {"tokens_per_day": 0}},
    )
    await world.gateway.reloader.reload()
    assert "budget" in await world.dm(world.ben, "go")
    async with aiohttp.ClientSession(headers={"Authorization": "Bearer a-long-secret"}) as http:
        assert (await http.post(f"{world.gateway.url}/hooks/ping", json={})).status == 202
    world.clock.skip(3601)
    await world.shows(chat.dm(world.ben), "new news")
    await world.settled()
    assert chat.texts(chat.dm(world.ben))[1:] == ["pinged", "new news"]


@pytest.mark.slow
async def test_sighup_rereads_the_env_file_where_files_are_not_watched(world, model):
    (env := world.folder / ".env").write_text("MODEL_KEY=a-wrong-key-0123")
    world.configure(models={"default": model.config(api_key="${MODEL_KEY}")}, watch_files=False)
    async with Process(world.folder) as gateway:
        env.write_text(f"MODEL_KEY={model.key}")
        assert "when it is back" in await world.dm(world.ben, "go")
        gateway.process.send_signal(signal.SIGHUP)
        await world.shows(world.chat.dm(world.ben), "re go")
        gateway.process.terminate()
        assert await asyncio.wait_for(gateway.process.wait(), 20) == 0


async def test_a_refused_edit_leaves_the_old_code_and_variables(world, model, monkeypatch):
    monkeypatch.delenv("GREETING", raising=False)
    creatures = world.creature(tools=[{"name": "greet", "module": "mine.py"}])
    (world.folder / "creature/beside.py").write_text("from os import environ")
    (world.folder / "creature/mine.py").write_text(
        "def greet():\n    from . import beside\n    return beside.environ['GREETING']"
    )
    (env := world.folder / ".env").write_text("GREETING=hello")
    await world.start(creatures=creatures)
    env.write_text("GRETING=hello")
    (world.folder / "creature/config.yaml").write_text("tols: []")
    assert await world.gateway.reloader.reload()
    model.respond = relay
    model.script(calls("greet"))
    assert await world.dm(world.ben, "go") == "got hello"


async def test_a_trigger_that_blocks_a_thread_loses_no_event(world, chat):
    to = f"telegram:{world.ben}"
    creatures = world.creature(triggers=[{"module": "feed.py", "class": "Feed", "deliver_to": to}])
    (world.folder / "creature/feed.py").write_text(
        f"from {__name__} import EVENTS\n"
        "class Feed:\n    def wait_for_trigger(self):\n        return EVENTS.get()"
    )
    await world.start(creatures=creatures)
    for _ in range(3):
        await world.dm(world.cleo, "go")
        await world.gateway.reloader.reload()
    for number in range(6):
        EVENTS.put(f"event{number}")
    await until(lambda: len(chat.seen(chat.dm(world.ben))) == 6)
    EVENTS.put(None)


async def test_a_former_owner_is_told_nothing_of_webhooks(world, chat):
    hooks = {"h": {"verify": "bearer", "secret": "a-long-secret", "prompt": "{{ body.gone }}"}}
    await world.start(webhooks=hooks)
    world.configure(webhooks=hooks, account={"owners": world.ben})
    await world.gateway.reloader.reload()
    async with aiohttp.ClientSession(headers={"Authorization": "Bearer a-long-secret"}) as http:
        assert (await http.post(f"{world.gateway.url}/hooks/h", json={})).status == 422
    await world.shows(chat.dm(world.ben), "gone")
    assert not chat.seen(chat.dm(world.owner))


async def test_a_duty_that_breaks_is_logged_and_begun_again(caplog):
    starts, store = [], Store(None, SkippingClock())

    async def duty(hold):
        starts.append(hold)
        raise RuntimeError("it broke")

    async with in_background(SoleLeases(store).whenever_held("a duty", duty)):
        await store.clock.skip_until(lambda: starts[1:])
    assert "it broke" in caplog.text


async def test_an_edit_that_is_being_reloaded_is_not_reloaded_again(world, caplog):
    caplog.set_level("INFO")
    await world.start()
    reloader, may_go_on = world.gateway.reloader, asyncio.Event()

    async def slowly(*arguments):
        await may_go_on.wait()
        return await open_accounts(*arguments)

    world.configure(route={"busy": "queue"})
    with patch("kt_gateway.app.reloading.open_accounts", slowly):
        publishing, later = asyncio.create_task(reloader.reload()), world.clock.now() + 10
        await world.clock.skip_until(lambda: world.clock.now() > later)
        may_go_on.set()
        await publishing
    await reloader.reload()  # It queues behind any that the watcher has begun.
    assert caplog.messages.count("Reloaded") == 2
