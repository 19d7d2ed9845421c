"""The chat page in Chromium, against the real `kt-gateway serve`."""

import asyncio
import socket

import pytest

from tests.emulators.models import ChatApi, dead, says
from tests.end_to_end.browser import MARKUP, Chat, expect, open_chat
from tests.end_to_end.process import COMMAND, Process, write_config
from tests.ports import free_port
from tests.waiting import until
from tests.world import heard

pytestmark = pytest.mark.browser


@pytest.fixture
async def model():
    async with ChatApi() as model:
        model.respond = lambda request: says(f"Answer {len(request.messages) // 2 + 1}")
        yield model
    assert model.violations == []


@pytest.fixture
async def gateway(tmp_path, model):
    # A fixed port, so that an open page finds the gateway again after a restart.
    write_config(
        tmp_path,
        http={"port": free_port()},
        models={"default": model.config()},
        creatures={"assistant": "@builtin/assistant", "researcher": "@builtin/researcher"},
    )
    async with Process(tmp_path) as gateway:
        yield gateway


@pytest.fixture
async def chat(gateway, browser):
    return await open_chat(browser, gateway.sign_in_url)


async def test_with_no_config_the_printed_link_signs_in_and_echo_answers(tmp_path, browser):
    try:
        socket.create_server(("127.0.0.1", 8750)).close()
    except OSError:
        pytest.skip("the default port is in use")
    async with Process(tmp_path) as gateway:
        chat = await open_chat(browser, gateway.sign_in_url)
        await chat.sees("Say hello")
        await chat.say("Good morning")
        await chat.page.locator(".bot", has_text="You said:").wait_for()
        await chat.page.locator(".bot", has_text="Good morning").wait_for()
        assert chat.page.url == f"{gateway.url}/chat"
        assert (tmp_path / "data/token").read_text().strip() not in gateway.output
        await chat.page.close()


async def test_a_reply_streams_into_every_tab(chat, model, browser, gateway):
    model.script(says("One", second := asyncio.Event(), " two", third := asyncio.Event(), " three"))
    await chat.say("Count")
    await chat.shows("Count", "One")
    second.set()
    await chat.shows("Count", "One two")
    other = await open_chat(browser, f"{gateway.url}/chat")
    await other.shows("Count", "One two")
    third.set()
    for tab in (chat, other):
        await tab.shows("Count", "One two three")
        await tab.page.get_by_role("button", name="Stop").wait_for(state="hidden")


async def test_markup_stays_text_in_both_directions(chat, model):
    model.script(says(f"**Look:** {MARKUP} [here](javascript:alert(3))"))
    await chat.say(MARKUP)
    await chat.page.locator(".bot", has_text=MARKUP).wait_for()
    assert await chat.page.locator(".operator .body").inner_text() == MARKUP
    assert await chat.page.locator(".bot strong").inner_text() == "Look:"
    assert await chat.page.locator(".log :is(img, script, b, a)").count() == 0


async def test_the_conversation_survives_a_reload_and_a_kill(chat, gateway, model, expected_errors):
    expected_errors += ["ERR_CONNECTION_REFUSED"]
    await chat.say("Before")
    await chat.shows("Before", "Answer 1")
    await chat.page.reload()
    await chat.shows("Before", "Answer 1")

    await gateway.kill()
    await chat.sees("Reconnecting")
    await chat.say("During")
    await chat.sees("Will be sent once connected")
    await gateway.start()
    await chat.shows("Before", "Answer 1", "During", "Answer 2")

    await chat.page.reload()
    await chat.say("After")
    await chat.shows("Before", "Answer 1", "During", "Answer 2", "After", "Answer 3")
    assert len(model.requests) == 3


async def test_a_reply_that_a_kill_cut_off_ends_in_the_same_message(
    chat, gateway, model, expected_errors
):
    expected_errors += ["ERR_CONNECTION_REFUSED"]
    model.script(says("Half") + dead(), says("Whole"))
    await chat.say("Go")
    await chat.shows("Go", "Half")
    await gateway.restart()
    await chat.shows("Go", "Whole")


async def test_stop_ends_the_work_and_new_chat_forgets_it(chat, model):
    model.script(dead())
    await chat.say("Think hard")
    await chat.page.get_by_role("img", name="Working").wait_for()
    await until(lambda: model.active)
    await chat.press("Stop")
    await until(lambda: model.hangups)
    await chat.page.get_by_role("button", name="Stop").wait_for(state="hidden")
    await chat.press("New chat")
    await chat.sees("Say hello")
    await chat.say("Hello")
    await chat.sees("Answer 1")
    assert "Think hard" not in str(model.requests[-1].messages)


async def test_only_a_plain_enter_sends_and_only_what_fits(chat):
    await chat.say("x" * 50_001)
    await chat.sees("the limit is 50,000")
    assert len(await chat.box.input_value()) == 50_001

    await chat.box.fill("one")
    await chat.box.press("Shift+Enter")
    await chat.box.press_sequentially("two")
    await chat.box.dispatch_event("keydown", {"key": "Enter", "isComposing": True})
    assert await chat.box.input_value() == "one\ntwo"
    await chat.box.press("Enter")
    await chat.shows("one\ntwo", "Answer 1")


async def test_a_button_says_its_command_and_earlier_messages_can_be_fetched(chat):
    await chat.say("/model")
    await chat.press("default")
    await chat.sees("now uses")
    for _ in range(25):
        await chat.say("/status")
    await chat.page.locator(".log .bot").nth(26).wait_for()
    await chat.page.reload()
    await chat.press("Show earlier messages")
    await chat.sees("now uses")
    said = await chat.page.locator(".log .operator .body").all_inner_texts()
    assert said == ["/model", "default", *["/status"] * 25]


