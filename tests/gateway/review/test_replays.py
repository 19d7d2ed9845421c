"""Replays, from the command line and in Studio, beside a running gateway."""

import asyncio
import json
import re
import sqlite3

import pytest
import yaml

from kt_engine.errors import InvalidRequestError
from kt_engine.library.evals.cases import load_cases
from kt_gateway.core.budgets.budgets import TOTAL
from kt_gateway.core.feedback import rate
from kt_gateway.db.marked_turns import MarkedTurns
from kt_gateway.db.replays import GATEWAY, KEPT, Change, ReplayTable
from kt_gateway.review.queue import ReviewQueue
from kt_gateway.review.replays import Replays, Sample
from kt_gateway.review.trials import open_trials
from tests.databases import require_sqlite
from tests.emulators.embeddings import Embeddings, require_numpy
from tests.emulators.models import calls, fails, says
from tests.end_to_end.helpers import request_in
from tests.gateway.maintenance.test_erase import erase
from tests.waiting import until
from tests.world import WORKER, parrot, results

TOOLS = ["write", "read", "send_file", "remember", "recall", "add_schedule", "list_schedules"]
CHANGED = "Be curt."


def changed(world, **keys):
    """Writes a creature that extends the running one, and returns its folder."""
    (folder := world.folder / "changed").mkdir(exist_ok=True)
    base = world.folder / "creature" if (world.folder / "creature").exists() else WORKER
    keys = {"base_config": str(base), "system_prompt": CHANGED, **keys}
    (folder / "config.yaml").write_text(yaml.safe_dump(keys))
    return str(folder)


@pytest.fixture
def replay(kt):
    async def run(*arguments, code=0):
        result = await kt("eval", "worker", *arguments, "--json")
        assert result.exit_code == code, result.output
        return json.loads(result.stdout)

    return run


def by_question(report):
    return {each["question"]: each for each in report["comparisons"]}


def handled(comparison):
    return [(call["name"], call["handling"]) for call in comparison["new"]["calls"]]


async def talk(world, *texts):
    for text in texts:
        await world.dm(world.ben, text)
    await world.at_rest()


async def turns_of(world, **sample):
    return [t async for t in Replays(world.gateway.services).turns("worker", Sample(**sample))]


async def keep(world, turn):
    mark = MarkedTurns(world.store).mark(turn.trial.session, turn.position, turn.principal.id)
    await world.store.database.commit(mark)


def everything(world):
    """Each call to the platform, each file of the people's, and each row but a replay's own."""
    data = world.folder / "data"
    files = {
        path: path.is_file() and (path.read_bytes(), path.stat().st_mtime_ns)
        for root in ("workspaces", "media")
        for path in (data / root).rglob("*")
    }
    database = sqlite3.connect(data / "gateway.db")
    names = {name for (name,) in database.execute("SELECT tbl_name FROM sqlite_master")}
    names -= {"replays", "replayed_turns", "spending"}
    rows = {name: database.execute(f"SELECT * FROM {name}").fetchall() for name in names}
    database.close()
    return [*world.chat.calls], repr(world.chat.posted), files, rows, world.work.runs


@pytest.mark.slow
async def test_a_replay_of_turns_that_did_things_does_none_of_them_again(world, model, replay):
    require_sqlite("it reads every table of the file")
    world.work.finish()
    await world.start(creatures=world.creature(tools=[*TOOLS, "ask_user"], require_approval="work"))
    deeds = {
        "file": [calls("write", path="a.txt", content="one"), calls("send_file", path="a.txt")],
        "note": [calls("remember", key="diet", text="Ben is vegan")],
        "schedule": [calls("add_schedule", when="in 2 hours", text="stretch")],
        "deploy": [world.work.call],
    }
    dm = world.chat.dm(world.owner)
    for text, steps in deeds.items():
        model.script(*steps, says(f"Did the {text}."))
        await world.chat.say(world.owner, dm, text)
        if text == "deploy":
            await world.chat.press(world.owner, await request_in(world, dm), "Allow once")
        await world.shows(dm, f"Did the {text}.")
    await world.at_rest()
    before, asked = everything(world), len(model.requests)
    _, posted, files, rows, runs = before
    assert "a.txt" in posted and runs == 1 and rows["notes"] and rows["schedules"]
    assert any(path.name == "a.txt" for path in files)

    # The same calls get their recorded results, so the model is asked exactly what it was.
    for text, steps in deeds.items():
        model.script(*steps, says(f"Did the {text}."))
    report = await replay("--replay=10")
    again = [re.sub(r"call_\d+", "", json.dumps(request.body)) for request in model.requests]
    assert again[asked:] == again[:asked]
    assert report["changed"] == {"answer": 0, "sources": 0, "tools": 0, "outcome": 0}
    assert handled(by_question(report)["deploy"]) == [("work", "recorded")]
    assert everything(world) == before

    # Other calls run only if they just read.
    others = (
        calls("write", path="b.txt", content="two")
        + calls("send_file", path="./a.txt")
        + calls("remember", key="diet", text="Ben eats meat")
        + calls("add_schedule", when="in 3 hours", text="run")
        + calls("work", gate=f"{world.folder}/./gate")
        + calls("read", path="./a.txt")
        + calls("recall")
        + calls("list_schedules")
        + calls("ask_user", question="Sure?")
    )
    model.respond = lambda r: says("Done.") if r.messages[-1][0] == "tool" else others
    report = await replay("--replay=10", "--with", changed(world))
    for comparison in report["comparisons"]:
        assert [how for _, how in handled(comparison)].count("not run") == 6
        ran = {name for name, how in handled(comparison) if how == "ran"}
        assert ran == {"read", "recall", "list_schedules"}
    *_, file, notes, schedules, _ = results(model.requests[-1])
    assert "one" in file and "Ben is vegan" in notes and "stretch" in schedules
    assert report["compared"] == 4 and everything(world) == before


