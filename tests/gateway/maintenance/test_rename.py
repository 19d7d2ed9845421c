"""A key in the config is renamed: the data is named, can be carried over, and is still erased."""

import re
from dataclasses import replace
from pathlib import Path

import pytest

from kt_engine.session.parties import Principal
from kt_engine.store.database import Statement
from kt_engine.teams.graph import TOPOLOGY
from kt_gateway.config.load import load_config
from kt_gateway.core.runs.named_sessions import named_session
from kt_gateway.core.runs.request import RunRequest
from kt_gateway.db.data_folder import DataFolder
from kt_gateway.db.storage import open_store
from kt_gateway.maintenance import rename
from kt_gateway.maintenance.restore import restore
from tests.emulators.models import calls, says
from tests.end_to_end.process import write_config
from tests.gateway.maintenance.helpers import DONE, SECRET, TOOLS, holding, kt, planting, rows
from tests.gateway.maintenance.test_erase import erase
from tests.released.populate import TEAM
from tests.samples import picture
from tests.visitors import visiting
from tests.waiting import until
from tests.world import heard, relay, results


@pytest.fixture(autouse=True)
def logs_as_they_are(monkeypatch):
    """`doctor` would set up this process's logging."""
    monkeypatch.setattr("kt_gateway.app.logs.configure_logs", lambda *_, **__: None)


async def configure(world, account="first-bot", creature="oldling"):
    await world.stop()
    chat = world.chat
    rules = {"type": chat.type, "allow": list(chat.users), "owners": world.owner, "pacing": False}
    [folder] = world.creature(tools=TOOLS, require_approval=["whoami"]).values()
    write_config(
        world.folder,
        models={"default": world.model.config()},
        creatures={creature: folder},
        platforms={account: chat.config() | rules},
        routes=[{"creature": creature, "respond": "always", "awareness": "room"}],
        turns={"drain_seconds": 0},
    )


async def serve(world, **names):
    await configure(world, **names)
    await world.start()


async def plant(world, user, place):
    world.model.script(planting(), says(f"noted for {user}"))
    await world.chat.say(user, place, "keep this", files=[picture()])
    await world.shows(place, f"noted for {user}")
    await world.at_rest()


async def tables_with(world, name):
    sql = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'passage_index%'"
    async with open_store(load_config(world.folder / "gateway.yaml")) as store:
        if store.database.dialect != "sqlite":
            sql = "SELECT tablename FROM pg_tables WHERE schemaname = current_schema()"
        tables = [table for (table,) in await store.database.query(sql)]
        dumps = {t: str(await store.database.query(f"SELECT * FROM {t}")) for t in tables}
    # These remember old names on purpose, or are words that no look-up goes by.
    exempt = {"renames", "account_types", "contexts", "passages"}
    return {table for table, dump in dumps.items() if re.search(name, dump)} - exempt


RENAMES = [("account", "first-bot", "second-bot"), ("creature", "oldling", "newling")]


@pytest.mark.slow
@pytest.mark.parametrize("served_between", [False, True])
@pytest.mark.parametrize(("kind", "old", "new"), RENAMES)
async def test_all_is_carried_over(world, chat, model, caplog, kind, old, new, served_between):
    await serve(world)
    places = {world.ben: chat.dm(world.ben), world.cleo: chat.room}
    for user, place in places.items():
        await plant(world, user, place)
    model.script(calls("whoami"))
    await world.dm(world.owner, "who am I")
    await configure(world, **{kind: new})
    hint = f"kt-gateway rename {kind} {old} NEW"
    assert hint in (await kt(world.folder, "doctor", "--timeout", "2")).output
    if served_between:
        await world.start()
        await until(lambda: hint in caplog.text)
        for user, place in places.items():
            writing = calls("write", path="later.txt", content="")
            model.script(calls("remember", key="code", text="later") + writing, says("later"))
            await chat.say(user, place, "meanwhile", files=[picture()])
            await world.shows(place, "later")
        await until(lambda: rows(world, "SELECT 1 WHERE NOT EXISTS (SELECT 1 FROM outbox)"))
        await world.stop()

    assert (await kt(world.folder, "rename", kind, old, new)).exit_code == 0
    assert await tables_with(world, f"{old}(?! said)") == set()  # what a model was told stays
    assert "kt-gateway rename" not in (await kt(world.folder, "doctor", "--timeout", "2")).output
    await world.start()
    for user, place in places.items():
        looking = calls("recall") + calls("glob", pattern="*.txt") + calls("list_schedules")
        model.script(looking, says("looked"))
        await chat.say(user, place, "look")
        await world.shows(place, "looked")
        request = model.requests[-1]
        assert [SECRET in result for result in results(request)[-3:]] == [True] * 3
        assert ["later" in result for result in results(request)[-3:-1]] == [served_between] * 2
        assert ("meanwhile" if served_between else "keep this") in heard(request)
        assert request.images == 1
        assert "keep" in await world.command(user, place, "search", "keep")
    model.respond = relay
    await chat.say(world.owner, chat.dm(world.owner), "!approve")
    await world.shows(chat.dm(world.owner), "got ")


@pytest.mark.sqlite
async def test_it_is_refused_while_serving_and_for_names_that_do_not_fit(world):
    await serve(world)
    await world.dm(world.ben, "hello")
    assert "is serving" in (await kt(world.folder, "rename", "creature", "x", "oldling")).output
    await configure(world, creature="newling")
    for names, why in [
        (("creature", "newling", "oldling"), "still in use"),
        (("creature", "oldling", "typo"), "has no creature `typo`"),
        (("creature", "typo", "newling"), "nothing is stored"),
        (("account", "web", "first-bot"), "still in use"),
    ]:
        refused = await kt(world.folder, "rename", *names)
        assert refused.exit_code == 2 and why in refused.output


