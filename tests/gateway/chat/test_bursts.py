"""Floods wait for their sender's rate, and one act in several messages gets one answer."""

import asyncio
import re
from dataclasses import replace

import pytest

from kt_engine.runtime.runner import LocalRunner
from kt_gateway.chat.inbound.handler import InboundHandler
from tests.emulators.discord import Discord
from tests.emulators.models import dead, says
from tests.emulators.platform import File
from tests.emulators.slack import Slack
from tests.emulators.telegram import Telegram
from tests.waiting import tasks_running, until
from tests.world import heard

whatever_busy = pytest.mark.parametrize("busy", ["steer", "queue", "interrupt"])
everywhere = pytest.mark.parametrize("chat", [Telegram, Discord, Slack], indirect=True)
KEPT = "I have kept this one"


@pytest.fixture(autouse=True)
def stopped_time(world, chat):
    """Messages are written at one instant, however slow the machine, until the clock skips."""
    began = world.clock.now()
    chat.now = lambda: began + world.clock.skipped


async def forward(chat, user, place, text):
    if chat.type == "telegram":
        origin = {"type": "hidden_user", "sender_user_name": "Dana", "date": 1}
        return chat.send(user, place, text=text, forward_origin=origin)
    original = await chat.say(chat.users[2], chat.room, text)
    if chat.type == "discord":
        return await chat.forward(user, place, original)
    return await chat.write(place, user=user, text="", attachments=[chat.share(original)])


async def stored(world, count):
    async def enough():
        return (await world.store.database.query("SELECT COUNT(*) FROM inbox"))[0][0] >= count

    await until(enough)


def items(request):
    said = " ".join(text for role, text in request.messages if role == "user")
    return re.findall(r"item(\d+)", said)


def long_text(world):
    return "item1 ".ljust(world.accounts[world.chat.type].adapter.limits.text - 40, "x")


@whatever_busy
@pytest.mark.parametrize("restart", [False, True])
async def test_what_is_over_the_rate_waits_and_is_answered_together(
    world, chat, model, busy, restart
):
    await world.start(account={"rate_limit": "1/hour"}, route={"busy": busy})
    assert await world.dm(world.ben, "first") == "re first"
    for number in range(5):
        await chat.say(world.ben, dm := chat.dm(world.ben), f"item{number}")
    await stored(world, 5)
    await world.shows(dm, KEPT)
    assert await world.dm(world.cleo, "other") == "re other"
    if restart:
        await until(lambda: not tasks_running(LocalRunner._run))
        await world.start()
    await until(lambda: not tasks_running(LocalRunner._run))
    assert len(model.requests) == 2
    world.clock.skip(3600)
    await world.shows(dm, "re item4")
    await world.at_rest()
    assert len(model.requests) == 3 and items(model.requests[2]) == list("01234")
    assert [text for text in chat.texts(dm) if KEPT not in text] == ["re first", "re item4"]
    assert restart or KEPT in await world.dm(world.ben, "the batch was this hour's turn")


@whatever_busy
async def test_a_message_after_a_restart_joins_those_that_are_held(world, chat, model, busy):
    await world.start(account={"rate_limit": "1/hour"}, route={"busy": busy})
    await world.dm(world.ben, "first")
    assert KEPT in await world.dm(world.ben, "item1")
    await world.start()
    await chat.say(world.ben, dm := chat.dm(world.ben), "item2")
    await stored(world, 2)
    world.clock.skip(3600)
    await world.shows(dm, "re item2")
    assert len(model.requests) == 2 and items(model.requests[1]) == ["1", "2"]
    assert "stopped" not in heard(model.requests[1])


async def test_a_burst_without_end_does_not_escape_the_rate(world, chat):
    await world.start(account={"rate_limit": "1/hour"})
    for number in range(8):
        await forward(chat, world.ben, dm := chat.dm(world.ben), f"item{number}")
        world.clock.skip(2)
    await world.shows(dm, KEPT)


