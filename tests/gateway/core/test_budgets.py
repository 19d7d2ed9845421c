import asyncio
import json
import re

import pytest

from kt_engine.errors import ConfigError
from kt_engine.models.facts import facts_of
from kt_engine.models.messages import Usage
from kt_engine.models.settings import ModelSettings
from kt_engine.store.journal import Journal
from kt_gateway.config.budgets import BudgetSettings
from kt_gateway.config.load import load_config
from kt_gateway.db.people import first_person_id
from kt_gateway.db.spending import BudgetKey
from tests.emulators.models import calls, cut, dead, ends_early, fails, frames, says, thinks
from tests.emulators.slack import Slack
from tests.emulators.transcriber import Transcriber
from tests.end_to_end.process import Process
from tests.gateway.running import result, submit
from tests.samples import VOICE
from tests.waiting import until
from tests.world import heard

DAY = 86400


def costing(tokens, **more):
    choice = {"index": 0, "delta": {"content": "Ok."}, "finish_reason": "stop"}
    usage = {"prompt_tokens": tokens - 1, "completion_tokens": 1, **more}
    return frames({"choices": [choice], "usage": usage}) + ends_early()


@pytest.fixture(autouse=True)
def at_noon(world, model):
    world.clock.skip(DAY / 2 - world.clock.now() % DAY)
    model.respond = lambda request: costing(1000)


async def start(world, **settings):
    await world.start(timezone="UTC", **settings)


async def spent(world, scope="total"):
    budgets = world.gateway.services.budgets
    sums = await budgets.spending.of_all(budgets.now.date())
    return {
        budget_key.holder: figures
        for budget_key, figures in sums.items()
        if budget_key.scope == scope
    }


async def test_a_person_s_cap_stops_them_alone_until_the_next_day(world, chat, model):
    await start(world, budgets={"per_user": {"tokens_per_day": 2000}})
    assert [await world.dm(world.ben, "go") for _ in range(2)] == ["Ok.", "Ok."]
    await world.command(world.ben, chat.dm(world.ben), "new")
    assert "your budget of 2,000 tokens for the day" in await world.dm(world.ben, "go")
    assert len(model.requests) == 2
    assert "today 2,000 tokens (cap 2,000 tokens)" in await world.dm(world.ben, "!usage")
    assert await world.dm(world.cleo, "go") == "Ok."
    world.clock.skip(DAY)
    assert await world.dm(world.ben, "go") == "Ok."


@pytest.mark.slow
async def test_owners_are_exempt_and_are_warned_once_near_a_cap_and_once_at_it(world, chat):
    await start(world, budgets={"per_user": {"tokens_per_day": 3000}, "warn_at": "60%"})
    for _ in range(4):
        assert await world.dm(world.owner, "go") == "Ok."
    for warning in (None, "Budget warning", "Budget reached"):
        await world.dm(world.ben, "go")
        if warning:
            assert world.ben in (await world.shows(chat.dm(world.owner), warning)).text
    await world.start()
    await world.dm(world.ben, "go")
    await world.settled()
    assert sum("Budget" in text for text in chat.texts(chat.dm(world.owner))) == 2
    await start(world, budgets={"per_user": {"tokens_per_day": 3000}, "exempt": world.ben})
    assert "budget" in await world.dm(world.owner, "go")
    assert await world.dm(world.ben, "go") == "Ok."


@pytest.mark.parametrize("chat", [Slack], indirect=True)
async def test_threads_count_to_their_channel_which_is_told_once(world, chat, model):
    await start(world, budgets={"per_chat": {"tokens_per_month": 2000}})
    for user, answer in ((world.ben, "Ok."), (world.cleo, "Ok."), (world.ben, "this chat's")):
        thread = world.answered_at(await chat.say(user, chat.room, "go", mention=True))
        await world.shows(thread, answer)
    await chat.say(world.cleo, thread, "and me")
    await world.settled()
    assert len(chat.seen(thread)) == 1 and len(model.requests) == 2
    assert await world.dm(world.ben, "go") == "Ok."


