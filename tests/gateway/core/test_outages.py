"""Accepted work waits for a model that is down or limited, and is not dropped."""

import asyncio

import pytest
from typer.testing import CliRunner

from kt_engine.runtime.runner import LocalRunner
from kt_gateway.cli import app
from kt_gateway.db.runs import RunTable
from tests.emulators.models import calls, fails, overflows, says
from tests.gateway.web.api.client import TOKEN
from tests.waiting import tasks_running, until
from tests.world import WORKER, last_word, parrot, relay

DELAYED = "when it is back"
YEAR = 365 * 86400
HOOK = {"verify": "bearer", "secret": TOKEN, "prompt": "alert {{ body.n }}"}


class Provider:
    """A model that is down until it is mended."""

    def __init__(self, world, failure=None, respond=parrot):
        self.failure, self.probes = failure or fails(503), []
        self._world, self._respond = world, respond
        world.model.respond = self._answer

    def _answer(self, request):
        if last_word(request) == "OK.":
            self.probes.append(self._world.clock.now())
        return self.failure or self._respond(request)

    def mend(self):
        self.failure = None


async def waiting(world, count):
    table = world.gateway.services.outages.table

    async def enough():
        return sum((await table.awaited()).values()) == count

    await until(enough)


async def comes(world, place, text, step=2):
    await world.clock.skip_until(lambda: any(text in t for t in world.chat.texts(place)), step)


async def deliver(world, api, *numbers):
    for n in numbers:
        await api.post("/hooks/alerts", 202, n=n)


def to_room(world):
    return {"alerts": HOOK | {"deliver_to": f"telegram:{world.chat.room.chat}"}}


@pytest.mark.parametrize(
    ("failure", "fix"),
    [
        (fails(503), "status"),
        (fails(401), "api_key"),
        (fails(402), "credit"),
        (fails(429), "limit"),
    ],
)
async def test_a_chat_waits_with_no_task_across_a_restart_and_is_answered_once(
    world, chat, model, failure, fix
):
    provider, dm, owners = Provider(world, failure), chat.dm(world.ben), chat.dm(world.owner)
    await world.start()
    assert DELAYED in await world.dm(world.ben, "one")
    await until(lambda: not tasks_running(LocalRunner._run))
    await chat.say(world.ben, dm, "two")
    await world.start()
    await world.clock.skip_until(lambda: len(provider.probes) > 5)
    provider.mend()
    await comes(world, dm, "re two")
    await comes(world, owners, "answers again", step=10)
    assert chat.texts(dm)[1:] == ["re two"]
    assert "one" in model.requests[-1].messages[0][1]
    [began, _] = chat.texts(owners)
    assert fix in began and "Something went wrong" in began


@pytest.mark.slow
async def test_one_probe_stands_for_all_that_wait_and_they_come_at_most_30_s_apart(world, chat):
    provider = Provider(world)
    await world.start(account={"allow": "*"})
    for user in range(3000, 3010):
        assert DELAYED in await world.dm(str(user), "hello")
    asked, probed = len(world.model.requests), len(provider.probes)
    table = world.gateway.services.outages.table
    for _ in range(12):
        [outage] = await table.all()
        assert outage.retry_at - world.clock.now() < 30
        before = len(provider.probes)
        await world.clock.skip_until(lambda before=before: len(provider.probes) > before, 0.5)
    assert len(world.model.requests) - asked == len(provider.probes) - probed


@pytest.mark.slow
async def test_a_long_retry_after_is_honoured_also_after_a_restart(world, chat, model):
    provider = Provider(world, fails(429, retry_after=600))
    await world.start()
    began = world.clock.now()
    await world.dm(world.ben, "one")
    await world.start()
    provider.mend()
    await comes(world, chat.dm(world.ben), "re one", step=10)
    assert provider.probes[0] - began >= 600 and len(model.requests) == 3


async def test_a_waiting_chat_can_stop(world, chat):
    provider = Provider(world)
    await world.start()
    await world.dm(world.ben, "one")
    assert await world.dm(world.ben, "/stop") == "Stopped."
    await waiting(world, 0)
    provider.mend()
    world.clock.skip(60)
    assert await world.dm(world.ben, "two") == "re two"


async def test_after_an_hour_the_asker_gets_a_retry_button_that_works_once_in_a_room(world, chat):
    provider = Provider(world)
    await world.start()
    await world.ask(world.ben, chat.room, "one", mention=True)
    world.clock.skip(3601)
    notice = await world.shows(chat.room, "given up")
    provider.mend()
    world.clock.skip(60)
    await chat.press(world.cleo, notice, "Retry")
    await world.shows(chat.room, "Only whoever asked")
    await chat.press(world.ben, notice, "Retry")
    await comes(world, chat.room, "re one")
    await chat.press(world.ben, notice, "Retry")
    await world.shows(chat.room, "asked again already")


