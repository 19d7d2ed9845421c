"""The terrarium in Chromium, against the real `kt-gateway serve`."""

import json
from urllib.parse import urlsplit

import pytest

from tests.end_to_end.browser import MARKUP, expect, free_port
from tests.end_to_end.process import Process, write_config
from tests.gateway.web.terrarium.menagerie import creatures, obedient
from tests.waiting import until
from tests.world import Work, heard

pytestmark = pytest.mark.browser

PICTURE = "document.querySelector('canvas').toDataURL()"
# Chromium without a window never hides a tab.
SET_HIDDEN = """hidden => {
    Object.defineProperty(document, "hidden", { value: hidden, configurable: true });
    document.dispatchEvent(new Event("visibilitychange"));
}"""
MOVES = f"""async () => {{
    const before = {PICTURE};
    for (let frame = 0; frame < 15; frame++) await new Promise(requestAnimationFrame);
    return {PICTURE} !== before;
}}"""
A_FILE = """() => {
    const files = new DataTransfer();
    files.items.add(new File(["Buy oats"], "<b>list.txt", { type: "text/plain" }));
    return files;
}"""


@pytest.fixture
async def gateway(tmp_path, model):
    model.respond = obedient(Work(tmp_path / "gate"))
    write_config(
        tmp_path,
        http={"port": free_port()},
        models={"default": model.config()},
        creatures=creatures(tmp_path, "pip", "moss", team="desk"),
    )
    async with Process(tmp_path) as gateway:
        yield gateway


@pytest.fixture
async def page(gateway, browser):
    await browser.request.get(gateway.sign_in_url)
    page = await browser.new_page()
    await page.goto(f"{gateway.url}/terrarium")
    await link(page, "pip Idle").wait_for()
    return page


def link(page, name):
    return page.get_by_role("link", name=name)


async def tell(page, gateway, creature, text):
    url = f"{gateway.url}/api/creatures/{creature}/messages"
    assert (await page.request.post(url, data={"text": text}, headers={"Origin": gateway.url})).ok


async def test_each_creature_is_a_link_to_its_chat_that_says_what_it_does(page, gateway):
    await link(page, "pip").focus()
    await page.keyboard.press("Tab")
    for order in ("do:think", "do:work"):
        await tell(page, gateway, "moss", order)
    await link(page, "moss 2 turns Using work").wait_for()
    assert await link(page, "editor of desk").get_attribute("href") == f"{gateway.url}/chat/desk"
    await page.keyboard.press("Enter")
    await page.wait_for_url(f"{gateway.url}/chat/moss")


async def test_a_teams_member_is_seen_writing_and_one_that_waits_leads_to_its_approval(
    page, gateway
):
    await tell(page, gateway, "desk", "do:write")
    await expect(link(page, "writer of desk")).to_contain_text("Writing")
    await tell(page, gateway, "pip", "do:risk")
    await link(page, "pip Waiting for approval").click()
    await expect(page.locator(":target")).to_contain_text("pip asks to run whoami")


async def test_it_moves_only_while_it_is_seen_and_motion_is_welcome(page, gateway):
    assert await page.evaluate(MOVES)
    await page.evaluate(SET_HIDDEN, True)
    assert not await page.evaluate(MOVES)
    await tell(page, gateway, "pip", "do:think")
    await page.emulate_media(reduced_motion="reduce")
    await page.evaluate(SET_HIDDEN, False)
    await link(page, "pip Thinking").wait_for()
    assert not await page.evaluate(MOVES)
    before = await page.evaluate(PICTURE)
    await tell(page, gateway, "moss", "do:work")
    await link(page, "moss Using work").wait_for()
    assert await page.evaluate(PICTURE) != before


async def test_a_file_dropped_on_a_creature_reaches_it(page, model):
    files = {"dataTransfer": await page.evaluate_handle(A_FILE)}
    for event in ("dragover", "drop"):
        await link(page, "moss").dispatch_event(event, files)
    await page.get_by_text("Handed <b>list.txt to moss.").wait_for()
    await link(page, "moss Just finished").wait_for()
    await until(lambda: model.requests)
    assert "list.txt" in heard(model.requests[0])


async def test_a_new_pack_appears_with_its_faults_as_text_and_the_theme_is_remembered(
    page, gateway
):
    (gateway.folder / "packs").mkdir()
    pack = {"themes": {MARKUP: {"soil": "#000"}}, "<b>hats</b>": {}}
    (gateway.folder / "packs/mine.json").write_text(json.dumps(pack))
    await page.get_by_text("mine.json: <b>hats</b> was skipped: unknown key").wait_for()
    await page.get_by_label("Theme").select_option(MARKUP)
    await page.reload()
    await link(page, "pip Idle").wait_for()
    assert await page.get_by_label("Theme").input_value() == MARKUP


async def test_it_says_when_the_gateway_is_gone_and_finds_it_again(page, gateway, expected_errors):
    expected_errors += ["ERR_CONNECTION_REFUSED", "ERR_INCOMPLETE_CHUNKED_ENCODING"]
    await tell(page, gateway, "pip", "do:risk")
    await link(page, "pip Waiting for approval").wait_for()
    await gateway.kill()
    await page.get_by_text("Reconnecting").wait_for()
    assert await link(page, "Waiting for approval").count() == 0
    await gateway.start()
    await link(page, "pip Waiting for approval").wait_for()


async def test_it_works_under_a_path_prefix(page, gateway):
    async def proxy(route):
        path = urlsplit(route.request.url).path
        if path.startswith("/bots/"):
            await route.continue_(url=gateway.url + path.removeprefix("/bots"))
        else:
            await route.abort()

    await page.route("**/*", proxy)
    await page.goto(f"{gateway.url}/bots/terrarium")
    assert await link(page, "pip Idle").get_attribute("href") == f"{gateway.url}/bots/chat/pip"
