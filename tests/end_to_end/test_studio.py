"""Studio in Chromium, against the real `kt-gateway serve`."""

import asyncio
import json
from contextlib import asynccontextmanager
from pathlib import Path

import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from tests.emulators.models import calls, says
from tests.end_to_end.browser import MARKUP, Chat
from tests.end_to_end.process import Process, write_config
from tests.ports import free_port
from tests.world import WORKER

pytestmark = pytest.mark.browser

TOKEN = "the-gateways-token"
PAGES = ("Overview", "Sessions", "Creatures", "Schedules", "Approvals", "People")


@pytest.fixture
async def gateway(tmp_path, model):
    creature = {"base_config": WORKER, "require_approval": "whoami"}
    (tmp_path / "worker.yaml").write_text(json.dumps(creature))
    write_config(
        tmp_path,
        http={"port": free_port(), "token": TOKEN},
        models={"default": model.config()},
        creatures={"worker": "worker.yaml"},
        schedules={"yearly": {"cron": "0 9 1 1 *", "prompt": "Sum up the year"}},
    )
    async with Process(tmp_path) as gateway:
        yield gateway


@asynccontextmanager
async def behind_prefix(site):
    """A proxy that serves the site under `/kt`. Gives that address."""

    async def proxy(request):
        url = site + request.raw_path.removeprefix("/kt")
        options = {"headers": request.headers, "data": await request.read() or None}
        async with (
            aiohttp.ClientSession() as http,
            http.request(request.method, url, allow_redirects=False, **options) as answer,
        ):
            response = web.StreamResponse(status=answer.status, headers=answer.headers)
            await response.prepare(request)
            async for piece in answer.content.iter_any():
                await response.write(piece)
            return response

    app = web.Application()
    app.router.add_route("*", "/kt/{path:.*}", proxy)
    async with TestServer(app) as server:
        yield str(server.make_url("/kt"))


async def sign_in(browser, url):
    page = await browser.new_page()
    await page.goto(f"{url}/login?then=sessions")
    await page.get_by_label("Token").fill(TOKEN)
    await page.keyboard.press("Enter")
    await page.get_by_role("heading", name="Sessions", exact=True).wait_for()
    return page


async def go(page, name):
    await page.get_by_role("navigation", name="Studio").get_by_role("link", name=name).click()
    await page.locator("[aria-current=page]", has_text=name).first.wait_for()
    await page.wait_for_load_state()


async def press(page, name):
    await page.get_by_role("button", name=name).click()


async def sees(page, text):
    await page.get_by_text(text).first.wait_for()


async def send(gateway, text, wait=0):
    """Through the API, to one session. Returns its id."""
    url = f"{gateway.url}/api/creatures/worker/messages?wait={wait}"
    async with (
        aiohttp.ClientSession(headers={"Authorization": f"Bearer {TOKEN}"}) as http,
        http.post(url, json={"text": text, "session_name": "one"}) as response,
    ):
        return (await response.json())["session"]


async def test_an_operator_signs_in_chats_asks_aside_approves_searches_and_runs_a_schedule(
    gateway, browser, model
):
    model.script(says(f"Seen: {MARKUP}"), says("An aside"), calls("whoami"), says("It is you"))
    page = await sign_in(browser, gateway.url)
    await go(page, "Chat")
    await sees(page, "Connected")
    chat = Chat(page)
    await chat.say(MARKUP)
    await chat.shows(MARKUP, f"Seen: {MARKUP}")
    await chat.box.fill("By the way")
    await chat.press("Ask aside")
    await Chat(page, "complementary").shows("An aside")
    await chat.say("Who am I")

    await go(page, "Approvals")
    await sees(page, "worker asks to run whoami")
    await press(page, "Allow once")
    await sees(page, "Nothing is waiting")

    await go(page, "Sessions")
    await page.get_by_role("searchbox").fill("seen bold")
    await page.keyboard.press("Enter")
    await page.get_by_role("link", name=f"Seen: {MARKUP}").click()
    transcript = page.get_by_role("region", name="Transcript")
    await sees(transcript.locator(".focus"), f"Seen: {MARKUP}")
    await sees(transcript, "It is you")
    await sees(transcript, "A side thread branches off: By the way")
    assert await page.locator("main :is(img, script), main p b").count() == 0

    model.script(says("A good year"))
    await go(page, "Schedules")
    await press(page, "Run now")
    await sees(page.get_by_role("row", name="yearly"), "done")
    await page.get_by_role("link", name="yearly").click()
    await sees(page, "A good year")


