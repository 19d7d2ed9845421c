"""The terrarium in Chromium, against the real `kt-gateway serve`."""

import json
from urllib.parse import urlsplit

import pytest

from tests.emulators.open_meteo import OpenMeteo
from tests.end_to_end.browser import MARKUP, expect
from tests.end_to_end.process import Process, write_config
from tests.gateway.web.terrarium.menagerie import creatures, obedient
from tests.ports import free_port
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
# Where each character stands, and how, after some seconds of play.
PLAY = """async ([seconds, to]) => {
    const play = new (await import("./static/terrarium-play.js")).Play();
    const residents = [["idle", 100], ["tool", 300]].map(
        ([state, x]) => ({ id: state, state, x, y: 240, scale: 1, room: 50 }));
    const view = { width: 900, height: 400, horizon: 190, residents };
    if (to) play.throwBall(to, view);
    return Array.from({ length: seconds * 20 }, () => play.step(view, 0.05));
}"""
HEAR_NOTES = """() => {
    window.notes = [];
    const start = OscillatorNode.prototype.start;
    OscillatorNode.prototype.start = function (at) { notes.push(this); start.call(this, at); };
}"""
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
    await expect(page.get_by_role("button", name="Throw the ball")).to_be_hidden()
    await page.locator("#tank").click(position={"x": 200, "y": 60})
    assert not await page.evaluate(MOVES)
    before = await page.evaluate(PICTURE)
    await tell(page, gateway, "moss", "do:work")
    await link(page, "moss Using work").wait_for()
    assert await page.evaluate(PICTURE) != before


async def test_the_idle_wander_and_chase_the_ball_while_the_busy_stay_at_work(page, model):
    strolls = await page.evaluate(PLAY, [120, None])
    game = await page.evaluate(PLAY, [40, {"x": 800, "y": 250}])
    places = {idle["x"] for idle, _ in strolls}
    assert len(places) > 10 and min(places) >= 50 and max(places) <= 150
    assert max(idle["x"] for idle, _ in game) > 500 and game[-1][0]["x"] <= 150
    assert {(busy["state"], busy["x"], busy["y"]) for _, busy in strolls + game} == {
        ("tool", 300, 240)
    }
    await page.get_by_role("button", name="Throw the ball").click()
    assert await page.evaluate(MOVES)
    assert model.requests == []


async def test_music_plays_only_when_asked_for_and_seen_and_follows_the_theme(page):
    await page.evaluate(HEAR_NOTES)
    await page.get_by_label("Theme").select_option("Desert")
    assert await page.evaluate("notes.length") == 0
    await page.get_by_label("Music").check()
    assert await page.evaluate("notes[0].type") == "triangle"
    await page.get_by_label("Theme").select_option("Tundra")
    await page.wait_for_function("() => notes.at(-1).type === 'sine'")
    await page.wait_for_function("() => notes[0].context.state === 'running'")
    await page.evaluate(SET_HIDDEN, True)
    await page.wait_for_function("() => notes[0].context.state === 'closed'")
    await page.reload()
    await expect(page.get_by_label("Music")).not_to_be_checked()


async def test_the_real_weather_is_shown_with_its_credit(page, gateway):
    credit = link(page, "Weather data by Open-Meteo.com")
    await expect(credit).to_be_hidden()
    async with OpenMeteo() as meteo:
        meteo.code = 71
        with (gateway.folder / "gateway.yaml").open("a") as config:
            config.write(f"\nlocation: {json.dumps(meteo.settings)}\n")
        await page.get_by_text("Snow outside, and all is well.").wait_for()
    await expect(credit).to_be_visible()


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