async def test_a_page_that_is_signed_out_leads_to_the_form_and_keeps_what_was_typed(
    chat, gateway, expected_errors
):
    expected_errors += ["ERR_CONNECTION_REFUSED", "401"]
    await gateway.kill()
    (token := gateway.folder / "data/token").unlink()
    await chat.say("Still there?")
    await gateway.start()
    await chat.page.get_by_role("link", name="Sign in again").click()
    await chat.page.get_by_label("Token").fill(token.read_text().strip())
    await chat.press("Sign in")
    await chat.shows("Still there?", "Answer 1")


async def test_a_side_thread_runs_in_its_panel_while_the_main_turn_is_held(
    chat, model, browser, gateway
):
    model.script(
        says("Working", finish := asyncio.Event(), " done"),
        says("Because", go_on := asyncio.Event(), " so"),
        says("Quite sure"),
        says("The gist"),
        says("Noted"),
    )
    other, side = await open_chat(browser, f"{gateway.url}/chat"), Chat(chat.page, "complementary")
    opener = chat.page.get_by_role("button", name="Side thread")
    await chat.say("Work")
    await chat.shows("Work", "Working")
    await chat.box.fill(MARKUP)
    await chat.press("Ask aside")
    await side.shows("Because")
    await expect(side.pane.get_by_role("heading")).to_have_text(MARKUP)
    await expect(side.box).to_be_focused()
    await other.shows("Work", "Working", f"/btw {MARKUP}")
    await expect(other.page.get_by_role("complementary")).to_have_count(0)

    await chat.page.keyboard.press("Escape")
    await expect(opener).to_be_focused()
    go_on.set()
    await opener.get_by_text("New").wait_for()
    await opener.click()
    await side.shows("Because so")
    await side.say("Sure?")
    await side.shows("Because so", "Sure?", "Quite sure")

    await chat.page.reload()
    await chat.shows("Work", "Working", f"/btw {MARKUP}")
    await expect(opener.get_by_text("New")).to_be_hidden()
    await chat.page.set_viewport_size({"width": 390, "height": 740})
    await opener.click()
    await side.shows("Because so", "Sure?", "Quite sure")
    await expect(chat.box).to_be_hidden()
    await side.press("Merge")
    await side.sees("The gist")
    await side.press("Close")
    finish.set()
    await chat.shows("Work", "Working done", f"/btw {MARKUP}")
    await chat.say("Next")
    await chat.shows("Work", "Working done", f"/btw {MARKUP}", "Next", "Noted")
    told = heard(model.requests[-1])
    assert "The gist" in told and "Quite sure" not in told


async def test_files_are_dropped_in_or_handed_over_to_the_creature_that_is_chosen(chat, model):
    await chat.say("Hello")
    await chat.shows("Hello", "Answer 1")
    await chat.page.get_by_role("link", name="researcher").click()
    await chat.sees("Say hello")
    dragged = await chat.page.evaluate_handle(
        """names => {
          const dragged = new DataTransfer();
          for (const name of names) dragged.items.add(new File([`inside ${name}`], name));
          return dragged;
        }""",
        [name := f"{MARKUP} 100%.txt", "unwanted.txt"],
    )
    await chat.pane.dispatch_event("drop", {"dataTransfer": dragged})
    await chat.press("Remove unwanted.txt")
    await chat.say("Read this")
    await chat.shows("Read this", "Answer 1")
    assert f"inside {name}" in heard(model.requests[-1])
    assert "unwanted" not in heard(model.requests[-1])
    async with chat.page.expect_download():
        await chat.page.get_by_role("link", name=name).click()

    await chat.page.evaluate(
        """async () => {
          const { handOver } = await import("/chat-static/handover.js");
          await handOver("assistant", [new File(["handed over"], "note.txt")]);
        }"""
    )
    await chat.page.get_by_role("link", name="assistant").click()
    await chat.shows("Hello", "Answer 1", "Answer 2")
    assert "handed over" in heard(model.requests[-1])

    file = {"name": "aside.txt", "mimeType": "text/plain", "buffer": b"only aside"}
    await chat.pane.locator(".chooser").set_input_files(file)
    await chat.box.fill("And this?")
    await chat.press("Ask aside")
    await Chat(chat.page, "complementary").pane.get_by_text("Answer").wait_for()
    assert "only aside" in heard(model.requests[-1])


async def test_the_operator_unlocks_and_invites_and_the_member_joins_chats_and_signs_in_again(
    chat, gateway
):
    page, password = chat.page, "a pässword to remember"
    command = await asyncio.create_subprocess_exec(
        COMMAND, "admin-password", cwd=gateway.folder, stdin=asyncio.subprocess.PIPE
    )
    await command.communicate(f"\ufeff{password}\r\n".encode())
    await chat.say("The operator's words")
    await chat.shows("The operator's words", "Answer 1")

    async def submit(button, **fields):
        for label, value in fields.items():
            await page.get_by_label(label).first.fill(value)
        await chat.press(button)

    await page.get_by_role("link", name="Members").click()
    await page.get_by_role("button", name="Make a link", disabled=True).wait_for()
    await page.get_by_role("link", name="Unlock").click()
    await submit("Unlock", Password=password)
    await submit("Make a link", Name="ana")
    await page.goto(await page.locator(".secret:not(:empty)").inner_text())
    await submit("Join", Password=password)
    await chat.say("Mine")
    await chat.shows("Mine", "Answer 1")
    await page.get_by_role("link", name="Account").click()
    await page.get_by_role("button", name="Sign out", exact=True).click()
    await submit("Sign in", Name="ana", Password=password)
    await chat.shows("Mine", "Answer 1")
