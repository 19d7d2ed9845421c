"""What schedules, webhooks and API callers have in common."""

import json
from unittest.mock import patch

import aiohttp
import pytest
from aiohttp import web
from standardwebhooks import Webhook

from kt_engine.session.outputs import Output
from kt_gateway.config.destinations import parse_recipient
from tests.emulators.discord import Discord
from tests.emulators.models import calls, says
from tests.emulators.server import Server
from tests.emulators.slack import Slack
from tests.emulators.telegram import Telegram
from tests.gateway.running import result, submit
from tests.waiting import until
from tests.world import WORKER, heard, relay

everywhere = pytest.mark.parametrize("chat", [Telegram, Discord, Slack], indirect=True)
with_threads = pytest.mark.parametrize("chat", [Discord, Slack], indirect=True)
ALERT = {"session_name": "disk", "shares_thread": True}
SECRET = "whsec_c2lnbmluZy1rZXktZm9yLXRlc3Rz"


@with_threads
async def test_the_first_post_opens_a_thread_where_all_the_rest_happens(world, chat, model):
    await world.start(creatures=world.creature(require_approval="work"))
    model.respond = relay
    model.script(world.work.call)
    world.work.finish()
    await submit(world, chat.room, text="Disk is full", prompt="Look into it", **ALERT)
    thread = world.answered_at((await world.shows(chat.room, "Disk is full")).id)
    await world.shows(thread, "May I run")
    await chat.say(world.owner, thread, "!approve")
    await world.shows(thread, "got ")
    await submit(world, chat.room, text="Disk is fine", **ALERT)
    await world.shows(thread, "Disk is fine")
    await chat.say(world.ben, thread, "and why")
    await world.shows(thread, "re why")
    assert [post.text for post in chat.seen(chat.room)] == ["Disk is full"]
    context = heard(model.requests[-1])
    assert [context.count(t) for t in ("Disk is full", "Look into it", "Disk is fine")] == [1, 1, 1]


@everywhere
async def test_a_chat_hears_once_of_what_was_posted_in_it(world, chat, model):
    await world.start()
    await world.dm(world.ben, "hello")
    model.script(says("Shall I renew it?"))
    await submit(world, chat.dm(world.ben), prompt="Check the domain")
    await world.shows(chat.dm(world.ben), "Shall I renew it?")
    await world.settled()
    await world.dm(world.ben, "yes")
    await world.dm(world.ben, "thanks")
    context = heard(model.requests[-1])
    assert context.count("Shall I renew it?") == 1
    assert context.index("Shall I renew it?") < context.index("yes")
    await world.dm(world.cleo, "hello")
    assert "renew" not in heard(model.requests[-1])


@everywhere
async def test_a_run_has_the_audience_of_its_chat_and_of_none_if_it_has_two(world, chat):
    await world.start()
    await world.dm(world.ben, "hello")
    [(bens,)] = await world.store.database.query("SELECT audience_id FROM sessions")

    async def audience(*to):
        run = await result(world, await submit(world, *to, prompt="Go", session_name="same"))
        return (await world.store.sessions.get(run.session)).audience

    assert (await audience(chat.dm(world.ben))).id == bens
    assert (await audience(f"{chat.type}:{world.ben}")).id == bens
    assert (await audience(chat.room)).id == f"{chat.type}:{chat.room.chat}"
    assert (await audience(chat.dm(world.ben), chat.room)).kind == "service"


async def test_only_the_answer_is_posted_and_it_may_be_silence(world, chat, model):
    await world.start()
    world.work.finish()
    chatter = calls("work", gate=str(world.folder / "gate"))
    model.script(says("Let me look.") + chatter, says("[SILENT]"))
    run = await result(world, await submit(world, chat.room, prompt="Anything?"))
    await world.settled()
    assert (run.status, chat.seen(chat.room), world.work.runs) == ("silent", [], 1)
    assert run.tokens > 0


async def test_a_pool_runs_so_many_at_once_and_the_rest_survive_a_restart(world, chat, model):
    await world.start(scheduling={"max_concurrent": 2})
    model.respond = lambda request: relay(request) if request.messages[1:] else world.work.call
    runs = [await submit(world, prompt=f"Job {number}") for number in range(5)]
    await world.work.begun(2)
    assert await world.gateway.services.runs.table.backlogs() == {"schedules": 3}
    await world.start()
    world.work.finish()
    assert [(await result(world, run)).status for run in runs] == ["done"] * 5
    assert world.work.runs == 5