@pytest.mark.slow
async def test_a_place_hears_once_and_its_webhooks_are_answered_in_order(world, chat, api):
    provider = Provider(world)
    await api.start(webhooks=to_room(world))
    await deliver(world, api, *range(12))
    await world.shows(chat.room, DELAYED)
    await waiting(world, 4)  # as many as a webhook runs at once
    world.clock.skip(2 * 3600)  # longer than a run's timeout
    await world.clock.skip_until(lambda: len(provider.probes) > 2)
    provider.mend()
    await comes(world, chat.room, "re 11")
    await world.at_rest()
    answers = [
        word for text in chat.texts(chat.room)[1:] for word in text.split() if word.isdigit()
    ]
    assert answers[-12:] == [str(n) for n in range(12)]
    assert sum(DELAYED in text for text in chat.texts(chat.room)) == 1


async def test_a_webhook_fails_after_a_day_and_can_be_retried(world, chat, api):
    provider = Provider(world)
    await api.start(webhooks=to_room(world))
    await deliver(world, api, 1, 2)
    await waiting(world, 2)
    world.clock.skip(86401)

    async def both_failed():
        return (runs := await RunTable(world.store).failed(0))[1:] and runs

    first, second = await until(both_failed)
    provider.mend()
    world.clock.skip(60)
    await api.post(f"/api/runs/{first.id}/retry")
    await comes(world, chat.room, "re 1")
    await api.post(f"/api/runs/{first.id}/retry", 409)
    listed = await asyncio.to_thread(kt, world, "runs")
    assert second.id in listed and first.id not in listed
    assert "1 will be tried" in await asyncio.to_thread(kt, world, "runs", "retry", "--all")
    await comes(world, chat.room, "re 2")


def kt(world, *arguments):
    config = ["--config", str(world.folder / "gateway.yaml")]
    return CliRunner().invoke(app, [*arguments, *config]).output


@pytest.mark.slow
async def test_a_recurring_schedule_waits_until_its_next_run_and_is_never_paused(world, chat):
    provider, table = Provider(world), lambda: RunTable(world.store)
    to = f"telegram:{chat.room.chat}"
    await world.start(schedules={"tick": {"every": "10m", "prompt": "tick", "deliver_to": to}})
    for count in range(1, 9):
        world.clock.skip(600)

        async def delayed(count=count):
            statuses = [run.status for run in await table().history("schedule:tick", 20)]
            return statuses == ["waiting", *["failed"] * (count - 1)]

        await until(delayed)
    provider.mend()
    await comes(world, chat.room, "re tick")
    assert len(chat.texts(chat.room)) == 2
    assert "0 will be tried" in await asyncio.to_thread(kt, world, "runs", "retry", "--all")


async def test_a_caller_that_waits_fails_at_once(world, api):
    Provider(world)
    await api.start()
    body = {"model": "worker", "messages": [{"role": "user", "content": "hi"}]}
    await api.post("/v1/chat/completions", 502, **body)
    assert "0 will be tried" in await asyncio.to_thread(kt, world, "runs", "retry", "--all")


async def test_one_request_that_the_provider_cannot_take_holds_up_no_other(world, chat, model, api):
    model.respond = lambda request: fails(500) if last_word(request) == "0" else parrot(request)
    await api.start(webhooks=to_room(world))
    await deliver(world, api, 0)
    await world.shows(chat.room, DELAYED)
    await deliver(world, api, 1)
    await comes(world, chat.room, "re 1")
    model.respond = parrot
    await comes(world, chat.room, "re 0", step=10)


@pytest.mark.slow
async def test_a_sub_agent_waits_too_and_does_not_time_out_meanwhile(world, chat, model):
    provider = Provider(world, respond=relay)
    helper = {"name": "helper", "system_prompt": "Help.", "timeout": 60}
    await world.start(creatures=world.creature(subagents=[helper]))
    model.script(calls("helper", task="dig deep"))
    assert DELAYED in await world.dm(world.ben, "go")
    await world.clock.skip_until(lambda: len(provider.probes) > 15)
    provider.mend()
    await comes(world, chat.dm(world.ben), "got re deep")


@pytest.mark.slow
async def test_runs_slow_down_at_a_rate_limit_and_people_do_not(world, chat, model, api):
    accepted = []

    def limited(request):
        if sum(at > world.clock.now() - 60 for at in accepted) >= 20:
            return fails(429, retry_after=1)
        accepted.append(world.clock.now())
        return says("fine")

    model.respond = limited
    await api.start(webhooks={"alerts": HOOK})
    await deliver(world, api, *range(60))
    await world.clock.skip_until(lambda: len(accepted) > 45, 0.5)
    assert await world.dm(world.ben, "hello") == "fine"

    async def all_done():
        runs = await RunTable(world.store).history("webhook:alerts", 100)
        world.clock.skip(0.5)
        return [run.status for run in runs] == ["done"] * 60

    await until(all_done)