@pytest.mark.slow
@pytest.mark.parametrize("slots", [None, 5])
async def test_fifty_chats_pass_a_total_cap_only_by_the_calls_in_flight(world, chat, model, slots):
    async def respond(request):
        await asyncio.sleep(0.01)
        return costing(1000)

    model.respond = respond
    models = {"default": model.config(max_concurrent=slots)}
    await start(
        world, account={"allow": "*"}, models=models, budgets={"total": {"tokens_per_day": 60_000}}
    )

    async def talk(user):
        while "budget" not in await world.dm(user, "go"):
            pass

    await asyncio.gather(*(talk(str(5000 + number)) for number in range(50)))
    total = (await spent(world))[""].tokens_today
    # A call that has its answer gives up its slot an instant before it is counted.
    assert (
        60_000
        <= total
        == 1000 * len(model.requests)
        <= 59_000 + 1000 * (2 * slots if slots else 50)
    )
    await world.start()
    assert "my overall budget" in await world.dm("6000", "go")
    assert 1000 * len(model.requests) == total


async def test_an_answer_whose_commit_is_slow_already_counts_in_full(
    world, chat, model, monkeypatch
):
    model.respond = lambda request: costing(60_000)
    await start(world, account={"allow": "*"}, budgets={"total": {"tokens_per_day": 60_000}})
    budgets, answered, go_on = world.gateway.services.budgets, asyncio.Event(), asyncio.Event()
    commit, has_room, checks = Journal.commit, budgets._has_room, []

    async def slow_commit(journal, *events):
        if model.requests and journal.turn.steps and not answered.is_set():
            answered.set()
            await go_on.wait()
        return await commit(journal, *events)

    async def check(*arguments):
        checks.append(await has_room(*arguments))
        return checks[-1]

    monkeypatch.setattr(Journal, "commit", slow_commit)
    monkeypatch.setattr(budgets, "_has_room", check)
    await chat.say("5000", chat.dm("5000"), "go")
    await answered.wait()
    second = asyncio.create_task(world.dm("5001", "go"))
    await until(lambda: len(checks) > 1)
    go_on.set()
    assert "my overall budget" in await second
    assert len(model.requests) == 1


async def test_sub_agents_forks_and_summaries_are_the_asker_s(world, chat, model):
    model.respond = lambda request: says("Ok.")
    await start(world, creatures=world.creature(subagents=["summarize"]))
    model.script(calls("summarize", task="this"))
    for text in ("go", "again", "!btw why", "!compact"):
        await world.dm(world.ben, text)
    [(calls_counted,)] = await world.store.database.query(
        "SELECT calls FROM spending WHERE scope = 'per_user'"
    )
    assert calls_counted == len(model.requests) == 6
    assert list((await spent(world, "per_user")).values()) == list((await spent(world)).values())


@pytest.mark.slow
async def test_a_call_that_is_stopped_or_reports_no_usage_is_estimated(world, chat, model):
    await start(world)
    silent = {"choices": [{"index": 0, "delta": {"content": "Ok."}, "finish_reason": "stop"}]}
    model.script(dead(), frames(silent) + ends_early())
    await chat.say(world.ben, chat.dm(world.ben), "word " * 800)
    await until(lambda: model.requests)
    await world.dm(world.ben, "!stop")
    assert 1000 < (await spent(world))[""].tokens_today < 2000
    await world.dm(world.ben, "go")
    assert 2000 < (await spent(world))[""].tokens_today < 4000


