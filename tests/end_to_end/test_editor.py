"""Studio's editor in Chromium, and the way from a 👎 to a better prompt."""

import shutil
from itertools import cycle, islice
from pathlib import Path

import pytest

from tests.emulators.discord import Discord
from tests.emulators.models import calls, says
from tests.end_to_end.browser import MARKUP
from tests.end_to_end.process import Process
from tests.end_to_end.test_studio import TOKEN, go, press, sees, sign_in

pytestmark = pytest.mark.browser

COMMUNITY = Path(__file__).parents[2] / "docs/examples/community"
RULE = "Always give the exact command."
ANSWERS = {  # Each question has its answer without the rule, and with it.
    "How do I leave files out of a backup?": (
        "List their patterns in `.tidepoolignore`, one a line. [1]",
    )
    * 2,
    "Will a restore overwrite my files?": ("Not unless you add `--overwrite`. [1]",) * 2,
    "Can I restore just one folder?": (
        "Yes, a restore can be limited to one folder.",
        "Yes: `tidepool restore latest --only Documents/taxes --to ~/restored` [1]",
    ),
    "My backup fails with “no space left on device”": (
        "Try deleting some older snapshots to free up space.",
        "Run `tidepool prune --keep-daily 7 --keep-monthly 12`. Add `--dry-run` first to see"
        " which snapshots would go. [1]",
    ),
    "It says “vault is locked”. What now?": (
        "A backup may have been cut off, so the vault needs to be unlocked.",
        "Make sure that no backup is running, then run `tidepool unlock --stale`. [1]",
    ),
}


def support(request):
    answers = next(both for asked, both in ANSWERS.items() if asked in request.messages[-1][1])
    return says(answers[RULE in request.system])


@pytest.mark.parametrize("chat", [Discord], indirect=True)
async def test_a_thumbs_down_leads_to_a_draft_that_is_replayed_published_and_undone(
    world, chat, model, browser
):
    async def ask(question):
        thread = world.answered_at(await chat.say(world.ben, chat.room, question, mention=True))
        return await world.shows(thread, "")

    for folder in ("helper", "documents"):
        shutil.copytree(COMMUNITY / folder, world.folder / folder)
    prompt = (file := world.folder / "helper/prompt.md").read_text()
    http = {"port": 0, "token": TOKEN}
    world.configure(creatures={"helper": "helper"}, route={"creature": "helper"}, http=http)
    model.respond, (*_, locked) = support, ANSWERS
    async with Process(world.folder) as gateway:
        replies = [await ask(question) for question in islice(cycle(ANSWERS), 50)]
        # A place's posts go in order, so the reply is on record once this has been answered.
        await world.ask(world.owner, replies[-1].place, "!status", mention=True)
        await chat.react(world.ben, replies[-1].id, "👎")

        page = await sign_in(browser, gateway.url)
        await go(page, "Review")
        group = page.locator("article.group", has_text=locked)
        await sees(group, "👎 1")
        await group.get_by_role("link", name="helper").click()
        await page.get_by_role("link", name="Edit").click()
        await page.get_by_role("textbox", name="prompt.md").fill(f"{prompt}\n{RULE}\n")
        await sees(page.locator("ins"), RULE)

        posted, asked = len(chat.posted), len(model.requests)
        await press(page, "Replay")
        await press(page, "Start")
        await page.locator("#replay .badge", has_text="done").wait_for()
        await sees(page.locator("#summary"), "30 of 50 turns")
        old, new = await page.locator(".comparison").first.locator(".answer").all_inner_texts()
        assert (old, new[:40]) == (ANSWERS[locked][0], ANSWERS[locked][1][:40])
        assert (len(chat.posted), len(model.requests)) == (posted, asked + 50)
        assert "needs to be unlocked" in (await ask(locked)).text

        await page.get_by_role("link", name="Back to the draft").click()
        await press(page, "Publish")
        earlier = page.get_by_role("row").filter(has=page.get_by_role("button", name="Go back"))
        await sees(earlier, "👎 1")
        assert file.read_text() == f"{prompt}\n{RULE}\n"
        assert "unlock --stale" in (await ask(locked)).text

        page.once("dialog", lambda dialog: dialog.accept())
        await press(page, "Go back")
        await sees(page.get_by_role("row").filter(has=page.locator(".badge")), "👎 1")
        assert file.read_text() == prompt
        assert "needs to be unlocked" in (await ask(locked)).text


async def test_a_new_creature_is_checked_as_it_is_typed_tried_and_published(world, browser, model):
    await world.start(http={"port": 0, "token": TOKEN})
    page = await sign_in(browser, world.gateway.url)
    await go(page, "Creatures")
    await page.get_by_label("Its name").fill("desk")
    await page.get_by_label("What it extends").select_option("@builtin/assistant")
    await press(page, "Create")
    config, prompt = (page.get_by_role("textbox", name=n) for n in ("config.yaml", "prompt.md"))
    written = await config.input_value()
    await config.fill(written + "descripton: A desk\n")
    await sees(page.locator(".note.bad"), "creatures/desk/config.yaml:6")
    assert await page.get_by_role("button", name="Publish").is_disabled()
    await config.fill(written)
    await prompt.fill(f"Be brief. {MARKUP}")

    model.script(calls("remember", text="A note"), says(MARKUP), says("Again"))
    for message, answer in (("First", "remember (not run)"), ("Second", "Again")):
        await page.get_by_label("A message to the draft").fill(message)
        await press(page, "Send")
        await sees(page.get_by_role("log"), answer)
    assert f"Be brief. {MARKUP}" in model.requests[-1].system
    assert [role for role, _ in model.requests[-1].messages] == ["user", "assistant", "user"]
    assert await page.locator("main :is(img, script, b)").count() == 0
    assert await world.store.database.query("SELECT id FROM sessions") == []

    await page.reload()
    await press(page, "Publish")
    await page.get_by_role("heading", name="Versions").wait_for()
    file = world.folder / "creatures/desk/prompt.md"
    assert file.read_text() == f"Be brief. {MARKUP}"

    await page.get_by_role("link", name="Edit").click()
    await prompt.wait_for()
    file.write_text("Edited on disk.")
    await prompt.fill("Both.")
    await sees(page.locator("del"), "Edited on disk.")
    assert await page.get_by_role("button", name="Publish").is_disabled()
    await press(page, "I have merged it")
    await press(page, "Publish")
    await page.get_by_role("heading", name="Versions").wait_for()
    assert file.read_text() == "Both."
