"""The Overview's problems, failed deliveries and the People page, in Chromium."""

import asyncio
import time

import aiohttp
import pytest

from kt_adapters.telegram.adapter import TelegramAdapter
from tests.databases import require_sqlite
from tests.emulators.models import calls, fails
from tests.emulators.telegram import Telegram
from tests.end_to_end.browser import MARKUP, expect
from tests.end_to_end.test_studio import TOKEN, go, press, sees, sign_in
from tests.gateway.core.test_budgets import costing
from tests.gateway.core.test_outages import Provider, kt
from tests.waiting import until

pytestmark = pytest.mark.browser

HTTP = {"port": 0, "token": TOKEN}


async def open_page(browser, world, name="Overview"):
    await go(page := await sign_in(browser, world.gateway.url), name)
    return page


async def request(world, method, path):
    async with (
        aiohttp.ClientSession(headers={"Authorization": f"Bearer {TOKEN}"}) as http,
        http.request(method, world.gateway.url + path, raise_for_status=True) as response,
    ):
        return await response.text()


async def test_each_problem_is_shown_everywhere_is_told_once_and_clears(
    world, chat, model, browser, monkeypatch
):
    require_sqlite("`status` finds a cluster's nodes by their leases, and this one takes none")
    may_connect, listen = asyncio.Event(), TelegramAdapter.listen

    async def hang(adapter, sink):
        await may_connect.wait()
        await listen(adapter, sink)

    async def reload(**more):
        world.configure(**settings, **more)
        await world.gateway.reloader.reload()

    settings = {
        "http": HTTP,
        "schedules": {"report": {"cron": "0 9 29 2 *", "prompt": "Sum up"}},
        "scheduling": {"pause_after": 1},
    }
    world.clock.skip(-300)  # The commands go by the real time, and must find the link long down.
    await world.start(**settings)
    page, owners = await open_page(browser, world), chat.dm(world.owner)
    await sees(page, "All is well.")
    await world.dm(world.ben, "hello")
    model.script(fails(400, MARKUP))
    await request(world, "POST", "/api/schedules/report/run")
    await world.shows(owners, "paused the schedule report")
    provider = Provider(world, fails(401))
    await world.dm(world.ben, "again")
    async with Telegram() as other:
        monkeypatch.setattr(TelegramAdapter, "listen", hang)
        settings["platforms"] = {"other": other.config() | {"type": "telegram"}}
        await reload(budgets={"total": {"tokens_per_month": 1}})
        await reload(budgets={"total": {"tokens_per_month": 1}}, turns={"max_concurrent": 3})
        await page.reload()
        await sees(page, "5 things need your attention.")
        await world.clock.skip_until(lambda: "other cannot" in str(chat.texts(owners)), step=5)
        problems = {
            "model": ("is failing", "api_key"),
            "budget": ("Budget reached", "budgets.total.tokens_per_month"),
            "schedule": ("paused the schedule", MARKUP),
            "config": ("The config was not reloaded", "takes a restart"),
            "account": ("other cannot connect", "doctor"),
        }
        await page.reload()
        metrics = await request(world, "GET", "/metrics")
        status, doctor = [await asyncio.to_thread(kt, world, name) for name in ("status", "doctor")]
        for kind, (title, advice) in problems.items():
            await expect(page.locator("#problems li", has_text=title)).to_contain_text(advice)
            assert f'kt_problems{{kind="{kind}",level="fault"}} 1' in metrics
            assert title in status and advice in status and title in doctor

        await page.locator("#problems li", has_text="paused").get_by_role("link").click()
        await press(page, "Resume")
        await sees(page, "Resumed.")
        provider.mend()
        may_connect.set()
        await reload()
        await world.clock.skip_until(lambda: "answers again" in str(chat.texts(owners)), step=5)
        await go(page, "Overview")
        await sees(page, "All is well.")
        assert "no problems" in await asyncio.to_thread(kt, world, "status")
        for title, _ in problems.values():
            assert sum(title in text for text in chat.texts(owners)) == 1
        await world.stop()


