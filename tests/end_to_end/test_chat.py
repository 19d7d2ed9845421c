"""The chat's conversations and controls, and the pages that lead to and from it, in Chromium."""

import asyncio
import io
import json
import re
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
from PIL import Image

from tests.emulators.models import calls, says
from tests.end_to_end.browser import expect, open_chat
from tests.end_to_end.process import Process, write_config
from tests.world import WORKER, Work, heard, relay

pytestmark = pytest.mark.browser

PHONE = {"viewport": {"width": 390, "height": 740}, "has_touch": True, "is_mobile": True}


@pytest.fixture
async def gateway(tmp_path, model):
    model.respond = relay
    worker = {
        "base_config": WORKER,
        "tools": ["ask_user", "add_schedule"],
        "require_approval": ["whoami"],
        "subagents": [{"name": "scout", "system_prompt": "Look around."}],
    }
    (tmp_path / "worker.yaml").write_text(json.dumps(worker))
    write_config(
        tmp_path,
        timezone="Asia/Kathmandu",
        models={"default": model.config()},
        creatures={"worker": "worker.yaml"},
    )
    async with Process(tmp_path) as gateway:
        yield gateway


@pytest.fixture
async def chat(gateway, browser):
    await browser.grant_permissions(["clipboard-read"])
    return await open_chat(browser, gateway.sign_in_url)


def picture():
    Image.new("RGB", (30, 20), "teal").save(content := io.BytesIO(), "PNG")
    return content.getvalue()


async def attach_picture(chat):
    file = {"name": "teal.png", "mimeType": "image/png", "buffer": picture()}
    await chat.pane.locator(".chooser").set_input_files(file)
    await chat.press("Send")


async def copied(page, within):
    await within.get_by_role("button", name="Copy").click()
    return await page.evaluate("navigator.clipboard.readText()")


async def test_the_chat_shows_the_conversation_that_the_creature_is_in(
    chat, gateway, browser, model
):
    page, other = chat.page, await open_chat(browser, f"{gateway.url}/chat")
    listed = page.get_by_role("navigation", name="Conversations").get_by_role("listitem")
    await chat.say("apples")
    await chat.shows("apples", "re apples")
    await chat.press("New chat")
    await chat.shows()
    await chat.say("pears")
    for tab in (chat, other):
        await tab.shows("pears", "re pears")
    await expect(listed).to_have_text(["pears", "apples"])

    await listed.get_by_text("apples").click()
    for tab in (chat, other):
        await tab.shows("apples", "re apples")
    await chat.say("more")
    await chat.shows("apples", "re apples", "more", "re more")
    assert "pears" not in heard(model.requests[-1])
    await chat.say("/resume")
    await chat.shows("pears", "re pears", "We are back in pears.")

    await page.goto(f"{gateway.url}/sessions")
    await expect(page.locator("tbody .name")).to_have_text(["apples", "pears"])
    await page.get_by_role("link", name="apples").click()
    session = page.url.rpartition("/")[2]
    await page.get_by_role("link", name="Continue in chat").click()
    await other.shows("apples", "re apples", "more", "re more", "/resume")
    await expect(page).to_have_url(f"{gateway.url}/chat")

    assert (await gateway.run("sessions", "delete", session, "--yes")).code == 0
    await other.shows()
    await expect(listed).to_have_text(["pears"])
    await listed.get_by_text("pears").click()
    await other.sees("re pears")
    await other.say("/erase yes")
    await other.sees("It is done")
    for tab in (chat, other):
        await expect(tab.page.get_by_text("pears")).to_have_count(0)


async def test_an_answer_comes_last_and_a_button_acts_once(chat, model, tmp_path):
    page, work = chat.page, Work(tmp_path / "gate")
    model.script(work.call, says("Worked"))
    await chat.say("Work")
    await chat.sees("Using work")
    await chat.say("/help")
    await chat.sees("Start a new conversation")
    work.finish()
    await expect(page.locator(".log .body").last).to_have_text("Worked")

    model.script(calls("ask_user", question="Which?", options=["Tea", "Coffee"]))
    await chat.say("Ask me")
    await chat.press("Coffee")
    await chat.sees("got Coffee")
    await expect(page.locator(".operator .body").last).to_have_text("Coffee")
    await expect(page.get_by_role("button", name="Tea")).to_be_disabled()

    model.script(calls("whoami") + calls("whoami"), says("Both decided"))
    await chat.say("Twice")
    allow = page.get_by_role("button", name="Allow once")
    await expect(allow).to_have_count(2)
    await page.reload()
    await expect(page.get_by_role("button", name="Stop")).to_be_visible()
    await expect(page.get_by_role("button", name="Tea")).to_be_disabled()
    # The second request slides under the pointer between the halves of a double click.
    await allow.first.hover()
    first, second = [(await button.bounding_box())["y"] for button in await allow.all()]
    await page.locator(".scroller").evaluate("(it, by) => it.scrollTop -= by", second - first)
    await allow.first.click()
    await chat.sees("was allowed once")
    await allow.last.evaluate(
        "(it, y) => it.closest('.scroller').scrollTop += it.getBoundingClientRect().y - y",
        second,
    )
    await page.mouse.down(click_count=2)
    await page.mouse.up(click_count=2)
    await expect(allow.first).to_be_disabled()
    await page.get_by_role("button", name="Deny").last.click()
    await chat.sees("Both decided")
    await expect(page.get_by_text("was allowed once")).to_have_count(1)
    await expect(allow.last).to_be_disabled()
    await expect(page.get_by_role("button", name="Stop")).to_be_hidden()