async def test_a_schedule_has_a_cap_of_its_own(world, chat, model):
    hourly = {"every": "1h", "prompt": "Go", "deliver_to": f"telegram:{world.owner}"}
    await start(
        world, schedules={"hourly": hourly}, budgets={"per_schedule": {"tokens_per_day": 1000}}
    )
    for answer in ("Ok.", "this schedule's budget"):
        world.clock.skip(3600)
        await world.shows(chat.dm(world.owner), answer)
    assert len(model.requests) == 1 and not await spent(world, "per_user")


async def test_money_goes_by_the_provider_s_own_figure_or_else_the_price(world, model):
    models = {"default": model.config(price={"input": 1000, "output": 1000})}
    await start(world, models=models, budgets={"total": {"usd_per_month": "$3"}})
    model.script(costing(1000), costing(1000, cost=2.5))
    for _ in range(2):
        await world.dm(world.ben, "go")
    assert (await spent(world))[""].usd_this_month == pytest.approx(3.5)
    assert "for the month" in await world.dm(world.ben, "go")


async def test_a_cap_on_money_needs_a_price_for_every_model(world, model):
    models = {"default": model.config(price=0, fallback="spare"), "spare": model.config()}
    budgets = {"per_user": {"usd_per_day": 1}}
    with pytest.raises(ConfigError, match=r"gateway.yaml:\d+: budgets.per_user: .*model `spare`"):
        await start(world, models=models, budgets=budgets)
    await start(world, models=models | {"spare": model.config(price=0)}, budgets=budgets)


def test_the_library_knows_hosted_models_and_no_local_one():
    hosted = facts_of(ModelSettings(model="gpt-4o"))
    assert hosted.priced(Usage(1_000_000, 0, cached_tokens=500_000)).usd == pytest.approx(1.875)
    assert (
        facts_of(ModelSettings(provider="anthropic", model="claude-sonnet-4-5")).window >= 200_000
    )
    assert facts_of(ModelSettings(model="deepseek-chat", base_url="https://api.deepseek.com")).cost
    assert not facts_of(ModelSettings(model="gpt-oss-20b", base_url="http://localhost:1/v1")).cost
    assert not facts_of(ModelSettings(model="no-such-model")).cost


@pytest.mark.parametrize("written", ["200000", "200,000", "200_000", "200k", "0.2M", " 200 000 "])
def test_a_cap_as_people_write_it(written):
    assert BudgetSettings(total={"tokens_per_day": written}).total.tokens_per_day == 200_000


def test_open_access_with_no_budget_is_warned_of(world):
    for budgets, count in (({}, 1), ({"total": {"tokens_per_day": 1}}, 0)):
        world.configure(account={"allow": "*"}, budgets=budgets)
        warnings = load_config(world.folder / "gateway.yaml").warnings
        assert sum("no budget" in warning for warning in warnings) == count


async def test_linking_accounts_adds_up_their_spending(world):
    await start(world, budgets={"per_user": {"tokens_per_day": 2000}})
    for user in (world.ben, world.cleo):
        await world.dm(user, "go")
    code = re.search(r"/link (\w+)", await world.dm(world.ben, "!link"))[1]
    await world.dm(world.cleo, f"!link {code} yes")
    assert "your budget" in await world.dm(world.cleo, "go")


async def test_side_questions_cannot_all_pass_a_cap_together(world, chat, model):
    await start(world)
    model.respond = lambda request: dead()
    for number in range(3):
        await chat.say(world.ben, chat.dm(world.ben), f"!btw {number}")
    assert "3 of your side questions" in await world.dm(world.ben, "!btw more")


async def test_what_is_refused_costs_no_one_anything(world, chat, model):
    async with Transcriber() as ears:
        hearing = {"base_url": f"{ears.url}/v1", "model": "ears", "api_key": "key"}
        await start(world, transcription=hearing, budgets={"per_user": {"tokens_per_day": 2000}})
        for text in ("one", "two"):
            await world.ask(world.ben, chat.room, text, mention=True)
        assert "budget" in await world.ask(
            world.ben, chat.room, "a flood", mention=True, files=[VOICE]
        )
    await world.ask(world.cleo, chat.room, "hi", mention=True)
    assert "a flood" not in heard(model.requests[-1]) and "two" in heard(model.requests[-1])
    assert not await world.store.database.query("SELECT 1 FROM events WHERE body LIKE '%milk%'")