async def test_failed_deliveries_are_listed_by_chat_and_a_retry_mends_the_run(world, chat, browser):
    def posting_to(place):
        return {"cron": "0 9 29 2 *", "text": "Stand-up", "deliver_to": f"telegram:{place}"}

    async def failed(count):
        await until(lambda: has_failed(count))
        await world.at_rest()

    async def has_failed(count):
        return len(await world.store.outbox.undelivered("failed")) >= count

    schedules = {"dead": posting_to("-100999"), "team": posting_to(chat.room.chat)}
    await world.start(http=HTTP, schedules=schedules, scheduling={"pause_after": 10})
    await world.ask(world.ben, chat.room, "hello", mention=True)
    for count in range(1, 7):
        await request(world, "POST", "/api/schedules/dead/run")
        await failed(count)
    await world.dm(world.cleo, "hello")
    chat.inject("send", "refuse", "refuse")  # The apology fails too.
    await chat.say(world.cleo, chat.dm(world.cleo), "more")
    await failed(7)
    chat.inject("send", "refuse")
    await request(world, "POST", "/api/schedules/team/run")
    await failed(8)

    page = await open_page(browser, world)
    rows = page.locator("#undelivered li")
    await expect(rows).to_contain_text(["The team", "Cleo", "6 replies"])
    await sees(page, "8 replies could not be delivered")
    await rows.first.get_by_role("button", name="Retry").click()
    await world.shows(chat.room, "Stand-up")
    await expect(rows).to_have_count(2)
    questions = []
    page.on("dialog", lambda dialog: questions.append(dialog.message) or dialog.accept())
    for left in (1, 0):
        await rows.last.get_by_role("button", name="Dismiss").click()
        await expect(rows).to_have_count(left)
    assert "-100999" in questions[0] and "Cleo" in questions[1]
    await expect(page.locator("main")).to_contain_text("All is well.")
    await go(page, "Schedules")
    await expect(page.get_by_role("row", name="team").locator(".badge")).to_have_text("done")
    await expect(page.get_by_role("row", name="dead").locator(".badge")).to_have_text("failed")


async def test_those_who_wait_are_counted_and_named_and_failed_sessions_are_marked(
    world, chat, model, browser
):
    creatures = world.creature(require_approval="whoami", tools=["ask_user"])
    await world.start(http=HTTP, creatures=creatures, account={"allow": [world.owner, world.ben]})
    await world.dm(world.cleo, "let me in")
    await world.ask(world.owner, chat.room, "hello", mention=True)
    model.script(calls("whoami"), fails(400), calls("ask_user", question="Which one?"))
    await world.ask(world.ben, chat.room, "who", mention=True)
    await world.dm(world.owner, "Break")
    await world.command(world.owner, chat.dm(world.owner), "new")
    await chat.say(world.owner, chat.dm(world.owner), "Choose")
    await world.shows(chat.dm(world.owner), "Which one?")

    page = await open_page(browser, world)
    for words, shown in (
        ("1 approval", "For Ben in The team"),
        ("1 question", "Choose"),
        ("1 stranger", "Cleo"),
    ):
        await page.get_by_role("link", name=words).click(timeout=5000)
        await expect(page.locator(":target")).to_contain_text(shown)
        await page.go_back()
    await expect(page.locator("li", has_text="Break").locator(".badge")).to_have_text("failed")
    await go(page, "Sessions")
    await expect(page.get_by_role("row").filter(has_text="failed")).to_contain_text(["Break"])
    await sees(page, "Ana in The team on telegram")


async def test_people_ranks_each_kind_of_spender_by_today_or_the_month(world, chat, model, browser):
    async def run(schedule, tokens):
        model.script(costing(tokens))
        await request(world, "POST", f"/api/schedules/{schedule}/run?wait=20")

    world.clock.skip(-world.clock.now() % 86400 + 3600)
    while time.gmtime(world.clock.now()).tm_mday > 20:
        world.clock.skip(86400)
    schedules = {f"s{n}": {"cron": "0 9 29 2 *", "prompt": "Go"} for n in range(12)}
    await world.start(
        http=HTTP,
        timezone="UTC",
        schedules=schedules,
        webhooks={"alerts": {"verify": "bearer", "secret": TOKEN, "prompt": "Look"}},
    )
    for n in range(11):
        await run(f"s{n}", 5000 + n)
    world.clock.skip(86400)
    await run("s11", 900)
    for user in (world.owner, world.ben):
        await world.ask(user, chat.room, "hello", mention=True)
    await request(world, "POST", "/hooks/alerts?wait=20")

    page = await open_page(browser, world, "People")
    assert await page.get_by_text("No name").count() == 0
    for kind, name in (
        ("person", "Ben"),
        ("room", "The team"),
        ("schedule", "s11"),
        ("webhook", "alerts"),
        ("creature", "worker"),
        ("model", "default"),
    ):
        await expect(page.locator(f"#by-{kind} tbody tr").first).to_contain_text(name)
    await page.get_by_role("link", name="This month").click()
    await expect(page.locator("#by-schedule tbody tr").first).to_contain_text("s10")
    await page.locator("#by-schedule").get_by_role("link", name="Show all").click()
    await expect(page.locator("tbody tr")).to_have_count(12)
