"""A server's questions, on the protocol that ends a request to ask and on those that do not."""

import json
import os
import signal
import sys

import pytest

from tests.emulators.models import calls
from tests.end_to_end.helpers import nobody_answers, request_in
from tests.gateway.connections.helpers import call, connect, settings_for
from tests.gateway.running import result, submit
from tests.samples import TOY
from tests.waiting import until
from tests.world import relay, results

slow = pytest.mark.slow
unprotected = pytest.mark.parametrize("tracker", [{"protected": False}], indirect=True)
either = pytest.mark.parametrize("handshake", [False, pytest.param(True, marks=slow)])


async def start(world, tracker, handshake, **sections):
    tracker.handshake = handshake
    await world.start(**settings_for(world, tracker, {"auth": None, "timeout": 5}, **sections))


@pytest.mark.slow
@unprotected
@either
async def test_a_form_is_asked_field_by_field_of_the_asker_alone(
    world, chat, model, tracker, handshake
):
    await start(world, tracker, handshake)
    model.script(call("file"))
    room = chat.room
    await chat.say(world.ben, room, "file one", mention=True)
    title = await request_in(world, room)
    assert title.text == "tracker asks: Describe the *ticket*.\n\nTitle: What is wrong"
    await chat.say(world.cleo, room, "Not mine", mention=True)
    await chat.say(world.ben, room, "It leaks", reply_to=title.id)
    priority = await request_in(world, room, 2)
    await chat.press(world.cleo, priority, "low")
    await world.shows(room, "for someone else")
    await chat.press(world.ben, priority, "high")
    await request_in(world, room, 3)
    await chat.press(world.ben, priority, "low")
    assert "for an earlier question" in (await request_in(world, room, 4)).text
    await chat.say(world.ben, room, "21", mention=True)
    points = await request_in(world, room, 5)
    assert "greater than the maximum of 13" in points.text
    await chat.press(world.ben, points, "Skip")
    await world.shows(room, "got filed")
    assert [*map(json.loads, tracker.filed)] == [
        {"title": "It leaks", "priority": "high", "points": 1}
    ]


@slow
@unprotected
@either
async def test_a_form_can_be_declined_stopped_or_left_and_a_run_has_no_one_to_ask(
    world, chat, model, tracker, handshake
):
    await start(world, tracker, handshake)
    dm = chat.dm(world.ben)

    async def asked(count):
        model.script(call("file"))
        await chat.say(world.ben, dm, "file one")
        return await request_in(world, dm, count)

    await chat.press(world.ben, await asked(1), "Decline")
    await world.shows(dm, "got filed decline")
    await asked(2)
    await chat.command(world.ben, dm, "stop")
    await world.at_rest()
    assert await world.store.waits.open() == []
    await asked(3)
    await nobody_answers(world)
    await world.shows(dm, "no answer came")
    model.script(call("file"))
    run = await result(world, await submit(world, prompt="file one"))
    assert "there is no one here to ask" in run.reply


@slow
@either
async def test_a_restart_in_a_form_loses_no_answer_or_else_says_so(
    world, chat, model, tracker, handshake
):
    tracker.handshake = handshake
    await world.start(**settings_for(world, tracker))
    await connect(world, world.ben, "ben")
    model.script(call("file"))
    await world.dm(world.ben, "file one")
    await chat.say(world.ben, dm := chat.dm(world.ben), "It leaks")
    await request_in(world, dm, 2)
    await until(world.store.waits.open)
    await world.start()
    await chat.say(world.ben, dm, "2")
    if handshake:
        await world.shows(dm, "A restart cut this call off")
        return
    await request_in(world, dm, 3)
    await chat.say(world.ben, dm, "8")
    await world.shows(dm, "got filed")
    assert json.loads(*tracker.filed) == {"title": "It leaks", "priority": "high", "points": 8}


@slow
@unprotected
async def test_two_people_are_each_asked_their_own_on_one_connection(world, chat, model, tracker):
    await start(world, tracker, handshake=True)
    model.respond = lambda request: call("file") if len(request.messages) < 3 else relay(request)
    people = {world.ben: "Ben's", world.cleo: "Cleo's"}
    for user in people:
        await chat.say(user, chat.dm(user), "file one")
    for count in (1, 2, 3):
        for user, title in people.items():
            await request_in(world, chat.dm(user), count)
            await chat.say(user, chat.dm(user), [title, "low", "skip"][count - 1])
    for user, title in people.items():
        await world.shows(chat.dm(user), f'"title":"{title}"')


async def start_with_toy(world, **sections):
    toy = {"name": "toy", "command": sys.executable, "args": ["-S", TOY]}
    (world.folder / "tools.json").write_text('[{"name": "ask", "inputSchema": {"type": "object"}}]')
    world.model.respond = relay
    await world.start(mcp_servers=[toy], **sections)


@slow
async def test_a_question_ends_when_its_server_dies(world, chat, model):
    await start_with_toy(world)
    form = {"type": "object", "properties": {}}
    model.script(
        calls("mcp_call", server="toy", tool="about"),
        calls("mcp_call", server="toy", tool="ask", args=form),
    )
    assert "Go on?" in await world.dm(world.ben, "go")
    os.kill(json.loads(results(model.requests[-1])[0])["pid"], signal.SIGKILL)
    await world.shows(chat.dm(world.ben), "toy was cut off")
    assert await world.store.waits.open() == []


@slow
async def test_a_program_on_stdio_asks_through_a_sub_agent(world, chat, model):
    helper = {"name": "helper", "description": "Helps.", "system_prompt": "Help."}
    helper["can_modify"] = True
    await start_with_toy(world, creatures=world.creature(subagents=[helper]))
    colours = {"anyOf": [{"const": "r", "title": "Red"}, {"const": "g", "title": "Green"}]}
    form = {"type": "object", "properties": {"colours": {"type": "array", "items": colours}}}
    model.script(
        calls("helper", task="ask"), calls("mcp_call", server="toy", tool="ask", args=form)
    )
    await chat.say(world.ben, dm := chat.dm(world.ben), "go")
    command = (await request_in(world, dm)).text.partition("reply with ")[2].partition(" before")[0]
    await chat.say(world.ben, dm, f"{command} green, 1")
    await world.shows(dm, '{"colours":["g","r"]}')