async def test_compacting_at_the_cap_names_the_cap(world):
    await start(world, budgets={"per_user": {"tokens_per_day": 2000}})
    for text in ("one", "two"):
        await world.dm(world.ben, text)
    assert "your budget" in await world.dm(world.ben, "!compact")


async def test_thinking_and_tries_that_break_off_are_charged_at_their_own_price(world, chat, model):
    free = model.config(model="free", price=0, fallback="paid", retry_policy={"max_retries": 0})
    paid = model.config(price={"input": 0, "output": 1000}, retry_policy={"base_delay": 0})
    await start(world, models={"default": free, "paid": paid})
    model.script(fails(503), thinks("word " * 800) + says("word " * 800) + cut(), costing(1000))
    assert await world.dm(world.ben, "go") == "Ok."
    assert (await spent(world))[""].usd_today == pytest.approx(2, abs=0.01)


async def test_a_webhook_has_a_cap_of_its_own(world):
    await start(world, budgets={"per_webhook": {"tokens_per_day": 1000}})
    ended = [await result(world, await submit(world, prompt="Go")) for _ in range(2)]
    assert [run.status for run in ended] == ["done", "failed"] and "per_webhook" in ended[1].error


@pytest.mark.slow
async def test_the_operator_sees_who_spent_what(world):
    await start(world)
    await world.dm(world.ben, "go")
    day = str(world.gateway.services.budgets.now.date())
    shown = json.loads((await Process(world.folder).run("usage", "--json", "--day", day)).output)
    assert {row["name"]: row["tokens_today"] for row in shown} == dict.fromkeys(
        ["total", f"user telegram:{world.ben}", f"chat telegram:{world.ben}"], 1000
    )
    printed = (await Process(world.folder).run("usage", "--day", day)).output
    assert f"user telegram:{world.ben} (Ben): today 1,000 tokens" in printed


async def test_calls_at_once_reserve_their_prompts_so_that_a_cap_holds(world, chat, model):
    hold = asyncio.Event()
    model.respond = lambda request: says(hold, "fine")
    await world.start(account={"allow": "*"}, budgets={"total": {"tokens_per_day": 300}})
    users = [str(user) for user in range(3000, 3030)]
    for user in users:
        await chat.say(user, chat.dm(user), "hello")
    await world.command(world.owner, chat.dm(world.owner), "status")
    hold.set()
    await until(lambda: all(chat.texts(chat.dm(user)) for user in users))
    await world.at_rest()
    assert 0 < len(model.requests) <= 3  # Each prompt is over 100 tokens.


@pytest.mark.parametrize(
    ("budgets", "answered"),
    [({}, False), ({"per_user": "off"}, True), ({"per_user": {"tokens_per_day": "2m"}}, True)],
)
async def test_by_default_a_person_has_a_million_tokens_a_day_and_an_owner_any_number(
    world, budgets, answered
):
    await world.start(budgets=budgets)
    keys = [BudgetKey("per_user", first_person_id("telegram", u)) for u in (world.ben, world.owner)]
    budgets = world.gateway.services.budgets
    await world.store.database.commit(budgets.spending.add(keys, budgets.now.date(), Usage(10**6)))
    await world.chat.say(world.owner, dm := world.chat.dm(world.owner), "one")
    await world.shows(dm, "Ok.")  # A notice of the budgets may come before it.
    assert (await world.dm(world.ben, "one") == "Ok.") is answered
    caps = world.gateway.services.settings.budgets
    assert [caps.caps(scope)[0].amount for scope in ("per_schedule", "per_webhook")] == [1e6, 5e6]