@pytest.mark.slow
async def test_memory_is_as_it_was_then_and_knowledge_as_it_is_now(world, model, replay):
    (docs := world.folder / "docs").mkdir()
    (docs / "locks.md").write_text("# Locks\n\nA locked vault opens with `tidepool unlock`.\n")
    await world.start(creatures=world.creature(tools=TOOLS, knowledge=[{"path": str(docs)}]))
    model.script(calls("remember", key="diet", text="Ben is vegan"), says("Noted."))
    await talk(world, "I am vegan", "/new")
    model.script(says("Unlock it [1]."))
    await talk(world, "My vault is locked")
    original = model.requests[-1]
    assert "Ben is vegan" in original.messages[-1][1] and "tidepool" in original.messages[-1][1]
    await talk(world, "/memory forget diet")

    model.script(says("Unlock it [1]."))
    [same] = (await replay("--replay=1"))["comparisons"]
    assert model.requests[-1].body == original.body
    assert (same["changes"], same["new"]["sources"]) == ([], [{"title": "Locks", "url": ""}])

    (other := world.folder / "other").mkdir()
    (other / "keys.md").write_text("# Keys\n\nA locked vault needs the spare key.\n")
    folder = changed(world, base_config=WORKER, tools=TOOLS, knowledge=[{"path": str(other)}])
    model.script(says("Unlock it [1]."))
    [differs] = (await replay("--replay=1", "--with", folder))["comparisons"]
    message = model.requests[-1].messages[-1][1]
    assert "spare key" in message and "tidepool" not in message and "Ben is vegan" in message
    assert differs["changes"] == ["sources"]
    assert len(await world.store.database.query("SELECT * FROM knowledge_sources")) == 1


@pytest.mark.slow
async def test_each_turn_has_its_own_history_after_a_summary_an_undo_and_in_a_side_thread(
    world, model, replay
):
    await world.start()
    await talk(world, "one", "two", "regretted", "/undo", "three", "/compact", "four", "/btw five")
    asked = {r.messages[-1][1].split()[0]: r.body for r in model.requests}
    assert "summary" in json.dumps(asked["four"]).lower()
    count = len(model.requests)
    report = await replay("--replay=50")
    assert set(by_question(report)) == {"one", "two", "three", "four", "five"}
    assert all(request.body in asked.values() for request in model.requests[count:])
    assert len(model.requests) == count + 5


@pytest.mark.slow
async def test_the_report_puts_what_changed_most_first_and_shows_the_estimate_before(
    world, model, kt, replay
):
    price = {"input": 1000, "output": 1000}
    models = {"default": model.config(), "dear": model.config(model="dear-model", price=price)}
    await world.start(models=models)
    await talk(world, "same", "worded", "quiet")
    model.script(says("re same"), says("[red]re \x1b[2Jworded again"), says("[SILENT]"))
    result = await kt("eval", "worker", "--replay=3", "--llm=dear", "--with", changed(world))
    assert result.exit_code == 0, result.output
    assert CHANGED in model.requests[-1].system and model.requests[-1].body["model"] == "dear-model"
    text = result.stdout
    assert "2 of 3 turns changed: answer in 2, sources in 0, tools in 0, outcome in 1." in text
    assert text.index(": quiet") < text.index(": worded") and ": same" not in text
    assert "[red]re  [2Jworded again" in text and "not which is better" in text

    report = await replay("--resume", text.split()[1].strip(":"))
    totals = {figure["name"]: figure["new"] for figure in report["totals"]}
    estimate = int(result.stderr.split("about ")[1].split()[0].replace(",", ""))
    assert estimate == pytest.approx(totals["Tokens"], rel=0.05) and "or $" in result.stderr
    assert totals["Cost"] == pytest.approx(totals["Tokens"] / 1000) and len(model.requests) == 6


