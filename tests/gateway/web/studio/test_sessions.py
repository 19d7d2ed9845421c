"""The list of sessions, search, transcripts and export."""

import json
import re

import pytest

from kt_engine.store.database import Statement
from tests.emulators.models import calls, fails, says
from tests.engine.team_scripts import cast
from tests.samples import MARKUP
from tests.waiting import until

SCOUT = {"name": "scout", "description": "Looks.", "system_prompt": "Look."}


async def test_a_transcript_has_each_call_with_its_result_and_each_turn_with_its_cost(
    studio, world, model
):
    priced = {"default": model.config(price={"input": 1000, "output": 1000})}
    await studio.start(models=priced, creatures=world.creature(subagents=[SCOUT]))
    model.script(calls("whoami") + calls("nothing"), calls("scout", task="Look about"))
    model.script(says("All clear"), says("Done"), fails(400, "Wrong field"))
    await world.dm(world.ben, "Begin")
    await world.dm(world.ben, "Again")
    page = await studio.transcript("Begin")
    assert "Ben on telegram" in page.text
    assert re.search(rf"whoami .*? ok Arguments {{}} Result {world.ben} ", page.text)
    assert re.search(r"nothing .*? invalid .* Done .* Again .*Wrong field.* failed", page.text)
    log = await world.store.log.read(page.path.rpartition("/")[2])
    tokens = sum(e.event.usage.total_tokens for e in log if hasattr(e.event, "usage"))
    assert f"{tokens:,} tokens · ${tokens / 1000:.2f}" in page.text

    child = await studio.follow(page, "The sub-agent’s transcript")
    assert "A sub-agent of" in child.text and "All clear" in child.text
    assert child.link("another session") == page.path
    log = await world.store.log.read(child.path.rpartition("/")[2])
    tokens += sum(e.event.usage.total_tokens for e in log if hasattr(e.event, "usage"))
    assert f"{tokens:,} tokens · ${tokens / 1000:.2f} in all" in page.text


async def test_undone_turns_side_threads_and_compactions_are_marked(studio, world, model):
    await studio.start(creatures=world.creature(compact={"keep_recent_turns": 1}))
    for text in ("one", "two", "!undo", "three", "!btw aside"):
        await world.dm(world.owner, text)
    await world.settled()
    model.script(says("The gist"))
    await world.dm(world.owner, "!compact")
    await world.settled()
    page = await studio.transcript("one")
    turns = [given["class"] for tag, given in page.tags if given.get("class", "")[:4] == "turn"]
    assert turns == ["turn", "turn undone", "turn"]
    assert re.search(r"re three .* side thread branches off: aside .* Compacted.* gist", page.text)
    side = await studio.follow(page, "aside")
    assert "re aside" in side.text and "re three" not in side.text


async def test_a_teams_transcript_shows_what_is_passed_on_and_leads_to_its_members(
    studio, world, model
):
    recipe = "creatures: [{name: writer, output_wiring: [reviewer]}, {name: reviewer}]"
    (world.folder / "terrarium.yaml").write_text(recipe)
    await studio.start(creatures={"worker": "terrarium.yaml"})
    cast(model)
    await world.dm(world.ben, "A haiku")
    page = await studio.transcript("A haiku")
    assert "writer to reviewer" in page.text and "Team member · worker/reviewer" in page.text
    assert "by reviewer" in (await studio.follow(page, "by writer")).text


@pytest.mark.slow
async def test_a_long_transcript_opens_at_its_end_and_pages_by_whole_turns(studio, world):
    await studio.start(models={"default": {"provider": "echo"}})
    for number in range(60):
        run = await studio.send(f"line-{number}-", session_name="long")

    def lines(page):
        shown = page.text.partition("More")[2]
        asked, answered = (re.findall(f"{by}line-(\\d+)-", shown) for by in (r"\d ", "said: "))
        assert asked == answered
        return [*map(int, asked)]

    pages = [await studio.page(f"/sessions/{run['session']}")]
    while pages[0].control("Earlier"):
        pages.insert(0, await studio.follow(pages[0], "Earlier"))
    assert len(pages) == 3 and [n for page in pages for n in lines(page)] == [*range(60)]
    del pages[1:]
    while pages[-1].control("Later"):
        pages.append(await studio.follow(pages[-1], "Later"))
    assert [n for page in pages for n in lines(page)] == [*range(60)]

    found = await studio.follow(await studio.page("/sessions?q=line-7-"), "line-7")
    assert 7 in lines(found) and 59 not in lines(found)
    assert re.search(r'class="item focus">((?!class="item).)*line-7-', found.source, re.DOTALL)