async def test_a_released_turn_that_overflows_goes_on(world, chat, model):
    await world.start()
    for _ in range(3):
        await world.dm(world.ben, "word " * 300)
    Provider(world)
    await world.dm(world.ben, "one")
    refusals = [overflows()]
    model.respond = lambda r: refusals.pop() if refusals and last_word(r) == "one" else parrot(r)
    await comes(world, chat.dm(world.ben), "re one", step=0.1)


@pytest.mark.parametrize("how", ["reload", "restart", "command"])
async def test_what_waits_follows_a_change_to_another_model(world, chat, model, how):
    model.respond = lambda r: parrot(r) if r.body["model"] == "spare" else fails(503)
    own = model.config(retry_policy={"base_delay": 0})
    models = {"default": own, "spare": own | {"model": "spare"}}
    await world.start(models=models)
    await world.dm(world.ben, "one")
    if how == "command":
        await world.dm(world.ben, "/model spare")
    else:
        world.configure(models=models, creatures=world.creature(controller={"llm": "spare"}))
        await (world.start() if how == "restart" else world.gateway.reloader.reload())
    await world.shows(chat.dm(world.ben), "re one")


async def test_probes_go_on_when_a_clock_that_was_ahead_is_corrected(world, chat, api):
    provider = Provider(world)
    await api.start(webhooks=to_room(world))
    await deliver(world, api, 1)
    await waiting(world, 1)
    world.clock.skip(36000)
    table = world.gateway.services.outages.table

    async def probed():
        return (await table.all())[0].retry_at > world.clock.now()

    await until(probed)
    provider.mend()
    world.clock.skipped -= 36000
    await comes(world, chat.room, "re 1", step=0.1)


async def test_a_retry_while_the_model_is_still_down_hears_of_the_delay(world, chat):
    Provider(world)
    await world.start()
    await world.dm(world.ben, "one")
    world.clock.skip(3601)
    notice = await world.shows(dm := chat.dm(world.ben), "given up")
    await chat.press(world.ben, notice, "Retry")
    await until(lambda: DELAYED in chat.texts(dm)[-1])


@pytest.mark.parametrize("ask", ["/btw side", "worker, side"])
async def test_retry_finds_its_side_thread_or_its_creature(world, chat, ask):
    creatures = {"worker": WORKER, "other": WORKER}
    await world.start(creatures=creatures, route={"creature": ["other", "worker"]})
    await world.dm(world.ben, "hello")
    provider, dm = Provider(world), chat.dm(world.ben)
    await world.dm(world.ben, ask)
    await waiting(world, 1)
    world.clock.skip(3601)
    notice = await world.shows(dm, "given up")
    provider.mend()
    world.clock.skip(60)
    await chat.say(world.ben, dm, "other, two")
    await world.shows(dm, "re two")
    await chat.press(world.ben, notice, "Retry")
    await world.shows(dm, "re side")


async def test_a_webhook_has_room_after_a_clock_that_was_ahead_is_corrected(world, api):
    await api.start(webhooks={"alerts": HOOK | {"max_backlog": 2}})
    world.clock.skip(YEAR)
    await deliver(world, api, 1, 2)
    await world.at_rest()
    world.clock.skipped -= YEAR
    await deliver(world, api, 3)


async def test_a_turn_set_aside_by_a_clock_that_was_ahead_is_tried_again(world, chat, model):
    model.respond = lambda request: fails(500) if last_word(request) == "one" else parrot(request)
    await world.start()
    world.clock.skip(YEAR)
    await world.dm(world.ben, "one")
    aside = "SELECT 1 FROM delayed_turns WHERE release_at > 0"

    async def is_set_aside():
        return await world.store.database.query(aside) or world.clock.skip(0.2)

    await until(is_set_aside)
    model.respond = parrot
    world.clock.skipped -= YEAR
    await comes(world, chat.dm(world.ben), "re one", step=0.1)


@pytest.mark.slow
async def test_a_long_paste_accepted_by_a_clock_that_was_ahead_is_answered(world, chat, model):
    await world.start(route={"busy": "queue"})
    model.script(world.work.call)
    await chat.say(world.ben, dm := chat.dm(world.ben), "work")
    await world.work.begun()
    world.clock.skipped += YEAR
    await chat.say(world.ben, dm, "word " * 800 + "long")
    await world.dm(world.owner, "/status")
    world.clock.skipped -= YEAR
    world.work.finish()
    await world.shows(dm, "re long")


async def test_a_model_that_has_left_the_config_is_not_said_to_answer_again(world, chat, model):
    provider, own = Provider(world), model.config(retry_policy={"base_delay": 0})
    creatures = world.creature(controller={"llm": "old"})
    await world.start(models={"default": own, "old": own}, creatures=creatures)
    await world.dm(world.ben, "one")
    world.configure()
    provider.mend()
    await world.gateway.reloader.reload()
    await world.shows(chat.dm(world.ben), "re one")
    world.clock.skip(60)
    await world.settled()
    assert not any("answers again" in text for text in chat.texts(chat.dm(world.owner)))
