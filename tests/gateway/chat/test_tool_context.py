"""Tools and model hooks are told who asks and where, however the turn began."""

import json

import aiohttp
import pytest

from tests.emulators.discord import Discord
from tests.emulators.models import calls, says
from tests.emulators.slack import Slack
from tests.emulators.telegram import Telegram
from tests.waiting import until

CODE = """
import json

import kt_engine as kt


def _note(by, c):
    with open(__file__ + ".seen", "a") as seen:
        print(json.dumps([by, c.platform, c.account, c.chat, c.thread, c.sender.handle]), file=seen)


@kt.tool(read_only=True)
def look(context: kt.ToolContext):
    "Look round."
    _note("tool", context)


class Watch:
    def pre_llm_call(self, messages, *, context):
        _note("pre", context)

    def post_llm_call(self, messages, response, usage, context):
        _note("post", context)
"""


@pytest.fixture
def creatures(world, model):
    model.respond = lambda r: says("seen") if r.messages[-1][0] == "tool" else calls("look")
    made = world.creature(
        tools=[{"name": "look", "module": "code.py"}],
        plugins=[{"module": "code.py", "class": "Watch"}],
        subagents=[{"name": "scout", "description": "Looks", "system_prompt": "Look."}],
    )
    (world.folder / "creature/code.py").write_text(CODE)
    return made


async def told(world, calls=5):
    """What the tool and both hooks were told, which must be the same."""
    file = world.folder / "creature/code.py.seen"
    await until(lambda: file.exists() and file.read_text().count("\n") >= calls)
    notes = [json.loads(line) for line in file.read_text().splitlines()]
    assert {by for by, *_ in notes} == {"tool", "pre", "post"}
    [sole] = {tuple(about) for _, *about in notes}
    return sole


@pytest.mark.parametrize("chat", [Telegram, Discord, Slack], indirect=True)
async def test_in_a_room_and_in_a_subagent(world, chat, model, creatures):
    await world.start(creatures=creatures)
    model.script(calls("scout", task="go"))
    place = world.answered_at(await chat.say(world.ben, chat.room, "go", mention=True))
    assert await told(world, 9) == (chat.type, chat.type, place.chat, place.thread, world.ben)


@pytest.mark.parametrize("chat", [Slack], indirect=True)
async def test_in_a_side_thread(world, chat, creatures):
    await world.start(creatures=creatures)
    place = world.answered_at(await chat.say(world.ben, chat.room, "!btw what now?"))
    assert await told(world) == ("slack", "slack", place.chat, place.thread, world.ben)


async def test_in_a_schedule_on_an_account_with_its_own_name(world, chat, creatures):
    async with Slack() as slack:
        schedule = {"every": "1m", "prompt": "Go", "deliver_to": f"work:{slack.room.chat}"}
        account = {"work": slack.config() | {"type": "slack"}}
        await world.start(creatures=creatures, platforms=account, schedules={"s": schedule})
        await world.clock.skip_until(lambda: world.model.requests, step=20)
        assert await told(world) == ("slack", "work", slack.room.chat, None, "")
        await world.stop()


async def test_through_the_api_there_is_no_chat_and_its_user_is_the_sender(world, creatures):
    await world.start(creatures=creatures, http={"port": 0, "token": "the-operators-own-token"})
    body = {"model": "worker", "user": "ana", "messages": [{"role": "user", "content": "go"}]}
    headers = {"Authorization": "Bearer the-operators-own-token"}
    async with aiohttp.ClientSession(world.gateway.url, headers=headers) as http:
        await http.post("/v1/chat/completions", json=body, raise_for_status=True)
    assert await told(world) == (None, None, None, None, "ana")
