import asyncio

import pytest

from kt_adapters import Place
from tests.emulators.discord import Discord
from tests.emulators.models import calls, says
from tests.emulators.platform import File
from tests.emulators.slack import Slack
from tests.emulators.telegram import Telegram
from tests.end_to_end.helpers import request_in
from tests.end_to_end.process import Process
from tests.waiting import until
from tests.world import WORKER, heard, last_word, results

everywhere = pytest.mark.parametrize("chat", [Telegram, Discord, Slack], indirect=True)
with_threads = pytest.mark.parametrize("chat", [Discord, Slack], indirect=True)
on_discord = pytest.mark.parametrize("chat", [Discord], indirect=True)


def is_aside(request):
    return "side conversation. The main" in heard(request)


async def anywhere(chat, text):
    return await until(lambda: next((p for p in chat.posted if text in p.text), None))


async def go_on(chat, user, answer, text):
    """Continue a side thread, in whichever way the platform has."""
    reply_to = answer.id if "Side thread" in answer.text else None
    await chat.say(user, answer.place, text, reply_to=reply_to)


@everywhere
@pytest.mark.slow
async def test_a_side_thread_from_question_to_merge(world, chat, model):
    world.configure(creatures=world.creature(tools=["write"]))
    async with Process(world.folder) as gateway:
        model.script(world.work.call)
        asked = await chat.say(world.ben, chat.room, "deploy to staging", mention=True)
        await world.work.begun()
        main = world.answered_at(asked)
        await chat.command(world.ben, main, "btw", "which zebra")
        answer = await anywhere(chat, "re zebra")
        assert answer.place.chat == main.chat
        assert (answer.place == main) == (chat.type == "telegram")
        assert "deploy to staging" in heard(model.requests[1])
        assert results(model.requests[1]) == ["Still running in the main conversation."]
        world.work.finish()
        await world.shows(main, "re finished")
        await world.command(world.owner, chat.dm(world.owner), "status")

        await gateway.restart()
        model.script(calls("write", path="a.txt", content="x"), says("No giraffe."))
        await go_on(chat, world.cleo, answer, "write giraffe down")
        answer = await world.shows(answer.place, "No giraffe.")
        assert "re zebra" in heard(model.requests[-1])
        assert "change nothing" in results(model.requests[-1])[-1]
        assert not list(world.folder.glob("data/workspaces/*/a.txt"))

        await chat.say(world.ben, main, "before", mention=True)
        await world.shows(main, "re before")
        model.script(says("We settled on okapi."))
        await go_on(chat, world.ben, answer, "!merge")
        await world.shows(answer.place, "Merged")
        await chat.say(world.ben, main, "after", mention=True)
        await world.shows(main, "re after")
    *earlier, last = [heard(request) for request in model.requests if not is_aside(request)]
    assert len(earlier) == 3
    assert not any(word in text for text in earlier for word in ("zebra", "giraffe", "okapi"))
    assert f"id {world.ben}]\nWe settled on okapi." in last and "zebra" not in last


async def test_a_merge_steers_a_running_turn_whoever_asked_for_it(world, chat, model):
    await world.start()
    model.script(world.work.call)
    await chat.say(world.ben, chat.room, "deploy", mention=True)
    await world.work.begun()
    await chat.command(world.cleo, chat.room, "btw", "why")
    await anywhere(chat, "re why")
    model.script(says("Use okapi"))
    await chat.command(world.cleo, chat.room, "merge")
    await anywhere(chat, "Merged")
    world.work.finish()
    await world.shows(chat.room, "re okapi")
    assert not is_aside(model.requests[-1])


