"""The built-in assistant's memory, and `/memory`."""

import json
import re
from itertools import pairwise

import pytest

from kt_engine.session.parties import Audience
from kt_engine.store.notes import Notes
from kt_gateway.db.people import first_person_id
from tests.emulators.discord import Discord
from tests.emulators.models import calls, says
from tests.emulators.slack import Slack
from tests.emulators.telegram import Telegram
from tests.gateway.maintenance.test_erase import erase
from tests.world import heard

ASSISTANT = {"worker": "@builtin/assistant"}
ALLERGY = "Ben is allergic to walnuts"


async def tell(world, place, text, key, note):
    world.model.script(calls("remember", key=key, text=note), says("Noted."))
    assert await world.ask(world.ben, place, text) == "Noted."


async def test_the_first_request_is_small_and_has_the_notes_but_a_greeting_recalls_nothing(
    world, chat, model
):
    await world.start(creatures=ASSISTANT)
    await tell(world, chat.dm(world.ben), "Hello! Nuts make me ill", "allergy", ALLERGY)
    await world.dm(world.ben, "/new")
    await world.dm(world.ben, "Hello!")
    assert "make me ill" not in heard(model.requests[-1])
    assert len(json.dumps(model.requests[-1].body)) < 8000
    await world.dm(world.ben, "/new")
    await world.dm(world.ben, "suggest a cake")
    assert ALLERGY in heard(model.requests[-1])
    await world.dm(world.ben, "/retry")
    assert heard(model.requests[-1]) == heard(model.requests[-2])


@pytest.mark.slow
async def test_across_twenty_turns_each_request_begins_with_the_last(world, chat, model):
    await world.start(creatures=ASSISTANT)
    model.respond = lambda request: says("I see.")
    things = ["boiler", "bicycle", "piano", "garden"]
    for thing in things:
        await world.dm(world.ben, f"The {thing} needs mending")
        await world.dm(world.ben, "/new")
    first = len(model.requests)
    for thing in things:
        await world.dm(world.ben, f"What about the {thing}?")
        await tell(world, chat.dm(world.ben), "I have one", thing, f"Ben has a {thing}")
        await world.dm(world.ben, "thanks")
        await world.dm(world.ben, f"/memory delete {thing}")
        await world.dm(world.ben, f"And the {thing}?")
        await world.dm(world.ben, "ok")
    for earlier, later in pairwise(request.body for request in model.requests[first:]):
        assert json.dumps(later["messages"]).startswith(json.dumps(earlier["messages"])[:-1])
        assert json.dumps(later["tools"]) == json.dumps(earlier["tools"])
    whole = heard(model.requests[-1])
    assert whole.count("needs mending") == whole.count("has been deleted") == len(things)


@pytest.mark.slow
@pytest.mark.parametrize("chat", [Discord], indirect=True)
async def test_what_is_brought_unasked_stays_where_it_was_said_until_it_is_erased(
    world, chat, model
):
    async def brought(user, place):
        await world.command(world.owner if place != dm else user, place, "new")
        await world.ask(user, place, "What is the locker's code?")
        return set(re.findall(r"(?:said|noted)-\w+", heard(model.requests[-1])))

    await world.start(creatures=ASSISTANT, route={"respond": "always"})
    dm = chat.dm(world.ben)
    places = {"dm": dm, "room": chat.room, "private": chat.new_private_thread()}
    for name, place in places.items():
        await tell(world, place, f"The locker's code is said-{name}", "locker", f"noted-{name}")
    for name, place in places.items():
        assert await brought(world.ben, place) == {f"said-{name}", f"noted-{name}"}
    assert await brought(world.owner, chat.dm(world.owner)) == set()
    await erase(world, world.ben)
    assert await brought(world.ben, dm) == set()


@pytest.mark.parametrize("chat", [Telegram, Discord, Slack], indirect=True)
async def test_a_person_sees_their_own_notes_and_deletes_one_by_its_button(world, chat, model):
    await world.start(creatures=ASSISTANT)
    dm, odd = chat.dm(world.ben), "*tea* <b>and</b> [cake](http://127.0.0.1/) @everyone"
    await tell(world, dm, "Nuts make me ill", "allergy", ALLERGY)
    await tell(world, dm, "I like these", "likes " + "x" * 70, odd)
    for user, place in [(world.owner, chat.dm(world.owner)), (world.ben, chat.room)]:
        assert "I keep no notes" in await world.command(user, place, "memory")
    await world.command(world.ben, dm, "memory")
    listing = await world.shows(dm, ALLERGY)
    assert odd in listing.text and not listing.pinged
    await chat.press(world.ben, listing, "Delete allergy")
    await world.shows(dm, "I have deleted the note")
    assert ALLERGY not in await world.command(world.ben, dm, "memory")
    await world.dm(world.ben, "suggest a cake")
    assert "allergy has been deleted" in model.requests[-1].messages[-1][1]


@pytest.mark.parametrize("named", [False, True])
async def test_a_rooms_notes_are_deleted_by_owners_and_those_whom_the_route_names(
    world, chat, named
):
    commands = {"memory": [world.cleo, "*"]} if named else {}
    await world.start(creatures=ASSISTANT, route={"respond": "always", "commands": commands})
    await tell(world, chat.room, "We meet on Fridays", "meeting day", "Fridays")
    assert "Fridays" in await world.command(world.ben, chat.room, "memory")
    assert chat.seen(chat.room)[-1].buttons == {}
    delete = chat.room, "memory", "delete Meeting Day"
    assert "only one of my owners" in await world.command(world.ben, *delete)
    assert "no such note" in await world.dm(world.ben, "/memory delete meeting day")
    assert "have deleted" in await world.command(world.cleo if named else world.owner, *delete)
    assert "no notes" in await world.command(world.ben, chat.room, "memory")


async def test_many_notes_come_in_pages_with_those_of_other_creatures(world, chat):
    await world.start(creatures=ASSISTANT)
    dm, notes = chat.dm(world.ben), Notes(world.store)
    bens = Audience("person", first_person_id("telegram", world.ben))
    for number in range(10):
        world.clock.skip(1)
        await notes.put(bens, "cook", f"k{number}", "x", 99)
    assert "k9 (cook)" in await world.dm(world.ben, "/memory")
    await chat.press(world.ben, chat.seen(dm)[-1], "More")
    assert list((await world.shows(dm, "k0")).buttons) == ["Delete k1", "Delete k0"]
    assert "k0" in await world.dm(world.ben, "/memory 99")
    assert "Write /memory" in await world.dm(world.ben, "/memory delete")
    assert "deleted 10 notes" in await world.dm(world.ben, "/memory delete all")
    assert await notes.read(None) == []
