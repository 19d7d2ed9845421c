import asyncio

import pytest
import yaml

from kt_engine.session.outputs import Output
from kt_engine.session.parties import Address
from kt_gateway.cli.terminal.display import AssistantText, Draft, Opened, ToolProgress, UserText
from kt_gateway.db.hosts import TERMINAL
from tests.emulators.models import calls, dead, says
from tests.gateway.cli.terminal.drivers import driving
from tests.waiting import until
from tests.world import WORKER, heard, relay, results


@pytest.fixture
def here(shell):
    return shell.folder


def creature(folder, name="own", **keys):
    (folder / name).mkdir()
    (folder / name / "config.yaml").write_text(yaml.safe_dump({"base_config": WORKER, **keys}))
    return folder / name


async def test_the_commands_are_chats_but_for_those_that_make_no_sense(here, model):
    async with driving(here) as driver:
        menu = await driver.ask("/help")
        assert "/undo" in menu
        assert "/pause" not in menu
        assert "for chats on the gateway" in await driver.ask("/pause")
        assert "Did you mean `status`" in await driver.ask("/statu")
        assert await driver.ask("/tmp is full") == "re full"
        assert "forgotten" in await driver.ask("/undo")
        await driver.ask("apples")
        assert "full" not in heard(model.requests[-1])
        assert "apples" in await driver.ask("/search apples")


async def test_new_and_resume_move_between_sessions_and_free_the_one_that_is_left(here, model):
    async with driving(here) as driver:
        await driver.ask("apples")
        first = driver.controller.session
        async with driving(here) as other:
            assert "apples" not in await other.ask("/sessions")
            assert "no such conversation" in await other.ask(f"/resume {first}")
            await driver.ask("/new")
            await driver.ask("pears")
            assert "apples" not in heard(model.requests[-1])
            await other.ask(f"/resume {first[:6]}")
            assert other.of(UserText) == [UserText("apples")]
            assert await other.ask("plums") == "re plums"
            assert "apples" in heard(model.requests[-1])
            assert other.controller.session == first


async def test_a_session_whose_creature_is_gone_is_not_moved_to(here):
    folder = creature(here)
    async with driving(here, folder) as driver:
        await driver.ask("apples")
        (folder / "config.yaml").unlink()
        assert "We stay in this session" in await driver.ask("/new")
        session = driver.controller.session
        assert await driver.ask("pears") == "re pears"
        assert driver.controller.session == session


async def test_calls_come_before_the_answer_that_they_led_to(here, model):
    model.script(says("Looking.") + calls("whoami"))
    async with driving(here) as driver:
        await driver.ask("go")
    shown = [
        s.text if isinstance(s, AssistantText) else s.outcome
        for s in driver.of(AssistantText | ToolProgress)
    ]
    assert shown == ["Looking.", None, "ok", f"got local {here.name}"]


async def test_a_side_question_is_answered_during_a_turn_and_merged(here, model):
    model.script(says("Busy", done := asyncio.Event()), says("Aside."), says("The gist."))
    async with driving(here) as driver:
        await driver.ask("work", then="working")
        await until(lambda: model.requests)
        driver.controller.type("/btw what?")
        await until(lambda: AssistantText("Aside.", aside=True) in driver.of(AssistantText))
        done.set()
        await driver.comes_to("idle")
        assert "The gist." in await driver.ask("/merge")
        await driver.ask("next")
    assert "The gist." in heard(model.requests[-1])
    assert "Aside." not in heard(model.requests[-1])


async def test_a_sub_agents_shell_asks_too_and_each_request_is_answered_by_itself(here, model):
    both = calls("bash", command="touch one") + calls("bash", command="touch two")
    model.script(calls("worker", task="do it"), both)
    async with driving(here, "@builtin/coder") as driver:
        first = await driver.ask("go", then="approval")
        assert ("touch one" in first) != ("touch two" in first)
        assert "only once each time" in await driver.ask("a", then="approval")
        await driver.ask("y", then="approval")
        await driver.ask("n")
    allowed = "one" if "touch one" in first else "two"
    assert [name for name in ("one", "two") if (here / name).exists()] == [allowed]
    assert "worker › bash" in [use.label for use in driver.of(ToolProgress)]