@pytest.mark.slow
async def test_it_counts_against_total_alone_stops_at_the_cap_and_is_resumed(world, model, replay):
    await world.start()
    await talk(world, "one", "two", "three")
    budgets = world.gateway.services.budgets

    async def spent():
        sums = await budgets.spending.of_all(budgets.now.date())
        return {key: each.tokens_today for key, each in sums.items()}

    before, folder = await spent(), changed(world)
    world.configure(budgets={"total": {"tokens_per_day": before[TOTAL] + 1}})
    report = await replay("--replay=3", "--with", folder, code=1)
    assert (report["state"], report["compared"], len(model.requests)) == ("stopped", 1, 4)
    assert "budgets.total.tokens_per_day is used up" in report["problem"]

    world.configure()
    changed(world, system_prompt="Something else.")
    assert "have changed since" in (await replay("--resume", report["id"], code=1))["problem"]
    changed(world)
    model.script(fails(401))
    down = await replay("--resume", report["id"], code=1)
    assert down["compared"] == 2 and "cannot be used" in down["problem"]
    done = await replay("--resume", report["id"])
    assert (done["state"], done["problem"], len(model.requests)) == ("done", "", 7)
    tokens = next(figure["new"] for figure in done["totals"] if figure["name"] == "Tokens")
    assert await spent() == before | {TOTAL: before[TOTAL] + tokens}


@pytest.mark.slow
async def test_studio_estimates_runs_stops_and_goes_on_after_a_restart(world, model, studio):
    await studio.start()
    await talk(world, "<b>one</b>", "two", "three")
    form = {"creature": "worker", "turns": "50", "draft": "false", "marked": "false", "llm": ""}
    async with studio.request("POST", "/replays", json=form) as response:
        path = f"/{(await response.json())['location']}"
    page = await studio.page(path)
    assert "Replaying 3 turns will take about" in page.text and len(model.requests) == 3

    async def shows(text):
        async def found():
            return text in (page := await studio.page(path)).text and page

        return await until(found)

    model.script(says(held := asyncio.Event(), "<i>new</i>"), says(asyncio.Event()))
    assert await studio.press(page, "Start") == 200
    await until(lambda: model.active)
    assert await studio.press(await shows("0 of 3 turns done"), "Stop") == 200
    held.set()
    page = await shows("Replaying 2 turns")
    assert "<b>one</b>" in page.text and "<i>new</i>" in page.text and len(model.requests) == 4
    assert await studio.press(page, "Resume") == 200
    await until(lambda: len(model.requests) == 5)
    await studio.start()
    page = await shows("1 of 3 turns Answer")
    assert "done" in page.text and not page.control("Resume")
    assert await studio.press(await studio.follow(await studio.page("/replays"), "with"), "Delete")
    await studio.page(path, 404)

    for body, status in ({"folder": "/tmp"}, 400), ({"llm": "x"}, 400), ({"draft": True}, 404):
        async with studio.request("POST", "/replays", json=form | body) as response:
            assert response.status == status


async def test_a_replay_that_is_resumed_just_as_it_stops_goes_on(world, monkeypatch):
    await world.start()
    await talk(world, "one")
    replays = Replays(world.gateway.services)
    id = (await replays.plan("worker", Change(), Sample())).id

    async def stop_and_resume(table, *arguments):
        monkeypatch.setattr(ReplayTable, "is_still_with", is_still_with)
        await replays.hand_to(id, "")
        answer = await is_still_with(table, *arguments)
        await replays.hand_to(id, GATEWAY)
        return answer

    async def is_done():
        return (await replays.table.get(id)).state == "done"

    is_still_with = ReplayTable.is_still_with
    monkeypatch.setattr(ReplayTable, "is_still_with", stop_and_resume)
    await replays.hand_to(id, GATEWAY)
    await until(is_done)


@pytest.mark.slow
async def test_erasure_takes_a_persons_turns_out_of_replays_and_cases(world, model, replay):
    await world.start()
    await talk(world, "private")
    for user, text in (world.ben, "public"), (world.cleo, "other"):
        await world.ask(user, world.chat.room, text, mention=True)
    await world.at_rest()
    for turn in await turns_of(world):
        await keep(world, turn)
    report = await replay("--marked")
    assert report["compared"] == 3
    await erase(world, world.ben)
    [(left,)] = await world.store.database.query("SELECT comparison FROM replayed_turns")
    assert "other" in left and len(await MarkedTurns(world.store).of("worker")) == 1
    assert (await replay("--resume", report["id"]))["turns"] == 1


