"""Who can rate which reply, by which way in, and when a rating goes again."""

import json

import pytest

from tests.emulators.discord import Discord
from tests.emulators.models import calls, says
from tests.gateway.maintenance.helpers import rows
from tests.gateway.maintenance.test_erase import erase
from tests.visitors import visiting
from tests.waiting import until

on_discord = pytest.mark.parametrize("chat", [Discord], indirect=True)


async def reply_to(world, user, word, place=None):
    place = place or world.chat.room
    await world.chat.say(user, place, word, mention=True)
    post = await world.shows(place, f"re {word}")
    await world.at_rest()
    return post.id


async def ratings(world, place=None):
    """Once the reactions so far have been dealt with, as a command in the same chat then has."""
    await world.ask(world.owner, place or world.chat.room, "!status", mention=True)
    return sorted(rating for (rating,) in await rows(world, "SELECT rating FROM ratings"))


async def test_only_a_turns_reply_is_rated_and_only_by_those_who_may_talk(world, chat, model):
    await world.start(
        account={"allow": world.ben}, creatures=world.creature(require_approval="whoami")
    )
    reply = await reply_to(world, world.ben, "hello")
    model.script(calls("whoami"))
    asked = await chat.say(world.ben, chat.room, "who", mention=True)
    request = await world.shows(chat.room, "whoami")
    assert await ratings(world) == []
    for message in asked, request.id, chat.seen(chat.room)[-1].id:
        await chat.react(world.ben, message, "👎")
    await chat.react(world.cleo, reply, "👎")
    await chat.react(world.owner, reply, "👍")
    assert await ratings(world) == [1]


async def test_a_reply_that_is_sent_after_the_next_turn_began_rates_its_own(world, chat, model):
    await world.start()
    chat.inject("send", 20)
    for word in "one", "two":
        await chat.say(world.ben, dm := chat.dm(world.ben), word)
        await until(
            lambda word=word: rows(world, f"SELECT 1 FROM outbox WHERE body LIKE '%re {word}%'")
        )
    await world.clock.skip_until(lambda: len(chat.seen(dm)) == 2)
    await world.at_rest()
    await chat.react(world.ben, chat.seen(dm)[0].id, "👎")
    starts = await rows(world, "SELECT MIN(position) FROM events WHERE kind = 'turn_started'")
    assert await until(lambda: rows(world, "SELECT position FROM ratings")) == starts


@on_discord
async def test_a_rating_lasts_as_long_as_any_of_its_reactions(world, chat, model):
    await world.start()
    model.script(says("word " * 500 + "re long"))
    last = await reply_to(world, world.ben, "long", thread := chat.new_thread())
    first = chat.seen(thread)[0].id
    for message, emoji in (first, "👎🏽"), (last, "👎"), (last, "👍"):
        await chat.react(world.ben, message, emoji)
    await chat.unreact(world.ben, last, "👍")
    await chat.unreact(world.ben, last, "👎")
    await chat.react(world.cleo, first, "👍")
    assert await ratings(world, thread) == [-1, 1]
    await chat.clear_reactions(first, "👍")
    assert await ratings(world, thread) == [-1]
    await chat.clear_reactions(first)
    assert await ratings(world, thread) == []


@on_discord
async def test_a_reaction_in_a_private_thread_counts_but_the_room_does_not_hear(world, chat):
    await world.start(route={"awareness": "events"})
    reply = await reply_to(world, world.ben, "hello", thread := chat.new_private_thread())
    await chat.react(world.ben, reply, "👎")
    assert await ratings(world, thread) == [-1]
    assert await rows(world, "SELECT 1 FROM room_lines WHERE kind = 'event'") == []


async def test_erasing_takes_the_ratings_by_a_person_and_of_their_turns_in_a_room(world, chat):
    await world.start(route={"commands": {"retry": "*"}})
    cleos, bens = [await reply_to(world, user, user) for user in (world.cleo, world.ben)]
    await chat.react(world.ben, cleos, "👎")
    await chat.react(world.cleo, bens, "👎")
    await chat.react(world.owner, cleos, "👍")
    await world.command(world.ben, chat.room, "retry")
    assert await ratings(world) == [-1, -1, 1] and await rows(world, "SELECT 1 FROM turn_flags")
    await erase(world, world.ben)
    assert await ratings(world) == [1] and not await rows(world, "SELECT 1 FROM turn_flags")


async def test_the_api_replaces_and_withdraws_the_callers_rating(api, world, model):
    await api.start()
    session = (await api.send("one"))["session"]
    await api.send("two", session=session)
    path = f"/api/sessions/{session}/feedback"
    latest = (await api.post(path, rating="up"))["position"]
    assert await api.post(path, rating="down") == {"rating": "down", "position": latest}
    first = (await api.post(path, rating="up", position=latest - 1))["position"]
    given = "SELECT position, rating FROM ratings ORDER BY position"
    assert await rows(world, given) == [(first, 1), (latest, -1)]
    await api.post(path, rating=None, position=latest)
    assert "ends at" in str(await api.post(path, 404, rating="up", position=99))
    assert "no turn" in str(await api.post(path, 404, rating="up", position=0))
    assert "rating" in str(await api.post(path, 400, rating="meh"))
    assert await rows(world, given) == [(first, 1)] and len(model.requests) == 2


async def test_a_member_can_find_and_rate_only_their_own_replies(world):
    async with visiting(world) as site:
        await site.start()
        ana, ben = await site.member("ana"), await site.member("ben")
        message = (await (await ana.chat()).ask("one", "re one"))["entry"]["id"]
        assert (await ben.get(f"/thumbs?messages={message}")).text == "[]"
        [reply] = json.loads((await ana.get(f"/thumbs?messages={message}")).text)
        path = f"/api/sessions/{reply['session']}/feedback"
        for visitor, status in (ben, 404), (ana, 200):
            assert (await visitor.request("POST", path, json={"rating": "up"})).status == status
        assert await rows(world, "SELECT rating FROM ratings") == [(1,)]
