import asyncio
import json
import re
import shutil

import pytest

from kt_engine.runtime.runner import LocalRunner
from kt_gateway.core.delivery.dispatcher import _OutletWorkers
from tests.emulators.discord import Discord
from tests.emulators.models import calls, says
from tests.emulators.slack import Slack
from tests.emulators.telegram import Telegram
from tests.end_to_end.helpers import request_in
from tests.end_to_end.process import Process
from tests.waiting import tasks_running, until
from tests.world import relay, results

everywhere = pytest.mark.parametrize("chat", [Telegram, Discord, Slack], indirect=True)


@pytest.fixture
def gated(world, model):
    world.work.finish()
    model.respond = relay
    return {"creatures": world.creature(require_approval="work")}


@pytest.mark.parametrize(("chat", "mark"), [(Telegram, "/"), (Slack, "!")], indirect=["chat"])
async def test_a_request_gives_its_commands_in_the_form_that_reaches_us(
    world, chat, model, gated, mark
):
    """Slack refuses a slash. In privacy mode, Telegram shows a bot nothing else."""
    await world.start(**gated)
    model.script(world.work.call)
    place = world.answered_at(await chat.say(world.ben, chat.room, "deploy", mention=True))
    assert f"{mark}deny " in (await request_in(world, place)).text


@everywhere
@pytest.mark.slow
async def test_an_approval_survives_a_kill_and_only_an_approvers_press_counts(
    world, chat, model, gated
):
    world.configure(**gated)
    model.script(world.work.call)
    async with Process(world.folder) as gateway:
        place = world.answered_at(await chat.say(world.ben, chat.room, "deploy", mention=True))
        request = await request_in(world, place)
        assert list(request.buttons) == ["Allow once", "Always here", "Deny"]
        assert str(world.folder / "gate") in request.text
        await world.command(world.owner, chat.dm(world.owner), "status")  # the send is on record
        await gateway.restart()
        for bystander in (world.cleo, world.ben):
            await chat.press(bystander, request, "Allow once")
        await until(lambda: "".join(chat.texts(place)).count("Only an approver") == 2)
        assert world.work.runs == 0
        await chat.press(world.owner, request, "Allow once")
        await world.shows(place, "got finished")
        await chat.press(world.owner, request, "Allow once")
        await world.shows(place, "no longer waiting")
    assert (world.work.runs, len(model.requests)) == (1, 2)


async def test_an_always_in_a_remark_grants_nothing(world, chat, model, gated):
    await world.start(**gated)
    model.script(world.work.call)
    await chat.say(world.owner, dm := chat.dm(world.owner), "deploy")
    command = re.search(r"/approve \w+", (await request_in(world, dm)).text)[0]
    await chat.say(world.owner, dm, f"{command} but not always")
    await world.shows(dm, "was allowed once")


async def test_a_waiting_turn_holds_no_task_and_expires_with_a_notice(world, chat, model, gated):
    await world.start(**gated)
    model.script(says(hold := asyncio.Event()) + world.work.call)
    await chat.say(world.owner, dm := chat.dm(world.owner), "deploy")
    await until(lambda: tasks_running(LocalRunner._run) and tasks_running(_OutletWorkers._run))
    hold.set()
    request = await request_in(world, dm)
    await until(lambda: not tasks_running(LocalRunner._run, _OutletWorkers._run))
    world.clock.skip(31 * 60)
    await world.shows(dm, "has expired")
    await world.shows(dm, "no one approved it in time")
    await chat.press(world.owner, request, "Allow once")
    await world.shows(dm, "no longer waiting")
    assert world.work.runs == 0