@pytest.mark.parametrize(
    ("call", "waits_for", "shown", "answer", "result"),
    [
        (calls("bash", command="echo ran"), "approval", "echo ran", "yes", "ran"),
        (calls("ask_user", question="Which?", options=["a", "b"]), "question", "Which?", "2", "b"),
    ],
)
async def test_what_waited_at_a_kill_is_asked_again(
    here, model, call, waits_for, shown, answer, result
):
    model.script(call)
    async with driving(here, "@builtin/coder") as driver:
        await driver.ask("go", then=waits_for)
        driver.kill()
    async with driving(here, resume=driver.controller.session) as again:
        await again.comes_to(waits_for)
        assert shown in again.texts[-1]
        assert (await again.ask(answer)).strip().endswith(f"got {result}")


async def test_leaving_stops_the_turn_so_that_resume_does_not_take_it_up(here, model):
    model.script(dead())
    async with driving(here) as driver:
        await driver.ask("go", then="working")
        await until(lambda: model.requests)
    async with driving(here, resume=driver.controller.session) as again:
        await again.comes_to("idle")
        assert again.texts == ["Stopped."]
    assert len(model.requests) == 1


@pytest.mark.slow
async def test_a_gateway_and_other_terminals_leave_a_terminals_work_alone(world, model):
    await world.start()
    model.respond = relay
    model.script(calls("bash", command="echo ran"), dead())
    store, services = world.store, world.gateway.services
    async with driving(world.folder, "@builtin/coder") as asker, driving(world.folder) as killed:
        await asker.ask("go", then="approval")
        await killed.ask("go", then="working")
        await until(lambda: len(model.requests) == 2)
        killed.kill()
        mail = Address(TERMINAL, '["of-a-killed-one", null]')
        await store.database.commit(store.outbox.post(mail, Output("kept")))
        [(ticket,)] = await store.database.query("SELECT ticket FROM waits")

        await services.engine.recover()
        await services.dispatcher.recover()
        assert await store.waits.open() == []
        assert await world.dm(world.owner, "hello") == "re hello"
        async with driving(world.folder) as other:
            assert "no longer waiting" in await other.ask(f"/approve {ticket}")
            assert await other.ask("mine") == "re mine"

        assert len(model.requests) == 4
        assert [row.output.text for row in await store.outbox.pending(mail)] == ["kept"]
        assert (await store.sessions.get(killed.controller.session)).host == "terminal"
        assert "got ran" in await asker.ask("y")


async def test_a_team_shows_only_its_reply_and_is_at_work_until_its_last_member_is_done(
    here, model
):
    members = [{"name": "writer", "output_wiring": [{"to": "reviewer"}]}, {"name": "reviewer"}]
    (here / "terrarium.yaml").write_text(
        yaml.safe_dump({"name": "controller", "creatures": members})
    )
    model.script(says("A draft."), says("Reviewed."))
    async with driving(here, here / "terrarium.yaml") as driver:
        assert await driver.ask("write") == "writer → reviewer\nReviewed."
        assert not any(draft.text for draft in driver.of(Draft))
    async with driving(here, resume=driver.controller.session) as again:
        assert again.of(UserText | AssistantText) == [UserText("write"), AssistantText("Reviewed.")]


async def test_a_creatures_own_timer_fires_while_it_is_open(here):
    timer = {"type": "timer", "interval": 3600, "immediate": True, "prompt": "Say tick"}
    async with driving(here, creature(here, triggers=[timer])) as driver:
        await until(lambda: "re tick" in driver.texts)
        assert await driver.ask("tock") == "re tock"


async def test_file_tools_see_the_folder_but_not_the_data_or_the_keys_in_it(
    here, model, monkeypatch
):
    monkeypatch.setenv("KT_HOME", str(here / "home"))
    (here / "home").mkdir()
    (here / "home" / "models.json").write_text("{}")
    (here / "notes.txt").write_text("mine")
    paths = "notes.txt", "home/models.json", "data/gateway.db"
    model.script(sum((calls("read", path=path) for path in paths), says()))
    async with driving(here, "@builtin/assistant") as driver:
        assert driver.of(Opened) == [Opened("assistant", "test-model", str(here))]
        await driver.ask("read")
    notes, *hidden = results(model.requests[-1])
    assert "mine" in notes
    assert ["out of bounds" in text for text in hidden] == [True, True]
