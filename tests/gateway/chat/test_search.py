import json

import pytest

from tests.emulators.discord import Discord
from tests.emulators.embeddings import Embeddings, require_numpy
from tests.emulators.models import calls
from tests.emulators.slack import Slack
from tests.emulators.telegram import Telegram
from tests.end_to_end.process import Process
from tests.engine.tools.memory.helpers import TOOLS
from tests.world import relay, results

NOTHING = "I found nothing."


async def search(world, user, place, query):
    return await world.command(user, place, "search", query)


@pytest.mark.parametrize("chat", [Telegram, Discord, Slack], indirect=True)
async def test_search_reaches_only_the_place_that_it_is_asked_in(world, chat):
    await world.start()
    dm = chat.dm(world.ben)
    await world.dm(world.ben, "the code is zebracorn")
    message = await chat.say(world.ben, chat.room, "the code is public", mention=True)
    await world.shows(world.answered_at(message), "re public")
    await world.command(world.ben, dm, "new")

    own = await search(world, world.ben, dm, "code")
    assert "the code is zebracorn" in own and "re zebracorn" in own and "public" not in own
    assert await search(world, world.owner, chat.dm(world.owner), "code") == NOTHING
    in_the_room = await search(world, world.ben, chat.room, "code")
    assert "the code is public" in in_the_room and "zebracorn" not in in_the_room


async def test_no_tool_gives_one_persons_secret_to_another_or_to_a_room(world, chat, model):
    await world.start(creatures=world.creature(tools=TOOLS), route={"respond": "always"})
    model.respond = relay
    model.script(calls("remember", key="code", text="zebracorn"))
    await world.dm(world.ben, "the code is zebracorn")
    for user, place, times in [
        (world.owner, chat.dm(world.owner), 0),
        (world.ben, chat.room, 0),
        (world.ben, chat.dm(world.ben), 2),
    ]:
        model.script(calls("search_memory", query="code") + calls("recall"))
        await world.ask(user, place, "tell me")
        assert sum("zebracorn" in text for text in results(model.requests[-1])[-2:]) == times


async def test_a_room_is_shared_by_the_name_that_it_has_in_the_config(world, chat):
    memory = {"share": f"telegram:{chat.room.chat}"}
    await world.start(creatures=world.creature(memory=memory), route={"respond": "always"})
    await world.ask(world.ben, chat.room, "the code is public")
    await world.dm(world.ben, "the code is zebracorn")
    found = await search(world, world.cleo, chat.dm(world.cleo), "code")
    assert "shared from elsewhere" in found and "public" in found and "zebracorn" not in found


async def test_any_text_may_be_searched_for_and_what_is_found_stays_text(world, chat):
    await world.start()
    dm, odd = chat.dm(world.ben), "see *this* <b>and</b> [that](http://127.0.0.1/) @everyone x"
    await world.dm(world.ben, odd)
    assert odd in await search(world, world.ben, dm, 'this* "x')
    for query in ("*", '"', "NEAR(", "q", "' OR 1=1 --"):
        assert await search(world, world.ben, dm, query) == NOTHING
    assert "some words" in await search(world, world.ben, dm, "")


async def test_undone_exchanges_and_side_threads_are_skipped(world, chat):
    await world.start()
    dm = chat.dm(world.ben)
    for text in ("fruit plums", "fruit pears", "/undo", "/btw fruit quinces"):
        await world.dm(world.ben, text)
    await world.settled()
    found = await search(world, world.ben, dm, "fruit")
    assert "plums" in found and "pears" not in found and "quinces" not in found


@pytest.mark.slow
async def test_the_command_line_searches_every_session_of_a_running_gateway(world):
    await world.start()
    await world.dm(world.ben, "Café in 東京")
    await world.dm(world.cleo, "a cafe nearby")
    run = Process(world.folder).run
    listed = await run("search", "cafe")
    assert "Café in 東京" in listed.output and "a cafe nearby" in listed.output
    [hit] = json.loads((await run("search", "東京", "cafe", "--json")).output)
    assert [span["text"] for span in hit["snippet"] if span["matched"]] == ["Café", "東京"]
    assert (hit["creature"], hit["kind"], hit["after"]["text"]) == ("worker", "message", "re 東京")
    wrong = await run("search", "cafe", "--mode", "hybrid")
    assert wrong.code == 2 and "`memory.embedding` for `worker`" in wrong.output


@pytest.mark.slow
async def test_the_command_line_searches_by_meaning_with_a_creatures_model(world):
    require_numpy()
    async with Embeddings() as endpoint:
        await world.start(creatures=world.creature(memory={"embedding": endpoint.settings}))
        await world.dm(world.ben, "a puppy barks")
        found = await Process(world.folder).run("search", "dog", "--mode", "semantic")
    assert "a puppy barks" in found.output