@pytest.mark.slow
async def test_thirty_forwards_and_a_question_are_within_the_default_rate(world, chat, model):
    await world.start(account={"rate_limit": "30/minute"})
    for number in range(30):
        await forward(chat, world.ben, chat.dm(world.ben), f"item{number}")
    assert await world.dm(world.ben, "why?") == "re why?"
    assert [len(items(request)) for request in model.requests] == [30]


async def test_one_persons_flood_holds_up_no_one_else_in_the_room(world, chat, model):
    await world.start(account={"rate_limit": "1/hour"}, route={"respond": "always"})
    await world.ask(world.ben, chat.room, "first")
    assert KEPT in await world.ask(world.ben, chat.room, "held")
    assert await world.ask(world.cleo, chat.room, "other") == "re other"
    assert "held" not in heard(model.requests[-1])
    world.clock.skip(3600)
    await world.shows(chat.room, "re held")


async def test_a_held_message_does_not_steer_a_running_turn_early(world, chat, model):
    await world.start(account={"rate_limit": "1/hour"})
    model.script(world.work.call, says("done"))
    await chat.say(world.ben, dm := chat.dm(world.ben), "slow")
    await world.work.begun()
    await chat.say(world.ben, dm, "held")
    await world.shows(dm, KEPT)
    world.work.finish()
    await world.shows(dm, "done")
    assert "held" not in heard(model.requests[-1])


async def test_other_commands_are_refused_but_stop_ends_what_is_held(world, chat, model):
    await world.start(account={"rate_limit": "1/hour"})
    await world.dm(world.ben, "first")
    assert KEPT in await world.dm(world.ben, "held")
    assert "skip commands" in await world.dm(world.ben, "/help")
    assert await world.dm(world.ben, "/stop") == "Stopped."
    await world.at_rest()
    assert len(model.requests) == 1


async def test_each_run_of_messages_over_max_queued_gets_a_notice(world, chat, model):
    await world.start(account={"rate_limit": "1/hour"}, turns={"max_queued": 2})
    await world.dm(world.ben, "first")
    for rounds in (1, 2):
        for number in range(6):
            await chat.say(world.ben, dm := chat.dm(world.ben), f"item{number}")
        await until(lambda: not chat.updates.pending)
        world.clock.skip(3600)
        await world.at_rest()
        assert items(model.requests[-1]) == ["0", "1"] * rounds
        assert sum("Too many messages are waiting" in text for text in chat.texts(dm)) == rounds


@pytest.mark.parametrize("chat", [Discord], indirect=True)
async def test_the_rate_and_max_queued_hold_across_a_persons_threads(world, chat, model):
    await world.start(account={"rate_limit": "1/hour"}, turns={"max_queued": 2})
    asked = [await chat.say(world.ben, chat.room, f"item{n}", mention=True) for n in range(4)]
    await world.shows(chat.room, "Too many messages are waiting")
    for number in range(3):
        await world.shows(world.answered_at(asked[number]), f"re item{number}")
        assert len(model.requests) == number + 1
        world.clock.skip(3600)


@everywhere
@pytest.mark.parametrize("mentioned", [0, 1])
async def test_a_split_paste_in_a_room_is_one_message(world, chat, model, mentioned):
    await world.start(route={"busy": "queue"})
    halves = enumerate([long_text(world), "item2"])
    ids = [await chat.say(world.ben, chat.room, t, mention=n == mentioned) for n, t in halves]
    await world.shows(world.answered_at(ids[mentioned]), "re item2")
    await world.at_rest()
    assert [items(request) for request in model.requests] == [["1", "2"]]


@pytest.mark.slow
async def test_a_paste_that_is_delivered_again_after_a_restart_keeps_its_rest(world, chat, model):
    await world.start()
    first = await chat.say(world.ben, chat.room, long_text(world), mention=True)
    await until(lambda: model.requests)
    await world.stop()
    await chat.redeliver(first)
    await chat.say(world.ben, chat.room, "item2")
    await world.start()
    await world.shows(chat.room, "re item2")