async def test_a_run_that_outlives_its_timeout_is_stopped_and_has_failed(world, chat, model):
    await world.start()
    model.script(world.work.call)
    run = await submit(world, chat.room, prompt="Go", timeout=100)
    await world.work.begun()
    world.clock.skip(101)
    assert (await result(world, run)).status == "failed"
    await world.shows(chat.room, "ran out of time")


async def test_a_key_counts_once_for_as_long_as_it_lasts(world):
    await world.start()
    once = {"prompt": "Go", "key": "d-7", "key_lasts": 60}
    first = await submit(world, **once)
    await world.start()
    assert await submit(world, **once) == first
    world.clock.skip(61)
    assert await submit(world, **once) != first


class Receiver(Server):
    def __init__(self):
        super().__init__()
        self.tries, self.statuses = [], [500, 503]
        self.app.router.add_post("/in", self.take)

    async def take(self, request):
        self.tries.append((await request.read(), dict(request.headers)))
        return web.Response(status=self.statuses.pop(0) if self.statuses else 204)


@pytest.mark.sqlite
async def test_a_url_gets_a_signed_post_until_it_takes_it(world, chat):
    async with Receiver() as receiver:
        url = f"{receiver.url}/in?key=part-of-the-address"
        hook = {"cron": "0 0 29 2 *", "prompt": "Go", "deliver_to": {"url": url, "secret": SECRET}}
        await world.start(schedules={"rare": hook})
        run = await submit(world, url, chat.room, prompt="Say cheese")
        await until(lambda: receiver.tries)
        await world.start()
        await world.clock.skip_until(lambda: receiver.tries[2:], step=0.1)
        await world.shows(chat.room, "re cheese")
        await world.settled()
    assert len(receiver.tries) == 3
    [event] = {json.dumps(Webhook(SECRET).verify(*attempt)) for attempt in receiver.tries}
    assert json.loads(event)["type"] == "run.done"
    assert json.loads(event)["data"].items() >= {"run": run, "text": "re cheese"}.items()
    assert len({headers["webhook-id"] for _, headers in receiver.tries}) == 1
    stored = b"".join(f.read_bytes() for f in (world.folder / "data").glob("gateway.db*"))
    assert b"re cheese" in stored
    assert b"part-of-the-address" not in stored


async def test_a_post_that_comes_as_its_urls_worker_ends_is_sent(world):
    close, outbox = aiohttp.ClientSession.close, []

    async def close_as_a_post_comes(session):
        if outbox:
            await world.store.database.commit(outbox.pop())
        await close(session)

    async with Receiver() as receiver:
        receiver.statuses, url = [], f"{receiver.url}/in"
        await world.start(
            schedules={"rare": {"cron": "0 0 29 2 *", "text": "Go", "deliver_to": url}}
        )
        [address] = world.gateway.services.dispatcher.rules.callbacks
        outbox += [world.store.outbox.post(address, Output(text)) for text in ("2", "1")]
        with patch.object(aiohttp.ClientSession, "close", close_as_a_post_comes):
            await world.store.database.commit(outbox.pop())
            await until(lambda: receiver.tries[1:])
    assert [body for body, _ in receiver.tries] == [b"1", b"2"]


async def test_a_dead_target_is_reported_without_what_was_meant_for_it(world, chat):
    await world.start()
    [owner] = await world.gateway.services.targets.resolve(
        [parse_recipient("telegram:" + world.owner)]
    )
    run = await submit(world, "telegram:-100999", text="for your eyes", report_to=[owner.address])
    told = await world.shows(chat.dm(world.owner), "could not be delivered")
    assert "for your eyes" not in told.text

    async def has_failed():  # The notice is committed first.
        return (await result(world, run)).status == "failed"

    await until(has_failed)


async def test_a_run_lasts_as_long_as_its_background_job(world, chat, model):
    job = {"name": "work", "module": f"{WORKER}/tools.py", "background": True}
    await world.start(creatures=world.creature(tools=[job]))
    begin = calls("work", gate=str(world.folder / "gate"), background=True)
    model.script(begin, says("[SILENT]"), begin, says("[SILENT]"), says("The real answer"))
    runs = []
    for number, timeout in enumerate((100, 1000), 1):
        runs.append(await submit(world, chat.room, prompt="Go", timeout=timeout))
        await world.work.begun(number)
        await until(lambda n=number: len(model.requests) == 2 * n and not model.active)
    world.clock.skip(101)
    await world.shows(chat.room, "ran out of time")
    await until(
        lambda: world.store.database.query("SELECT 1 FROM events WHERE body LIKE '%stopped%'")
    )
    world.work.finish()
    ended = [await result(world, run) for run in runs]
    assert [(r.status, r.reply) for r in ended] == [("failed", ""), ("done", "The real answer")]


