import re

import pytest

from kt_engine.errors import ConfigError
from kt_engine.session.events import ToolFinished, TurnStarted
from kt_engine.session.inputs import Handoff, Note, Rewind
from kt_engine.session.parties import Audience
from kt_engine.store.database import Statement
from kt_engine.store.notes import Notes
from kt_engine.store.search.words import search
from tests.emulators.models import calls, fails, says
from tests.engine.tools.memory.helpers import ANAS, BENS, EVERYTHING, TOOLS, log, move_mark

NOTHING = "Nothing was found."


async def test_a_question_finds_a_fact_from_an_earlier_session_and_not_itself(memory, model):
    for text in ("My dog is called Biscuit", "What is the time?", "What is my plan?"):
        await memory.turn(text, "ana")
    await memory.open("later", ANAS)
    question = "What is my dog called?"
    model.script(calls("search_memory", query=question, mode="fts", k=1), says("ok"))
    await memory.turn(question, "later")
    [result] = await memory.events(ToolFinished, "later")
    date, *lines = result.text.splitlines()
    assert re.fullmatch(r"\[\w{3} \d{4}-\d\d-\d\d \d\d:\d\d UTC\]", date)
    assert lines[:2] == ["> Ana: My dog is called Biscuit", "  c: ok"]
    assert question not in result.text


async def test_words_that_are_near_each_other_count_together(memory):
    apart = ["The boiler is loud", *["Well"] * 8, "The door code is new"]
    for session, texts in [("near", ["About the boiler", "Its code is 4711"]), ("apart", apart)]:
        await memory.open(session, ANAS)
        await log(memory.store, session, texts)
    found = await memory.use("ana", "search_memory", query="What are the codes of boilers?", k=1)
    assert "4711" in found and "door" not in found and "More was found" in found


async def test_a_search_keeps_within_its_budget_and_dates_what_follows_a_pause(memory):
    await memory.turn("The tulips are planted", "ana")
    memory.clock.skip(7 * 86400)
    await memory.turn("The tulips are up", "ana")
    assert (await memory.use("ana", "search_memory", query="tulip")).count(" UTC]") == 2
    await memory.open("old", BENS)
    await log(memory.store, "old", [f"rose {n} " + "and so on " * 500 for n in range(50)])
    found, _, more = (await memory.use("ben", "search_memory", query="rose")).rpartition("\n\n")
    assert 3000 < len(found) <= 4000 and "More was found" in more


async def test_searches_and_notes_leave_nothing_in_the_index(memory):
    await memory.turn("quince jam")
    await memory.use("s", "search_memory", query="quince")
    await memory.use("s", "remember", key="quince", text="quince")
    await memory.use("s", "recall", query="quince")
    await memory.use("s", "forget", key="quince")
    assert await memory.found("quince") == ["quince jam"]


async def plant(memory):
    await memory.open("lobby", Audience("room", "slack:C1"))
    await memory.open("namesake", Audience("room", "ana"))
    for session in ("ana", "s", "lobby"):
        await memory.turn(f"secret of-{session}-", session)
        await memory.use(session, "remember", key="secret", text=f"of-{session}-")
        if session == "s":
            await move_mark(memory.store)


async def readable(memory, session):
    found = await memory.use(session, "search_memory", query="secret", k=20)
    notes = await memory.use(session, "recall")
    found, notes = ({s for s in ("ana", "s", "lobby") if f"of-{s}-" in t} for t in (found, notes))
    assert found == notes
    return found


@pytest.mark.slow
async def test_memory_stays_with_its_audience(memory):
    await plant(memory)
    assert await readable(memory, "ana") == {"ana"}
    assert await readable(memory, "s") == {"s"}
    assert await readable(memory, "ben") == await readable(memory, "namesake") == set()
    assert "was not run" in await memory.use("ben", "recall", audience="ana")
    assert "no note" in await memory.use("ben", "forget", key="secret")


@pytest.mark.slow
async def test_a_shared_room_can_be_read_from_anywhere_and_changed_only_there(memory):
    await plant(memory)
    await memory.begin(memory={"share": "slack:C1"})
    assert await readable(memory, "ben") == await readable(memory, "lobby") == {"lobby"}
    assert await readable(memory, "ana") == {"ana", "lobby"}
    assert "with other people" in await memory.use("ben", "recall")
    assert "no note" in await memory.use("ben", "forget", key="secret")
    await memory.begin(memory={"share": "everything"})
    assert await readable(memory, "ben") == {"ana", "s", "lobby"}


@pytest.mark.parametrize("share", [True, "all", "*", "C024BE91L", "slack:"])
async def test_sharing_is_never_guessed_at(memory, share):
    with pytest.raises(ConfigError, match="Write platform:chat"):
        await memory.begin(memory={"share": share})