@pytest.mark.slow
async def test_a_turn_too_long_for_a_page_is_cut_with_nothing_lost_or_repeated(studio, model):
    await studio.start()
    steps = [says(f"step-{n}") + calls("whoami") for n in range(3)]
    wide = [sum((calls("report", name=f"n{n}") for n in range(90)), step) for step in steps]
    model.script(*wide, says("step-3"))
    pages = [await studio.page(f"/sessions/{(await studio.send('Go'))['session']}")]
    while pages[0].control("Earlier"):
        pages.insert(0, await studio.follow(pages[0], "Earlier"))
    assert len(pages) > 1 and "This part: " in pages[0].text and "This part: " in pages[-1].text
    assert re.findall(r"step-(\d)", " ".join(page.text for page in pages)) == [*"0123"]


async def test_long_output_is_cut_until_it_is_asked_for(studio, model):
    await studio.start()
    model.script(says("word " * 2000 + "omega"))
    page = await studio.page(f"/sessions/{(await studio.send('Go on'))['session']}")
    assert "omega" not in page.text and "omega" in (await studio.follow(page, "Show all")).text


async def test_an_event_of_a_later_release_is_named_and_the_rest_is_shown(studio, world):
    await studio.start()
    session = (await studio.send("one"))["session"]
    await world.store.database.commit(
        Statement("UPDATE events SET kind = 'dreamt' WHERE kind = 'turn_started'")
    )
    page = await studio.transcript("one")
    assert "cannot read: dreamt" in page.text and "re one" in page.text
    assert "dreamt" in (await studio.page(f"/sessions/{session}/export")).source


async def test_markup_stays_text_and_secrets_stay_out_of_every_page(studio, world, chat, model):
    said = f"{chat.token} {MARKUP}"
    schedules = {"odd": {"every": "1d", "prompt": said}}
    creatures = world.creature(description=said, system_prompt=said, require_approval="work")
    await studio.start(creatures=creatures, schedules=schedules)
    model.script(says(said) + calls("report", name="<img src=x>", mime="text/plain", hex="61"))
    model.script(calls("work", gate=said))
    await chat.say(world.owner, chat.dm(world.owner), f"{MARKUP} {chat.token}")
    [wait] = await until(world.store.waits.open)
    session = f"/sessions/{wait.session}"
    paths = ["/", "/sessions", "/sessions?q=bold", session, "/approvals", "/schedules/odd"]
    for path in (*paths, "/creatures", "/creatures/worker"):
        page = await studio.page(path)
        assert "<img src=x onerror=" in page.text, path
        assert not {"img", "script"} & {tag for tag, _ in page.tags}, path
        assert chat.token not in page.source, path
    assert chat.token not in (await studio.page(f"{session}/export")).source


async def test_the_list_is_paged_and_keeps_its_filter(studio, world):
    await studio.start(creatures=world.creature() | {"other": "@builtin/assistant"})
    for text in ("first", "second", "third"):
        await studio.send(text)
        await studio.post("/api/creatures/other/messages?wait=20", 202, text="elsewhere")
    page = await studio.page("/sessions?creature=worker&limit=2&utm_source=mail")
    last = await studio.follow(page, "Next page")
    assert re.findall("first|second|third|elsewhere", page.text.partition("Search")[2]) == [
        "third",
        "second",
    ]
    assert last.control("first") and not last.control("elsewhere") and not last.control("Next")


async def test_a_session_is_stopped_forked_and_exported(studio, world, model):
    await studio.start()
    model.script(world.work.call)
    run = await studio.send("Work", wait=0)
    await world.work.begun()
    page = await studio.transcript("Work")
    assert await studio.press(page, "Stop") == 200
    assert (await studio.ended(run["id"]))["status"] == "stopped"
    assert await studio.press(page, "Fork") == 201

    page = await studio.page(page.path)
    assert not page.control("Stop")
    fork = await studio.follow(page, "Untitled")
    await studio.send("why", session=fork.path.rpartition("/")[2])
    text = (await studio.follow(fork, "Markdown")).source
    assert re.search("> Work.*branches off.*> re why", text, re.DOTALL)
    lines = (await studio.follow(fork, "JSON Lines")).source.splitlines()
    assert [json.loads(line)["position"] for line in lines] == [*range(1, len(lines) + 1)]


@pytest.mark.parametrize(
    ("path", "status", "words"),
    [
        ("/sessions/gone", 404, "There is no session gone."),
        ("/sessions/gone?before=soon", 400, "Before: Input should be a valid integer"),
        ("/sessions?cursor=%3Cb%3E", 400, "is not one of this listing's"),
        ("/sessions?q=%22*%20(", 200, "Nothing found"),
        ("/creatures/workre", 404, "worker"),
        ("/schedules/gone", 404, "gone"),
        ("/?span=year", 400, "'day' or 'month'"),
    ],
)
async def test_a_bad_link_gets_a_page_that_says_what_is_wrong(studio, path, status, words):
    await studio.start()
    assert words in (await studio.page(path, status)).text