async def test_what_is_written_selected_or_shown_can_be_kept(chat, model, gateway):
    page = chat.page
    await chat.box.fill("half a thought")
    await page.reload()
    await expect(chat.box).to_have_value("half a thought")

    code, more = "if a < b:\n    go()", asyncio.Event()
    model.script(says(f"```\n{code}\n```\n\nKeep these", more, " too"))
    await chat.say("Code")
    await page.get_by_text("Keep these").dblclick(position={"x": 5, "y": 10})
    more.set()
    await page.locator("[aria-busy=false]", has_text="Keep these too").wait_for()
    assert await page.evaluate("getSelection().toString()") == "Keep"
    assert await copied(page, page.locator(".bot")) == code
    await page.reload()
    await expect(chat.box).to_have_value("")

    model.script(calls("report", name="out.png", mime="image/png", hex=picture().hex()))
    await attach_picture(chat)
    for name in ("teal.png", "out.png"):
        await expect(page.get_by_role("img", name=name)).to_have_js_property("naturalWidth", 30)

    await page.goto(f"{gateway.url}/members")
    await page.get_by_label("Name").fill("ana")
    await chat.press("Make a link")
    link = await page.locator(".secret:not(:empty)").inner_text()
    assert await copied(page, page) == link
    await page.goto(link)
    await page.get_by_label("Password").first.fill("a password to remember")
    await chat.press("Join")
    await page.get_by_role("link", name="Account").click()
    await page.get_by_label("What it is for").fill("script")
    await chat.press("Make a token")
    assert await copied(page, page) == await page.locator(".secret").inner_text()


async def test_on_a_phone_enter_starts_a_line_and_a_wide_table_shows_that_it_goes_on(
    gateway, browser, model
):
    chat = await open_chat(await browser.browser.new_context(**PHONE), gateway.sign_in_url)
    model.script(says("\n".join(f"|{cell}" * 12 + "|" for cell in ("Heading", "-", "cell"))))
    await chat.say("one")
    await chat.box.press_sequentially("two")
    await expect(chat.box).to_have_value("one\ntwo")
    await chat.press("Send")
    await chat.page.locator("[aria-busy=false] table").wait_for()
    table = Image.open(io.BytesIO(await chat.page.locator("table").screenshot()))
    assert table.getpixel((table.width - 2, 2)) != table.getpixel((2, 2))
    await chat.press("Conversations")
    await expect(chat.page.get_by_role("link", name="one two")).to_be_in_viewport()


async def test_sessions_and_schedules_say_what_they_are(chat, model, gateway):
    page = chat.page
    model.script(
        calls("scout", task="look"),
        says("Seen"),
        calls("add_schedule", when="0 9 * * *", text="Water the ferns"),
        says("A teal picture"),
    )
    await attach_picture(chat)
    await chat.sees("A teal picture")
    sent = page.locator(".operator time")
    at = datetime.fromisoformat(await sent.get_attribute("datetime"))
    in_chat = await sent.inner_text()
    assert f"{at.astimezone(ZoneInfo('Asia/Kathmandu')):%M}" not in in_chat.partition(":")[2]

    await page.goto(f"{gateway.url}/sessions?q=teal+picture")
    await expect(page.locator(".hits li").first).to_contain_text("in “teal.png”")
    await page.get_by_role("link", name="A teal picture").click()
    await expect(page.get_by_role("heading", level=1)).to_have_text("teal.png")
    await expect(page.locator(".item img")).to_have_js_property("naturalWidth", 30)
    times = page.locator(".heard time")
    shown = await times.evaluate(
        "it => new Date(it.dateTime).toLocaleString([], { timeStyle: 'short' })"
    )
    await expect(times).to_have_text(shown)

    async def tokens(locator):
        return int(re.search(r"([\d,]+) tokens", await locator.inner_text())[1].replace(",", ""))

    for name in ("Markdown", "JSON Lines"):
        await page.reload()
        await chat.press("Export")
        async with page.expect_download() as download:
            await page.get_by_role("link", name=name).click()
        text = Path(await (await download.value).path()).read_text()
        assert "teal.png" in text
        assert str(gateway.folder) not in text
    await page.reload()
    await expect(page.locator("#about")).to_contain_text("in all")
    total, own = await tokens(page.locator("#about")), await tokens(page.locator(".turn > footer"))
    await page.get_by_role("link", name="sub-agent’s transcript").click()
    assert total == own + await tokens(page.locator(".turn > footer"))
    await expect(page.get_by_role("link", name="Continue in chat")).to_have_count(0)

    await page.goto(f"{gateway.url}/schedules")
    await page.get_by_role("link", name="Water the ferns").click()
    await expect(page.get_by_role("heading", level=1)).to_have_text("Water the ferns")
    await expect(page.locator(".heading")).to_contain_text("by Operator")
    asked = []
    page.on("dialog", lambda dialog: asked.append(dialog.message) or dialog.accept())
    await chat.press("Delete")
    await chat.sees("Nothing is scheduled")
    assert "Water the ferns" in asked[0]