async def test_cases_are_written_only_after_it_has_said_whose_words_they_hold(world, model, kt):
    await world.start()
    await talk(world, "It costs ${PRICE}: why?")
    model.script(calls("whoami"), says("You are Ben."))
    await talk(world, "who am I")
    assert "no turn kept" in (await kt("eval", "worker", "--export=cases.yaml")).stderr
    await keep(world, turn := (await turns_of(world))[0])

    refused, file = await kt("eval", "worker", "--export=cases.yaml"), world.folder / "cases.yaml"
    assert refused.exit_code == 2 and not file.exists()
    assert f"{turn.principal.name} ({world.ben}) in a private chat" in refused.stderr
    assert (await kt("eval", "worker", "--export=cases.yaml", "--yes")).exit_code == 0
    file.write_text(text := file.read_text().replace("expect: {}", "expect: {calls: whoami}"))
    again = await kt("eval", "worker", "--export=cases.yaml", "--yes")
    assert again.exit_code == 2 and file.read_text() == text
    [case] = load_cases(file)
    assert (case.ask, case.history[0].user) == ("who am I", "It costs ${PRICE}: why?")
    assert case.tools[0].result.startswith(world.ben)


@pytest.mark.slow
async def test_turns_are_picked_by_count_date_and_mark_and_old_replays_go(world, model, studio):
    await studio.start()
    await talk(world, "old")
    world.clock.skip(3600)
    await talk(world, "new")
    model.respond = lambda request: says(asyncio.Event())
    await world.chat.say(world.ben, world.chat.dm(world.ben), "unfinished")
    await until(lambda: model.active)
    model.respond = parrot

    async def picked(**sample):
        return [turn.question for turn in await turns_of(world, **sample)]

    assert await picked() == ["new", "old"] and await picked(count=1) == ["new"]
    assert await picked(since=world.clock.now() - 60) == ["new"]
    await keep(world, (await turns_of(world))[1])
    assert await picked(marked=True) == ["old"]
    assert await studio.press(await studio.page("/replays?creature=worker"), "Drop") == 200
    assert await picked(marked=True) == []

    replays = Replays(world.gateway.services)
    ids = [(await replays.plan("worker", Change(), Sample(1))).id for _ in range(KEPT + 1)]
    assert [replay.id for replay in await replays.table.latest()] == ids[:0:-1]


@pytest.mark.slow
async def test_embedding_a_changed_creatures_documents_counts_against_total(world):
    require_numpy()
    (docs := world.folder / "docs").mkdir()
    (docs / "pets.md").write_text("# Pets\n\nA dog needs a walk each day, whatever the weather is.")
    await world.start()
    async with Embeddings() as api:
        folder = changed(world, memory={"embedding": api.settings}, knowledge=[{"path": str(docs)}])
        async with open_trials(world.gateway.services, "worker", Change(folder=folder)):
            sql = "SELECT tokens FROM spending WHERE scope = 'total'"
            [(tokens,)] = await until(lambda: world.store.database.query(sql))
    assert tokens > 10


async def test_a_team_members_kept_turn_can_be_written_as_a_case(world, model, kt):
    (team := world.folder / "team").mkdir()
    members = [{"name": "writer", "output_wiring": ["editor"]}, {"name": "editor"}]
    (team / "terrarium.yaml").write_text(yaml.safe_dump({"creatures": members}))
    await world.start(creatures={"worker": str(team)})
    model.script(says("Is it ready?"), fails(400))
    await talk(world, "Write")
    queue = ReviewQueue(world.store, ["worker"])
    [group] = (await queue.waiting()).groups
    await queue.keep(group.ids)
    exported = await kt("eval", "worker", "--export=cases.yaml", "--yes")
    assert exported.exit_code == 0, exported.output
    assert "Is it ready?" in (world.folder / "cases.yaml").read_text()


async def test_a_turn_that_no_replay_would_take_is_not_kept_and_stays_in_review(world, model):
    await world.start()
    await talk(world, "hello")
    model.script(world.work.call)
    await world.chat.say(world.ben, dm := world.chat.dm(world.ben), "work")
    await world.work.begun()
    await world.command(world.ben, dm, "stop")
    await world.at_rest()
    session = await world.store.sessions.get((await turns_of(world))[0].trial.session)
    turn = await rate(world.store, session.id, session.head, "someone", given=-1)
    queue = ReviewQueue(world.store, ["worker"])
    with pytest.raises(InvalidRequestError, match="was stopped"):
        await queue.keep([turn.id])
    assert [group.ids for group in (await queue.waiting()).groups] == [[turn.id]]