@everywhere
async def test_several_forks_run_at_once_and_stop_ends_only_its_own(world, chat, model):
    await world.start()
    holds = {word: asyncio.Event() for word in ("main", "one", "two")}

    def respond(request):
        word = last_word(request)
        return says(holds[word], f"re {word}") if word in holds else says("ready")

    model.respond, dm = respond, chat.dm(world.ben)
    answers = {}
    for word in ("one", "two"):
        await chat.say(world.ben, dm, "!btw start")
        await until(lambda: sum("ready" in p.text for p in chat.posted) > len(answers))
        await world.at_rest()  # No person replies before the answer's id is stored.
        answers[word] = chat.posted[-1]
    await chat.say(world.ben, dm, "main")
    for word, answer in answers.items():
        await go_on(chat, world.ben, answer, word)
    await until(lambda: model.active == 3)
    await go_on(chat, world.ben, answers["one"], "!stop")
    await world.shows(answers["one"].place, "Stopped.")
    for hold in holds.values():
        hold.set()
    await world.shows(dm, "re main")
    await world.shows(answers["two"].place, "re two")
    await world.settled()
    assert not any("re one" in post.text for post in chat.posted)


@with_threads
async def test_in_a_channel_the_thread_hangs_from_the_question(world, chat):
    await world.start()
    question = await chat.say(world.ben, chat.room, "!btw why")
    await world.shows(Place(chat.room.chat, question), "re why")
    assert len(chat.posted) == 1


@with_threads
async def test_a_redelivered_question_opens_one_sibling_that_links_back(world, chat, model):
    await world.start()
    question = await chat.say(world.ben, thread := chat.new_thread(), "!btw why")
    answer = await anywhere(chat, "re why")
    await chat.redeliver(question)
    await world.settled()
    [root] = chat.seen(chat.room)
    assert answer.place == Place(chat.room.chat, root.id) and thread.thread in root.text
    assert len(model.requests) == 1


@on_discord
@pytest.mark.parametrize("where", ["dm", "private thread", "forum", "no permission"])
async def test_where_a_thread_would_be_wrong_it_is_a_chain_of_replies(world, chat, model, where):
    await world.start()
    place = chat.dm(world.ben)
    if where == "private thread":
        place = chat.new_private_thread()
    elif where == "forum":
        place, _ = await chat.forum_post(world.ben, "Title", "text")
    elif where == "no permission":
        chat.deny("create_public_threads")
        place = chat.room
    await chat.command(world.ben, place, "btw", "why")
    answer = await world.shows(place, "re why")
    await go_on(chat, world.ben, answer, "more")
    await world.shows(place, "re more")
    assert is_aside(model.requests[1]) and {post.place for post in chat.posted} == {place}


async def test_a_reply_to_ones_own_question_stays_aside_too(world, chat, model):
    await world.start()
    question = await chat.say(world.ben, dm := chat.dm(world.ben), "/btw why")
    await world.shows(dm, "re why")
    await world.dm(world.ben, "more", reply_to=question)
    await world.dm(world.ben, "main")
    assert [is_aside(request) for request in model.requests] == [True, True, False]


async def test_odd_uses_get_an_answer_or_a_clear_notice(world, chat, model):
    await world.start()
    assert "and a question" in await world.dm(world.ben, "/btw")
    assert "in a side thread" in await world.dm(world.ben, "/merge")
    assert "re empty" in await world.dm(world.ben, "/btw empty")
    aside = {"reply_to": chat.posted[-1].id}
    assert "re nested" in await world.dm(world.ben, "/btw nested", **aside)
    assert "re empty" in heard(model.requests[1])
    assert "main conversation" in await world.dm(world.ben, "/new", **aside)
    await world.dm(world.ben, "/new")
    assert "has been left" in await world.dm(world.ben, "/merge", **aside)
    await world.start(creatures=world.creature(fork_enabled=False))
    assert "turned off" in await world.dm(world.ben, "/btw why")
    await world.dm(world.ben, "main")
    assert "fork" in model.requests[0].tools and "fork" not in model.requests[-1].tools


async def test_a_question_during_a_pending_approval_leaves_it_pending(world, chat, model):
    world.work.finish()
    await world.start(creatures=world.creature(require_approval="work"))
    model.script(world.work.call)
    await chat.say(world.owner, dm := chat.dm(world.owner), "deploy")
    request = await request_in(world, dm)
    assert "re safe" in await world.dm(world.owner, "/btw is that safe")
    assert "once an approver" in await world.dm(world.owner, "go ahead")
    assert world.work.runs == 0
    await chat.press(world.owner, request, "Allow once")
    await world.shows(dm, "re ahead")
    assert world.work.runs == 1


