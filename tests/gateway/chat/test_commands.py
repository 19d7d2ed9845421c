import re
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from tests.emulators.models import ChatApi, calls, dead, says
from tests.emulators.platform import File
from tests.emulators.slack import Slack
from tests.waiting import until
from tests.world import heard, unsigned


def words(request):
    return [unsigned(text) for _, text in request.messages]


async def test_help_lists_what_the_asker_may_use(world, chat):
    await world.start()
    private, public = (
        await world.dm(world.ben, "/help"),
        await world.ask(world.ben, chat.room, "!help"),
    )
    assert "/new" in private and "/new" not in public and "/stop" in public
    assert "/pair" in await world.dm(world.owner, "/HELP")


async def test_a_misspelt_command_is_corrected_and_a_path_is_just_text(world, model):
    await world.start()
    assert "Did you mean stop?" in await world.dm(world.ben, "/stpo")
    assert await world.dm(world.ben, "/tmp is full") == "re full"
    assert await world.dm(world.ben, "!important news") == "re news"


async def test_a_redelivered_command_acts_once(world, chat, model):
    await world.start()
    new = await chat.say(world.ben, dm := chat.dm(world.ben), "/new")
    await world.shows(dm, "new conversation")
    await world.dm(world.ben, "one")
    await chat.redeliver(new)
    assert await world.dm(world.ben, "two") == "re two"
    assert words(model.requests[1]) == ["one", "re one", "two"]


@pytest.mark.parametrize("command", ["new", "model", "undo", "retry", "resume", "pause"])
async def test_in_a_shared_room_only_owners_change_things(world, chat, command):
    await world.start()
    assert "may not use" in await world.command(world.ben, chat.room, command)
    assert "may not use" not in await world.command(world.owner, chat.room, command)


async def test_a_route_widens_or_narrows_a_command(world, chat):
    await world.start(route={"commands": {"new": "*", "status": []}})
    assert "new conversation" in await world.command(world.ben, chat.room, "new")
    assert "may not use" in await world.dm(world.ben, "/status")


@pytest.mark.parametrize("stopper", ["ben", "owner"])
async def test_a_turn_is_stopped_by_its_asker_or_an_owner(world, chat, model, stopper):
    await world.start()
    model.script(world.work.call)
    await chat.say(world.ben, chat.room, "slow", mention=True)
    await world.work.begun()
    await chat.command(world.cleo, chat.room, "stop")
    await world.shows(chat.room, "Only whoever asked")
    await chat.command(world.cleo, chat.room, "status")
    await world.shows(chat.room, "State: working")
    await chat.command(getattr(world, stopper), chat.room, "stop")
    await world.shows(chat.room, "Stopped.")
    assert await world.ask(world.cleo, chat.room, "next", mention=True) == "re next"


async def test_undo_forgets_exchanges_one_by_one_and_retry_asks_again(world, model):
    await world.start()
    assert "nothing to undo" in await world.dm(world.ben, "/undo")
    for text in ("one", "two", "three"):
        await world.dm(world.ben, text)
    for _ in range(2):
        assert "forgotten" in await world.dm(world.ben, "/undo")
        await world.settled()
    model.script(says("better"))
    assert await world.dm(world.ben, "/retry") == "better"
    await world.dm(world.ben, "four")
    assert [words(request) for request in model.requests[3:]] == [
        ["one"],
        ["one", "better", "four"],
    ]


async def test_a_chosen_model_is_one_conversations_and_survives_a_restart(world, model):
    async with ChatApi("big-model") as big:
        priced = big.config(context_window=1000, price={"input": 1000, "output": 1000})
        await world.start(models={"default": model.config(), "big": priced})
        assert "Did you mean big?" in await world.dm(world.ben, "/model bigg")
        await world.dm(world.ben, "/model big")
        await world.start()
        assert [await world.dm(u, "hi") for u in (world.ben, world.cleo)] == ["ok", "re hi"]
        status = await world.dm(world.ben, "/status")
    assert re.search(
        r"big \(big-model\).*idle.*Tokens: [1-9].*\$0\.\d.*of 1,000", status, re.DOTALL
    )
    assert "telegram: up" in await world.dm(world.owner, "/status") and "telegram" not in status
    await world.dm(world.ben, "/undo")
    await world.at_rest()
    assert "Context" not in await world.dm(world.ben, "/status")


async def test_an_earlier_session_can_be_resumed_only_by_its_own_audience(world, chat, model):
    await world.start()
    await world.dm(world.owner, "my locker is 318")
    await world.dm(world.owner, "/new")
    await world.dm(world.owner, "other matters")
    listing = await world.dm(world.owner, "/sessions")
    [id] = re.findall(r"(\w{6}) .*locker", listing)
    assert "no such conversation" in await world.dm(world.ben, f"/resume {id}")
    assert "no such conversation" in await world.command(world.owner, chat.room, "resume", id)
    assert "locker" not in await world.command(world.owner, chat.room, "sessions")
    assert "locker" in await world.dm(world.owner, f"/resume {id}")
    await world.dm(world.owner, "which?")
    assert words(model.requests[-1]) == ["my locker is 318", "re 318", "which?"]