@pytest.mark.slow
async def test_it_is_whole_or_not_at_all(world, chat, model, monkeypatch):
    await serve(world)
    await plant(world, world.ben, chat.room)
    await configure(world, account="second-bot")
    before, line = await tables_with(world, "first-bot"), ("rename", *RENAMES[0])
    with monkeypatch.context() as patched:
        patched.setattr(rename, "plan_move", lambda *_: Statement("SELECT no_such_column"))
        assert (await kt(world.folder, *line)).exit_code == 1
    assert await tables_with(world, "first-bot") == before

    async def killed(*_):
        """The process ends after the commit, before it has moved any folder."""

    monkeypatch.setattr(rename, "finish_moves", killed)
    await kt(world.folder, *line)
    await world.start()
    await world.ask(world.ben, chat.room, "again")
    assert model.requests[-1].images == 1


@pytest.mark.slow
async def test_erasing_finds_what_is_under_an_accounts_former_key(world, chat):
    await serve(world)
    await plant(world, world.ben, chat.dm(world.ben))
    await world.dm(world.cleo, "bystander")
    await serve(world, account="second-bot", creature="newling")
    await erase(world, world.ben)
    assert holding(world) == [] and len(await rows(world, "SELECT 1 FROM sessions")) == 1


@pytest.mark.slow
@pytest.mark.parametrize("known", [True, False])
async def test_the_same_user_id_on_another_platform_is_another_person(world, chat, known):
    await serve(world)
    await world.dm(world.ben, SECRET)
    await until(lambda: rows(world, "SELECT 1 FROM account_types"))
    sql = "UPDATE account_types SET type = 'discord'" if known else "DELETE FROM account_types"
    await world.store.database.commit(Statement(sql))
    await serve(world, account="second-bot")
    await chat.command(world.ben, dm := chat.dm(world.ben), "erase", "yes")
    answer = DONE if known else "there may be more"
    await world.clock.skip_until(lambda: answer in chat.texts(dm)[-1], 0.1)
    assert SECRET in str(await rows(world, "SELECT body FROM events"))
    await world.stop()
    renamed = await kt(world.folder, "rename", *RENAMES[0])
    assert ("other people" in renamed.output) == known


async def test_a_named_session_is_found_under_the_new_name_and_not_by_a_namesake(world):
    await serve(world)
    caller = Principal("caller", "caller:api")
    request = RunRequest(principal=caller, creature="oldling", pool="callers", session_name="one")
    create = world.store.sessions.create
    await world.store.database.commit(
        create(request.named_session, "oldling", "gateway", request.audience)
    )
    await configure(world, creature="newling")
    await kt(world.folder, "rename", *RENAMES[1])
    await world.start()
    renamed = replace(request, creature="newling")
    receipt = await world.gateway.services.runs.submit(replace(renamed, prompt="hi"))
    assert receipt.session == request.named_session
    assert await named_session(world.store, request) != request.named_session


async def test_a_browser_chat_with_the_creature_follows_it(world, model):
    async with visiting(world) as site:
        [folder] = world.creature().values()
        await site.start(creatures={"worker": folder, "oldling": folder})
        page = await (await site.operator()).chat("?creature=oldling")
        await page.ask("earlier", "re earlier")
        await world.at_rest()
        await world.stop()
        world.configure(creatures=(creatures := {"worker": folder, "newling": folder}))
        await kt(world.folder, "rename", *RENAMES[1])
        assert await tables_with(world, "oldling") <= {"input_keys"}
        await site.start(creatures=creatures)
        page = await (await site.operator()).chat("?creature=newling")
        assert "re earlier" in str(page.hello)
        await page.ask("later", "re later")
        assert "earlier" in heard(model.requests[-1])


async def test_a_team_keeps_its_members_sessions_and_the_changes_made_to_it(world):
    (world.folder / "terrarium.yaml").write_text(TEAM)
    await world.start(creatures={"oldling": "terrarium.yaml"}, route={"creature": "oldling"})
    await world.dm(world.ben, "hello")
    await world.at_rest()
    [(home,)] = await rows(world, "SELECT id FROM sessions WHERE parent IS NULL")

    def recipe(name):
        rules = world.gateway.services.engine.creatures[name].rules
        return next(rule.team.topology for rule in rules if hasattr(rule, "team"))

    changed = TOPOLOGY.dump_json(replace(recipe("oldling"), max_hops=3)).decode()
    await world.store.database.commit(world.store.teams.save(home, changed, 0))
    await world.stop()
    world.configure(creatures={"newling": "terrarium.yaml"}, route={"creature": "newling"})
    await kt(world.folder, "rename", *RENAMES[1])
    assert await tables_with(world, "oldling") == set()
    await world.start()
    stored, _ = await world.store.teams.load(home)
    assert TOPOLOGY.validate_json(stored) == replace(recipe("newling"), max_hops=3)


@pytest.mark.sqlite
async def test_format_1_data_is_named_and_carried_over(world):
    archive = Path(__file__).parents[2] / "released" / "format-1.tar.gz"
    restore(DataFolder(world.folder / "data"), archive)
    await configure(world)
    found = (await kt(world.folder, "doctor", "--timeout", "2")).output
    for kind, old, new in ("account", "telegram", "first-bot"), ("creature", "worker", "oldling"):
        assert f"rename {kind} {old} NEW" in found
        assert (await kt(world.folder, "rename", kind, old, new)).exit_code == 0
    assert await tables_with(world, r"""['"]telegram[:'"\\]|'worker['/]|"worker\\""") == set()