@pytest.mark.slow
@everywhere
@whatever_busy
async def test_forwards_that_follow_a_request_cut_its_model_call_off(world, chat, model, busy):
    turns = {"resume_attempts": 0, "drain_seconds": 0}  # it must not be taken for a crash
    await world.start(route={"busy": busy}, turns=turns)
    model.script(dead())
    await chat.say(world.ben, dm := chat.dm(world.ben), "summarise these:")
    await until(lambda: model.requests)
    for number in range(4):
        await forward(chat, world.ben, dm, f"item{number}")
    await world.shows(dm, "re item3")
    await world.at_rest()
    assert chat.texts(dm) == ["re item3"] and not chat.reactions
    assert items(model.requests[-1]) == list("0123") and "summarise" in heard(model.requests[-1])


@pytest.mark.slow
async def test_an_answer_that_has_begun_to_show_is_replaced(world, chat, model):
    await world.start()
    model.script(says("Summarise what? I see nothing here. ", asyncio.Event()))
    await chat.say(world.ben, chat.room, "summarise these:", mention=True)
    await until(lambda: chat.seen(chat.room))
    await forward(chat, world.ben, chat.room, "item1")
    await world.shows(chat.room, "re item1")
    await world.at_rest()
    assert chat.texts(chat.room) == ["re item1"]


@pytest.mark.slow
async def test_a_forward_does_not_cut_a_tool_off(world, chat, model):
    await world.start(route={"busy": "interrupt"})
    model.script(world.work.call)
    await chat.say(world.ben, dm := chat.dm(world.ben), "slow")
    await world.work.begun()
    await forward(chat, world.ben, dm, "item1")
    await stored(world, 1)
    world.work.finish()
    await world.shows(dm, "re item1")
    assert world.work.runs == 1 and "Interrupted" not in heard(model.requests[-1])


@pytest.mark.slow
async def test_chatter_after_a_mention_is_no_part_of_it(world, chat, model):
    await world.start()
    await chat.say(world.ben, chat.room, "short", mention=True)
    await chat.say(world.ben, chat.room, "item7")
    await chat.say(world.ben, chat.room, long_text(world), mention=True)
    await chat.say(world.cleo, chat.room, "item8")
    world.clock.skip(5)
    await chat.say(world.ben, chat.room, "item9")
    await world.settled()
    assert items(model.requests[-1]) == ["1"]


@pytest.mark.slow
async def test_an_ordinary_message_waits_for_nothing(world, monkeypatch):
    await world.start()
    sleep, sleepers = world.clock.sleep, []

    def watched(seconds):
        sleepers.append(asyncio.current_task().get_coro().__qualname__)
        return sleep(seconds)

    monkeypatch.setattr(world.clock, "sleep", watched)
    await world.dm(world.ben, "hello")
    assert "Worker._run" not in sleepers
    await world.dm(world.ben, long_text(world))
    assert "Worker._run" in sleepers


@pytest.mark.parametrize("chat", [Slack], indirect=True)
async def test_an_album_follows_its_first_part_into_the_thread(world, chat, model, monkeypatch):
    """Matrix has both albums and threads, and Slack stands in for it here."""
    receive = InboundHandler.receive

    def as_album(handler, message):
        return receive(handler, replace(message, album="a") if message.attachments else message)

    monkeypatch.setattr(InboundHandler, "receive", as_album)
    await world.start()
    for number, text in enumerate(["compare", "", ""]):
        files = [File(f"{number}.txt", "text/plain", b"x")]
        await chat.say(world.ben, chat.room, text, mention=bool(text), files=files)
    await until(lambda: model.requests and "2.txt" in heard(model.requests[-1]))
    assert "0.txt" in heard(model.requests[-1]) and "1.txt" in heard(model.requests[-1])