async def test_commands_do_what_the_buttons_do(world, chat, model, gated):
    await world.start(**gated, account={"approvers": world.cleo})
    model.script(world.work.call, world.work.call + calls("whoami"))
    await chat.say(world.ben, chat.room, "deploy", mention=True)
    ticket = (await request_in(world, chat.room)).buttons["Deny"].split()[1]
    assert "Only an approver" in await world.command(world.owner, chat.room, "approve")
    await chat.command(world.cleo, chat.room, "deny", f"{ticket} not on Fridays")
    await request_in(world, chat.room, 2)
    assert "not on Fridays" in results(model.requests[1])[0] and world.work.runs == 0
    await chat.command(world.cleo, chat.room, "approve")
    await world.shows(chat.room, "got ")
    assert world.work.runs == 1


@pytest.mark.slow
async def test_a_grant_holds_in_one_room_until_it_expires_or_is_revoked(world, chat, model, gated):
    await world.start(**gated)
    model.respond = lambda r: relay(r) if r.messages[-1][0] == "tool" else world.work.call

    async def is_asked(place, press="Deny"):
        before = len(chat.seen(place))
        await chat.say(world.owner, place, "deploy", mention=True)
        [first, *_] = await until(lambda: chat.seen(place)[before:])
        if first.buttons:
            await chat.press(world.owner, first, press)
        await until(lambda: any("got " in text for text in chat.texts(place)[before:]))
        await world.settled()
        return bool(first.buttons)

    assert await is_asked(chat.room, "Always here")
    await world.start()
    assert not await is_asked(chat.room)
    assert await is_asked(chat.dm(world.owner))
    assert "work" in await world.command(world.owner, chat.room, "grants")
    assert "Only an approver" in await world.command(world.ben, chat.room, "grants", "revoke all")
    await world.command(world.owner, chat.room, "grants", "revoke work")
    assert await is_asked(chat.room, "Always here")
    world.clock.skip(31 * 86400)
    assert await is_asked(chat.room, "Always here")
    assert world.work.runs == 4


@pytest.mark.slow
async def test_a_grant_can_be_revoked_from_the_command_line(world, chat, model, gated):
    await world.start(**gated)
    model.script(world.work.call)
    await chat.say(world.owner, dm := chat.dm(world.owner), "deploy")
    await chat.press(world.owner, await request_in(world, dm), "Always here")
    await world.shows(dm, "got finished")
    [grant] = json.loads((await Process(world.folder).run("grants", "--json")).output)
    assert (await Process(world.folder).run("grants", "--revoke", grant["id"])).code == 0
    assert await world.store.grants.in_force() == []


async def test_from_a_dm_that_no_approver_sees_the_request_goes_to_theirs(
    world, chat, model, gated
):
    await world.start(**gated)
    model.script(world.work.call)
    assert "have asked" in await world.dm(world.ben, "deploy")
    request = await request_in(world, chat.dm(world.owner))
    assert "Ben" in request.text
    await chat.press(world.owner, request, "Allow once")
    await world.shows(chat.dm(world.ben), "got finished")
    assert not any("got" in text for text in chat.texts(chat.dm(world.owner)))


async def test_with_no_one_to_ask_the_call_is_denied(world, model, gated):
    await world.start(**gated, account={"owners": []})
    model.script(world.work.call)
    assert "no one to ask" in await world.dm(world.ben, "deploy")


async def test_an_approver_of_another_account_cannot_answer(world, chat, model, gated):
    async with Telegram() as other:
        second = other.config() | {"type": "telegram", "owners": world.cleo}
        await world.start(**gated, platforms={"second": second})
        model.script(world.work.call)
        await chat.say(world.ben, chat.room, "deploy", mention=True)
        command = (await request_in(world, chat.room)).buttons["Allow once"]
        await other.say(world.cleo, other.dm(world.cleo), command)
        await world.shows(other.dm(world.cleo), "no longer waiting", other)
        await world.stop()
    assert world.work.runs == 0