@pytest.mark.parametrize(("command", "answer"), [("stop", "Stopped."), ("pause", "keep quiet")])
async def test_an_owner_stops_a_run_in_its_chat(world, chat, model, command, answer):
    await world.start()
    model.script(world.work.call)
    run = await submit(world, chat.room, prompt="Go")
    await world.work.begun()
    assert "Only whoever asked" in await world.command(world.ben, chat.room, "stop")
    assert answer in await world.command(world.owner, chat.room, command)
    assert (await result(world, run)).status == "stopped"


@pytest.mark.parametrize("chat", [Discord], indirect=True)
@pytest.mark.parametrize("fate", ["locked", "deleted"])
async def test_an_alert_arrives_though_its_thread_is_no_more(world, chat, fate):
    await world.start()
    await submit(world, chat.room, text="One", **ALERT)
    thread = world.answered_at((await world.shows(chat.room, "One")).id)
    await world.settled()
    chat.archive(thread, locked=True) if fate == "locked" else chat.delete_channel(thread)
    await submit(world, chat.room, text="Two", **ALERT)
    await world.shows(chat.room, "Two")


@pytest.mark.parametrize("chat", [Slack], indirect=True)
async def test_a_person_s_turn_in_one_thread_holds_up_no_other_alert(world, chat, model):
    await world.start(
        creatures=world.creature(require_approval="work"), scheduling={"max_concurrent": 1}
    )
    await submit(world, chat.room, text="Alert", prompt="one", **ALERT)
    thread = world.answered_at((await world.shows(chat.room, "Alert")).id)
    await world.shows(thread, "re one")
    model.script(world.work.call)
    await chat.say(world.ben, thread, "restart it")
    await world.shows(thread, "May I run")
    behind = await submit(world, chat.room, prompt="two", **ALERT)
    assert (await result(world, await submit(world, prompt="other"))).status == "done"
    await chat.say(world.owner, thread, "!deny")
    assert (await result(world, behind)).reply == "re two"
    await world.settled()
    await world.ask(world.owner, thread, "!new")
    assert "We are back" in await world.ask(world.owner, thread, "!resume")


@pytest.mark.parametrize("chat", [Slack], indirect=True)
async def test_a_thread_opens_no_creature_that_the_routes_keep_for_others(world, chat, model):
    creatures = {"worker": WORKER, "admin": world.creature(system_prompt="ADMIN")["worker"]}
    routes = [{"who": world.owner, "creature": "admin"}, {"creature": "worker"}]
    await world.start(creatures=creatures, routes=routes)
    await submit(world, chat.room, text="Alert", creature="admin")
    thread = world.answered_at((await world.shows(chat.room, "Alert")).id)
    await world.settled()
    for user, is_admin in ((world.ben, False), (world.owner, True)):
        await world.ask(user, thread, "hello", mention=True)
        assert ("ADMIN" in model.requests[-1].system) is is_admin


@pytest.mark.parametrize("chat", [Slack], indirect=True)
async def test_a_new_thread_hears_both_ends_of_a_fresh_post_and_no_stale_one(world, chat, model):
    await world.start()
    for text in ("Ancient", "Report: " + "a line. " * 900 + "Shall I renew it?"):
        world.clock.skip(2 * 86400)
        await submit(world, chat.room, text=text)
        await world.settled()
    await world.shows(
        world.answered_at(await chat.say(world.ben, chat.room, "yes", mention=True)), "re yes"
    )
    context = heard(model.requests[-1])
    assert "Report: " in context and "renew it?" in context and "Ancient" not in context


async def test_an_outage_does_not_count_against_a_run_s_time(world, model):
    await world.start()
    model.script(world.work.call)
    run = await submit(world, prompt="Go", timeout=100)
    await world.work.begun()
    await world.stop()
    world.clock.skip(1000)
    await world.start()
    assert (await result(world, run)).status == "done"