async def test_another_creature_has_a_memory_of_its_own(memory):
    await memory.turn("secret", "ana")
    await memory.commit(Statement("UPDATE sessions SET creature = 'cc' WHERE id = 'ana'"))
    await Notes(memory.store).put(ANAS, "cc", "secret", "its own", 10)
    await memory.begin(memory={"share": "everything"})
    assert await memory.use("ben", "search_memory", query="secret") == NOTHING
    assert await memory.use("ben", "recall") == "There are no notes."


async def test_a_sub_agent_shares_its_parents_notes_and_keeps_its_work_apart(memory, model):
    helper = {"name": "helper", "system_prompt": "Help.", "tools": TOOLS}
    await memory.begin(subagents=[helper])
    model.script(
        calls("helper", task="note it"),
        says("Musing.") + calls("remember", key="tea", text="green"),
        says("Done."),
        says("ok"),
    )
    await memory.turn("go", "ana")
    assert "green" in await memory.use("ana", "recall")
    assert await memory.use("ana", "search_memory", query="musing") == NOTHING
    assert await memory.found("musing") == ["Musing."]


async def test_what_was_undone_is_found_by_the_operator_alone(memory):
    await memory.turn("plums stay")
    await memory.turn("pears go")
    await memory.engine.send("s", Note("a note on quinces"))
    started = [e for e in await memory.store.log.read("s") if isinstance(e.event, TurnStarted)]
    await memory.engine.send("s", Rewind(started[-1].position))
    assert await memory.use("s", "search_memory", query="pears") == NOTHING
    kept = await memory.use("s", "search_memory", query="quinces")
    assert "a note on quinces" in kept and "pears" not in kept
    assert [hit.undone for hit in await search(memory.store, "pears", EVERYTHING)] == [True]


async def test_a_fork_is_searched_by_itself_and_by_others_as_far_as_it_was_merged(memory, model):
    async def finds(session, word):
        return word in await memory.use(session, "search_memory", query=word)

    await memory.turn("plums")
    await memory.commit(*memory.store.sessions.fork("fork", "s"))
    await memory.turn("pears", "fork")
    assert await finds("fork", "pears") and await finds("fork", "plums")
    model.script(fails(400))
    merge = Handoff("s", "", 3, "merge")
    assert (await memory.turn("sum up", "fork", handoff=merge)).status == "failed"
    assert not await finds("s", "pears")
    await memory.turn("sum up", "fork", handoff=merge)
    await memory.turn("quinces", "fork")
    assert await finds("s", "pears") and not await finds("s", "quinces")


async def test_notes_are_replaced_bounded_and_forgotten(memory):
    await memory.begin(memory={"max_notes": 2})
    for key, text in [("Tea", "black"), ("cake", "lemon"), (" tea ", "green"), ("tea", "green")]:
        assert await memory.use("ana", "remember", key=key, text=text) == "Kept."
    assert "the limit is 2" in await memory.use("ana", "remember", key="jam", text="fig")
    assert "1 to 1000" in await memory.use("ana", "remember", key="tea", text="x" * 1001)
    assert await memory.use("ben", "remember", key="jam", text="fig") == "Kept."
    await memory.begin()
    await memory.open("later", ANAS)
    notes = (await memory.use("later", "recall", query="Lemons, lemon")).splitlines()
    assert [note.split()[-1] for note in notes] == ["lemon", "green"]
    assert "Did you mean `cake`" in await memory.use("later", "forget", key="cakes")
    assert await memory.use("later", "forget", key="Cake") == "Forgotten."
    assert "lemon" not in await memory.use("ana", "recall")


async def test_of_very_many_notes_the_rest_are_named(memory):
    for number in range(30):
        await Notes(memory.store).put(ANAS, "c", f"key{number}", "words " * 160, 200)
    listing = await memory.use("ana", "recall")
    assert len(listing) < 10_000 and all(f"key{number}" in listing for number in range(30))
    assert (await memory.use("ana", "recall", query="key0")).startswith("key0 (")


async def test_merging_two_audiences_loses_no_note_and_erasing_takes_only_theirs(memory):
    notes, other = Notes(memory.store), Audience("room", "ana")
    for audience, drink in ((ANAS, "tea"), (BENS, "coffee"), (other, "water")):
        await notes.put(audience, "c", "drink", drink, 10)
        await notes.put(audience, "c", "town", "Oslo", 10)
    await notes.put(BENS, "d", "pet", "cat", 10)
    await memory.commit(*notes.merge(BENS, ANAS), *notes.merge(ANAS, ANAS))
    assert sorted(n.text for n in await notes.read((ANAS,))) == ["Oslo", "cat", "coffee", "tea"]
    await memory.commit(notes.erase(ANAS))
    assert {note.audience for note in await notes.read(None)} == {other}