async def test_arguments_are_shown_exactly_and_cannot_dress_up_as_anything(
    world, chat, model, gated
):
    await world.start(**gated)
    model.script(calls("work", gate="a\n```\n**b** [SILENT] \u202ec"))
    await chat.say(world.owner, dm := chat.dm(world.owner), "deploy")
    request = await request_in(world, dm)
    assert "a\n```\n**b** [SILENT] \\u202ec" in request.text
    await chat.say(world.owner, dm, "/stop")
    await world.shows(dm, "Stopped.")
    assert await world.store.waits.open() == []


async def test_a_sub_agents_call_needs_the_same_approval(world, chat, model):
    world.work.finish()
    await world.start(creatures=world.creature(require_approval="work", subagents="worker"))
    model.script(
        calls("worker", task="deploy"), world.work.call, says("deployed"), says("All done.")
    )
    await chat.say(world.owner, dm := chat.dm(world.owner), "go")
    request = await request_in(world, dm)
    await world.start()
    await chat.press(world.owner, request, "Allow once")
    await world.shows(dm, "All done.")
    assert world.work.runs == 1 and "deployed" not in chat.texts(dm)


@pytest.mark.slow
async def test_without_a_sandbox_each_shell_call_is_asked_about_and_never_always(
    world, chat, model
):
    world.configure(creatures=world.creature(tools=["bash"]))
    (path := world.folder / "bin").mkdir()
    (path / "bash").symlink_to(shutil.which("bash"))
    model.respond = relay
    model.script(calls("bash", command="echo $((6 * 7))"))
    async with Process(world.folder, env={"PATH": str(path)}):
        await chat.say(world.owner, dm := chat.dm(world.owner), "go")
        request = await request_in(world, dm)
        assert list(request.buttons) == ["Allow once", "Deny"]
        assert "only once" in await world.dm(world.owner, "/approve always")
        await chat.press(world.owner, request, "Allow once")
        await world.shows(dm, "got 42")


@everywhere
async def test_a_question_is_answered_by_its_askers_button_or_next_message(world, chat, model):
    await world.start(creatures=world.creature(tools=["ask_user"]))
    model.respond = relay
    question = calls("ask_user", question="Which?", options=["tea", "coffee"])
    model.script(question)
    place = world.answered_at(await chat.say(world.ben, chat.room, "drink", mention=True))
    request = await request_in(world, place)
    await chat.press(world.owner, request, "tea")
    await world.shows(place, "for someone else")
    await chat.press(world.ben, request, "coffee")
    await world.shows(place, "got coffee")
    model.script(question)
    await chat.say(world.ben, place, "another", mention=True)
    await request_in(world, place, 2)
    await chat.say(world.ben, place, "just water", mention=True)
    await world.shows(place, "got just water")


@pytest.mark.parametrize("order", [("approve", "deny"), ("deny", "approve")])
async def test_of_two_answers_at_once_the_first_wins_and_the_other_hears_it(
    world, chat, model, gated, order, monkeypatch
):
    approvers = [world.ben, world.cleo]
    await world.start(**gated, account={"approvers": approvers})
    model.script(world.work.call)
    await chat.say(world.owner, chat.dm(world.owner), "deploy")
    [wait] = await until(world.store.waits.open)
    for approver in approvers:
        await request_in(world, chat.dm(approver))

    both_have_looked, look = asyncio.Barrier(2), world.store.waits.open

    async def look_together():
        if waits := await look():
            await both_have_looked.wait()
        return waits

    monkeypatch.setattr(world.store.waits, "open", look_together)
    answers = await asyncio.gather(
        *(
            world.dm(who, f"/{verb} {wait.ticket}")
            for who, verb in zip(approvers, order, strict=True)
        )
    )
    await world.shows(chat.dm(world.owner), "got ")
    decision = "allowed once" if world.work.runs else "denied"
    assert all(f"was {decision} by" in answer for answer in answers)
    assert sum("no longer waiting" in answer for answer in answers) == 1
    assert f"was {decision} by" in await world.dm(world.ben, f"/approve {wait.ticket}")
