"""What schedules, webhooks and API callers have in common."""

import json

import pytest
from aiohttp import web
from standardwebhooks import Webhook

from kt_engine.session.parties import Principal
from kt_gateway.config.destinations import parse_recipient
from kt_gateway.runs.order import Order
from tests.emulators.discord import Discord
from tests.emulators.models import calls, says
from tests.emulators.server import Server
from tests.emulators.slack import Slack
from tests.emulators.telegram import Telegram
from tests.waiting import until
from tests.world import heard, relay

everywhere = pytest.mark.parametrize("chat", [Telegram, Discord, Slack], indirect=True)
with_threads = pytest.mark.parametrize("chat", [Discord, Slack], indirect=True)
SECRET = "whsec_c2lnbmluZy1rZXktZm9yLXRlc3Rz"


async def submit(world, *to, **fields):
    services = world.gateway.services
    named = [t if isinstance(t, str) else f"{world.chat.type}:{t.chat}" for t in to]
    targets = await services.targets.resolve(map(parse_recipient, named))
    defaults = {"creature": "worker", "pool": "schedules", "thread": True}
    principal = Principal("webhook", "webhook:alerts", "alerts")
    order = Order(principal=principal, targets=targets, **defaults | fields)
    return (await services.runs.submit(order)).run


async def result(world, run):
    run = await world.gateway.services.runs.result(run, 20)
    assert run.is_over
    return run


@with_threads
async def test_the_first_post_opens_a_thread_where_all_the_rest_happens(world, chat, model):
    await world.start(creatures=world.creature(require_approval="work"))
    model.respond = relay
    model.script(world.work.call)
    world.work.finish()
    alert = {"session_name": "disk", "shares_thread": True}
    await submit(world, chat.room, text="Disk is full", prompt="Look into it", **alert)
    thread = world.answered_at((await world.shows(chat.room, "Disk is full")).id)
    await world.shows(thread, "May I run")
    await chat.say(world.owner, thread, "!approve")
    await world.shows(thread, "got ")
    await submit(world, chat.room, text="Disk is fine", **alert)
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
    assert await world.gateway.services.runs.ledger.backlogs() == {"schedules": 3}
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


async def test_a_dead_target_is_reported_without_what_was_meant_for_it(world, chat):
    await world.start()
    [owner] = await world.gateway.services.targets.resolve(
        [parse_recipient("telegram:" + world.owner)]
    )
    run = await submit(world, "telegram:-100999", text="for your eyes", report_to=[owner.address])
    told = await world.shows(chat.dm(world.owner), "could not be delivered")
    assert "for your eyes" not in told.text
    assert (await result(world, run)).status == "failed"