@on_discord
async def test_a_deleted_side_thread_is_reported_where_it_came_from(world, chat, model):
    await world.start()
    model.script(says(hold := asyncio.Event(), "late"))
    question = await chat.say(world.ben, chat.room, "!btw why")
    await until(lambda: model.requests)
    chat.delete_channel(Place(chat.room.chat, question))
    hold.set()
    await world.shows(chat.room, "side thread is gone")


@with_threads
async def test_in_a_channel_it_is_about_the_askers_own_thread(world, chat, model):
    await world.start()
    await chat.command(world.cleo, chat.room, "btw", "anything")
    await go_on(chat, world.cleo, lone := await anywhere(chat, "re anything"), "!merge")
    await world.shows(lone.place, "none to merge into")
    model.script(world.work.call)
    main = world.answered_at(await chat.say(world.ben, chat.room, "deploy", mention=True))
    await world.work.begun()
    await world.shows(
        world.answered_at(await chat.say(world.cleo, chat.room, "cats", mention=True)), "re"
    )
    await chat.command(world.ben, chat.room, "btw", "why")
    answer = await anywhere(chat, "re why")
    assert "deploy" in heard(model.requests[-1]) and "cats" not in heard(model.requests[-1])
    model.script(says("Use okapi"))
    await go_on(chat, world.ben, answer, "!merge")
    await world.shows(answer.place, "Merged")
    world.work.finish()
    await world.shows(main, "re okapi")


@on_discord
async def test_nothing_of_a_private_thread_or_a_side_question_shows_in_the_channel(
    world, chat, model
):
    await world.start(route={"awareness": "room"})
    await world.ask(world.ben, chat.new_private_thread(), "giraffe", mention=True)
    await chat.command(world.ben, chat.room, "btw", "zebra")
    await anywhere(chat, "re zebra")
    await world.shows(
        world.answered_at(await chat.say(world.ben, chat.room, "hi", mention=True)), "re"
    )
    assert "giraffe" not in heard(model.requests[1])
    assert "The room now" in heard(model.requests[2]) and "zebra" not in heard(model.requests[2])


async def test_a_merge_outlasts_a_retry_and_is_not_made_twice(world, chat, model):
    await world.start()
    await world.dm(world.ben, "one")
    await world.dm(world.ben, "/btw why")
    model.script(says("okapi"))
    merge = await chat.say(
        world.ben, dm := chat.dm(world.ben), "!merge", reply_to=chat.posted[-1].id
    )
    await world.shows(dm, "Merged")
    await world.settled()
    assert "cannot be taken back" in await world.dm(world.ben, "/retry", reply_to=merge)
    await world.dm(world.ben, "/retry")
    assert heard(model.requests[-1]).count("okapi") == 1 and not is_aside(model.requests[-1])


@pytest.mark.slow
async def test_a_whole_album_goes_aside_with_its_question(world, chat, model):
    await world.start()
    files = [File(f"{number}.txt", "text/plain", b"x") for number in range(3)]
    await world.dm(world.ben, "/btw these", files=files)
    await world.settled()
    [request] = model.requests
    assert is_aside(request) and heard(request).count("Attached") == 3


async def test_a_side_thread_keeps_to_the_routes_and_to_whose_session_it_is(world, chat, model):
    routes = [
        {"who": world.owner, "creature": "other"},
        {"creature": "worker", "session_scope": "user"},
    ]
    await world.start(creatures={"worker": WORKER, "other": WORKER}, routes=routes)
    await world.command(world.ben, chat.room, "btw", "why")
    aside = {"reply_to": chat.posted[-1].id}
    assert "cannot talk to" in await world.ask(world.owner, chat.room, "more", **aside)
    assert "Only whoever opened" in await world.ask(world.cleo, chat.room, "!merge", **aside)
    assert "re why" in await world.ask(world.ben, chat.room, "!retry", **aside)
    assert all(map(is_aside, model.requests))