async def test_linked_accounts_share_private_sessions_across_platforms(world, chat, model):
    async with Slack() as slack:
        await world.start(platforms={"slack": slack.config() | {"allow": "*", "pacing": False}})
        ben, other = slack.users[:2]

        async def on_slack(user, text, expected):
            await slack.say(user, slack.dm(user), text)
            return await world.shows(slack.dm(user), expected, slack)

        await world.dm(world.ben, "my locker is 318")
        assert "direct message" in await world.command(world.ben, chat.room, "link")
        code = re.search(r"/link (\w+)", await world.dm(world.ben, "/link"))[1]
        await on_slack(ben, "!link WRONGONE yes", "wrong or has expired")
        question = await on_slack(ben, f"!link {code}", "will be able to read")
        await on_slack(ben, "!sessions", "no conversations yet")
        await slack.press(ben, question, "That is me")
        await world.shows(slack.dm(ben), "one person", slack)
        await on_slack(other, f"!link {code} yes", "wrong or has expired")
        await on_slack(ben, "!resume", "We are back")
        await on_slack(ben, "which?", "re which?")
        await world.stop()
    assert "318" in heard(model.requests[1]) and "re which?" not in chat.texts(chat.dm(world.ben))


async def test_a_link_code_that_was_shown_in_a_room_is_void(world, chat):
    await world.start()
    code = re.search(r"/link (\w+)", await world.dm(world.ben, "/link"))[1]
    await world.command(world.ben, chat.room, "link", code)
    assert "wrong or has expired" in await world.dm(world.cleo, f"/link {code} yes")


async def test_linking_tells_the_other_account_and_keeps_its_files(world, chat):
    await world.start()
    await world.dm(world.cleo, "keep", files=[File("a.txt", "text/plain", b"a")])
    code = re.search(r"/link (\w+)", await world.dm(world.ben, "/link"))[1]
    await world.dm(world.cleo, f"/link {code} yes")
    await world.shows(chat.dm(world.ben), "now linked with Cleo")
    [workspace] = world.folder.glob("data/workspaces/*")
    assert list(workspace.glob("from-telegram-*/files/*/a.txt"))


@pytest.mark.parametrize("command", ["stop", "new"])
async def test_a_summary_is_stopped_by_its_asker_and_nothing_is_lost(world, chat, model, command):
    await world.start(route={"commands": {"compact": "*", "new": "*"}})
    for word in ("one", "two"):
        await world.ask(world.ben, chat.room, word, mention=True)
    model.script(says("They said") + dead())
    await chat.command(world.ben, chat.room, "compact")
    await until(lambda: len(model.requests) == 3)
    await world.command(world.cleo, chat.room, "stop")
    assert model.active == 1

    await chat.command(world.ben, chat.room, command)
    await world.shows(chat.room, "The summary was stopped")
    await until(lambda: model.hangups == 1)
    await world.ask(world.ben, chat.room, "three", mention=True)
    assert ("re one" in heard(model.requests[3])) == (command == "stop")
    assert "They said" not in heard(model.requests[3]) + "".join(chat.texts(chat.room))


@pytest.mark.parametrize("chat", [Slack], indirect=True)
async def test_where_a_slash_would_not_reach_us_answers_name_commands_with_a_mark_that_does(world):
    await world.start()
    answers = [await world.dm(world.ben, command) for command in ("!help", "!erase", "!btw")]
    assert "!new" in answers[0] and "!erase yes" in answers[1] and "!btw" in answers[2]
    assert "/" not in "".join(answers)


async def test_two_undos_that_arrive_together_forget_two_exchanges(world, chat, model):
    await world.start()
    for word in ("apple", "banana", "cherry"):
        await world.dm(world.ben, word)
    await world.at_rest()
    await world.stop()
    for _ in range(2):
        await chat.say(world.ben, chat.dm(world.ben), "/undo")
    await world.start()
    await until(lambda: len(chat.seen(chat.dm(world.ben))) == 5)
    await world.dm(world.ben, "date")
    assert words(model.requests[-1]) == ["apple", "re apple", "date"]


@pytest.mark.parametrize("chat", [Slack], indirect=True)
async def test_a_model_is_chosen_in_the_thread_that_would_use_it(world, chat):
    await world.start()
    assert "in the thread" in await world.command(world.owner, chat.room, "model", "default")
    thread = world.answered_at(await chat.say(world.owner, chat.room, "hi", mention=True))
    await world.shows(thread, "re hi")
    assert "now uses" in await world.ask(world.owner, thread, "!model default")


async def test_search_gives_times_in_the_askers_zone(world):
    await world.start()
    world.clock.skip(3600 - world.clock.now() % 3600)
    await world.dm(world.ben, "/timezone Asia/Tokyo")
    await world.dm(world.ben, "walnut")
    hour = datetime.fromtimestamp(world.clock.now(), ZoneInfo("Asia/Tokyo")).hour
    assert f" {hour:02}:" in await world.dm(world.ben, "/search walnut")


@pytest.mark.parametrize("background", [False, True])
async def test_a_sub_agent_follows_the_chosen_model(world, model, background):
    model.script(calls("helper", task="look", background=background))
    helper = {"name": "helper", "system_prompt": "You help."}
    models = {"default": model.config(), "other": model.config() | {"model": "other-model"}}
    await world.start(creatures=world.creature(subagents=[helper]), models=models)
    await world.dm(world.owner, "/model other")
    await world.dm(world.owner, "go")
    await until(lambda: any(r.system.startswith("You help") for r in model.requests))
    assert {request.body["model"] for request in model.requests} == {"other-model"}
