import asyncio

import pytest
import yaml

from kt_engine.session.outputs import Output
from kt_engine.session.parties import Address
from kt_gateway.cli.terminal.display import AssistantText, Draft, Opened, ToolProgress, UserText
from kt_gateway.db.hosts import TERMINAL
from tests.emulators.models import calls, dead, says
from tests.gateway.cli.terminal.seats import seated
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
    async with seated(here) as seat:
        menu = await seat.ask("/help")
        assert "/undo" in menu
        assert "/pause" not in menu
        assert "for chats on the gateway" in await seat.ask("/pause")
        assert "Did you mean `status`" in await seat.ask("/statu")
        assert await seat.ask("/tmp is full") == "re full"
        assert "forgotten" in await seat.ask("/undo")
        await seat.ask("apples")
        assert "full" not in heard(model.requests[-1])
        assert "apples" in await seat.ask("/search apples")


async def test_new_and_resume_move_between_sessions_and_free_the_one_that_is_left(here, model):
    async with seated(here) as seat:
        await seat.ask("apples")
        first = seat.desk.session
        async with seated(here) as other:
            assert "apples" not in await other.ask("/sessions")
            assert "no such conversation" in await other.ask(f"/resume {first}")
            await seat.ask("/new")
            await seat.ask("pears")
            assert "apples" not in heard(model.requests[-1])
            await other.ask(f"/resume {first[:6]}")
            assert other.of(UserText) == [UserText("apples")]
            assert await other.ask("plums") == "re plums"
            assert "apples" in heard(model.requests[-1])
            assert other.desk.session == first


async def test_a_session_whose_creature_is_gone_is_not_moved_to(here):
    folder = creature(here)
    async with seated(here, folder) as seat:
        await seat.ask("apples")
        (folder / "config.yaml").unlink()
        assert "We stay in this session" in await seat.ask("/new")
        session = seat.desk.session
        assert await seat.ask("pears") == "re pears"
        assert seat.desk.session == session


async def test_calls_come_before_the_answer_that_they_led_to(here, model):
    model.script(says("Looking.") + calls("whoami"))
    async with seated(here) as seat:
        await seat.ask("go")
    shown = [
        s.text if isinstance(s, AssistantText) else s.outcome
        for s in seat.of(AssistantText | ToolProgress)
    ]
    assert shown == ["Looking.", None, "ok", f"got local {here.name}"]


async def test_a_side_question_is_answered_during_a_turn_and_merged(here, model):
    model.script(says("Busy", done := asyncio.Event()), says("Aside."), says("The gist."))
    async with seated(here) as seat:
        await seat.ask("work", then="working")
        await until(lambda: model.requests)
        seat.desk.type("/btw what?")
        await until(lambda: AssistantText("Aside.", aside=True) in seat.of(AssistantText))
        done.set()
        await seat.comes_to("idle")
        assert "The gist." in await seat.ask("/merge")
        await seat.ask("next")
    assert "The gist." in heard(model.requests[-1])
    assert "Aside." not in heard(model.requests[-1])


async def test_a_sub_agents_shell_asks_too_and_each_request_is_answered_by_itself(here, model):
    both = calls("bash", command="touch one") + calls("bash", command="touch two")
    model.script(calls("worker", task="do it"), both)
    async with seated(here, "@builtin/coder") as seat:
        first = await seat.ask("go", then="approval")
        assert ("touch one" in first) != ("touch two" in first)
        assert "only once each time" in await seat.ask("a", then="approval")
        await seat.ask("y", then="approval")
        await seat.ask("n")
    allowed = "one" if "touch one" in first else "two"
    assert [name for name in ("one", "two") if (here / name).exists()] == [allowed]
    assert "worker › bash" in [use.label for use in seat.of(ToolProgress)]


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
    async with seated(here, "@builtin/coder") as seat:
        await seat.ask("go", then=waits_for)
        seat.kill()
    async with seated(here, resume=seat.desk.session) as again:
        await again.comes_to(waits_for)
        assert shown in again.texts[-1]
        assert (await again.ask(answer)).strip().endswith(f"got {result}")


async def test_leaving_stops_the_turn_so_that_resume_does_not_take_it_up(here, model):
    model.script(dead())
    async with seated(here) as seat:
        await seat.ask("go", then="working")
        await until(lambda: model.requests)
    async with seated(here, resume=seat.desk.session) as again:
        await again.comes_to("idle")
        assert again.texts == ["Stopped."]
    assert len(model.requests) == 1


async def test_a_gateway_and_other_terminals_leave_a_terminals_work_alone(world, model):
    await world.start()
    model.respond = relay
    model.script(calls("bash", command="echo ran"), dead())
    store, services = world.store, world.gateway.services
    async with seated(world.folder, "@builtin/coder") as asker, seated(world.folder) as killed:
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
        async with seated(world.folder) as other:
            assert "no longer waiting" in await other.ask(f"/approve {ticket}")
            assert await other.ask("mine") == "re mine"

        assert len(model.requests) == 4
        assert [row.output.text for row in await store.outbox.pending(mail)] == ["kept"]
        assert (await store.sessions.get(killed.desk.session)).host == "terminal"
        assert "got ran" in await asker.ask("y")


async def test_a_team_shows_only_its_reply_and_is_at_work_until_its_last_member_is_done(
    here, model
):
    members = [{"name": "writer", "output_wiring": [{"to": "reviewer"}]}, {"name": "reviewer"}]
    (here / "terrarium.yaml").write_text(yaml.safe_dump({"name": "desk", "creatures": members}))
    model.script(says("A draft."), says("Reviewed."))
    async with seated(here, here / "terrarium.yaml") as seat:
        assert await seat.ask("write") == "writer → reviewer\nReviewed."
        assert not any(draft.text for draft in seat.of(Draft))
    async with seated(here, resume=seat.desk.session) as again:
        assert again.of(UserText | AssistantText) == [UserText("write"), AssistantText("Reviewed.")]


async def test_a_creatures_own_timer_fires_while_it_is_open(here):
    timer = {"type": "timer", "interval": 3600, "immediate": True, "prompt": "Say tick"}
    async with seated(here, creature(here, triggers=[timer])) as seat:
        await until(lambda: "re tick" in seat.texts)
        assert await seat.ask("tock") == "re tock"


async def test_file_tools_see_the_folder_but_not_the_data_or_the_keys_in_it(
    here, model, monkeypatch
):
    monkeypatch.setenv("KT_HOME", str(here / "home"))
    (here / "home").mkdir()
    (here / "home" / "models.json").write_text("{}")
    (here / "notes.txt").write_text("mine")
    paths = "notes.txt", "home/models.json", "data/gateway.db"
    model.script(sum((calls("read", path=path) for path in paths), says()))
    async with seated(here, "@builtin/assistant") as seat:
        assert seat.of(Opened) == [Opened("assistant", "test-model", str(here))]
        await seat.ask("read")
    notes, *hidden = results(model.requests[-1])
    assert "mine" in notes
    assert ["out of bounds" in text for text in hidden] == [True, True]