async def test_a_transcript_follows_a_turn_keeps_the_readers_place_and_outlasts_a_restart(
    gateway, browser, model, expected_errors
):
    from playwright.async_api import expect

    more, end = asyncio.Event(), asyncio.Event()
    model.script(calls("nothing"), says("tall\n" * 100), says("One", more, " two", end, " three"))
    session = await send(gateway, "Begin", wait=20)
    page = await sign_in(browser, gateway.url)
    await page.goto(f"{gateway.url}/sessions/{session}")
    await expect(page.locator(".turn > footer")).to_be_in_viewport()
    await send(gateway, "Count")
    draft = page.locator("#draft p")
    await expect(draft).to_have_text("One")
    more.set()
    await expect(draft).to_have_text("One two")
    await expect(draft).to_be_in_viewport()

    await page.locator(".call summary").press("Enter")
    end.set()
    await sees(page.locator("#log"), "One two three")
    await expect(draft).to_be_hidden()
    await expect(page.locator(".call[open] summary")).to_be_focused()
    await expect(page.locator(".call summary")).to_be_in_viewport()

    expected_errors.append("net::ERR_")
    await gateway.kill()
    await sees(page, "The gateway is not answering")
    await gateway.start()
    model.script(says("Endless", asyncio.Event()), says("In the fork"))
    await send(gateway, "Go on")
    await expect(draft).to_have_text("Endless", timeout=30_000)
    await press(page, "Stop")
    await sees(page.locator("#log"), "stopped")
    await press(page, "Fork")
    await page.get_by_role("textbox", name="Message").fill("And here?")
    await page.keyboard.press("Enter")
    await sees(page.locator("#log"), "In the fork")
    await press(page, "Export")
    async with page.expect_download() as download:
        await page.get_by_role("link", name="Markdown").click()
    assert "> In the fork" in Path(await (await download.value).path()).read_text()


async def test_on_a_phone_behind_a_path_prefix_every_page_fits_and_acts(gateway, browser, model):
    async with behind_prefix(gateway.url) as public:
        model.script(says(wide := "unbroken" * 40), says("A good year"))
        session = await send(gateway, wide, wait=20)
        page = await sign_in(browser, public)
        await page.set_viewport_size({"width": 360, "height": 700})
        fits = "[...document.querySelectorAll('html, #scroller')].every(e => e.scrollWidth <= 360)"
        for name in PAGES:
            await page.get_by_role("button", name="Menu").press("Enter")
            await page.get_by_role("link", name=name, exact=True).first.press("Enter")
            await page.get_by_role("heading", name=name, exact=True).wait_for()
            assert await page.evaluate(fits), name
        for path in (f"sessions/{session}", "creatures/worker", "schedules/yearly"):
            await page.goto(f"{public}/{path}")
            assert await page.evaluate(fits), path
        await press(page, "Run now")
        await sees(page, "A good year")
        await page.close()


async def test_an_operator_syncs_a_creatures_documents_and_tries_a_question(tmp_path, browser):
    (docs := tmp_path / "docs").mkdir()
    (docs / "locks.md").write_text("# Locks\n\nA locked vault opens with `tidepool unlock`.")
    creature = {"base_config": "@builtin/support", "knowledge": [{"path": "docs"}]}
    (tmp_path / "help.yaml").write_text(json.dumps(creature))
    write_config(tmp_path, http={"port": 0, "token": TOKEN}, creatures={"help": "help.yaml"})
    async with Process(tmp_path) as gateway:
        page = await sign_in(browser, gateway.url)
        await page.goto(f"{gateway.url}/creatures/help")
        (docs / "otters.md").write_text(f"Otters sleep afloat.\n\n```\n{MARKUP}\n```")
        await press(page, "Sync now")
        await sees(page, "2 pages")
        await page.get_by_label("A question to try").fill("How do otters sleep?")
        await press(page, "Try")
        await sees(page, "These would be brought")
        await sees(page, MARKUP)
