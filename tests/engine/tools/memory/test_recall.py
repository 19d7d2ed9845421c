"""What comes with a message unasked: notes, and earlier turns."""

import itertools

import pytest

from kt_engine.session.events import Compacted, MessageHeard, Trimmed, TurnStarted
from kt_engine.session.inputs import Compact, Note, Rewind
from kt_engine.session.parties import Audience, Principal
from kt_engine.store.notes import Notes
from tests.emulators.models import calls, says
from tests.engine.harness import ANA, HERE
from tests.engine.tools.memory.helpers import ANAS, BENS, TOOLS, log
from tests.waiting import until

DOG, QUESTION = "My dog is called Biscuit", "What are my dogs called?"
ALLERGY = "Ana is allergic to walnuts"
_numbers = itertools.count()


async def records(memory, text, session="ana", **fields):
    assert (await memory.turn(text, session, **fields)).status == "done"
    return (await memory.events(MessageHeard, session))[-1].message.records


async def new_session(memory, audience=ANAS):
    await memory.open(session := f"new{next(_numbers)}", audience)
    return session


async def note(memory, text=ALLERGY, key="allergy", audience=ANAS):
    await Notes(memory.store).put(audience, "c", key, text, 200)


async def undo(memory, session="ana"):
    log = await memory.store.log.read(session)
    start = max(entry.position for entry in log if isinstance(entry.event, TurnStarted))
    await memory.engine.send(session, Rewind(start))


async def test_notes_are_given_once_and_again_when_they_change_elsewhere(memory, model):
    await note(memory)
    await note(memory, "Oslo", "town")
    assert ALLERGY in await records(memory, "Suggest a cake")
    assert model.requests[-1].messages[-1][1].startswith("Suggest a cake\n\n[Your notes.")
    assert await records(memory, "And a drink?") == ""
    await note(memory, "Only to peanuts")
    changed = await records(memory, "And a snack?")
    assert "peanuts" in changed and "Oslo" not in changed
    await Notes(memory.store).remove(ANAS, "c", "town")
    assert "town has been deleted" in await records(memory, "thanks")
    assert await records(memory, "And a soup?") == ""


async def test_a_session_is_not_told_what_it_has_written_itself(memory):
    await memory.use("ana", "remember", key=" Allergy", text="to\nwalnuts")
    assert await records(memory, "Suggest a cake") == ""
    await memory.use("ana", "forget", key="allergy")
    assert await records(memory, "Suggest a pie") == ""


async def test_a_deleted_note_is_kept_again_only_if_someone_says_it_again(memory, model):
    await memory.use("ana", "remember", key="allergy", text=ALLERGY)
    await Notes(memory.store).remove(ANAS, "c", "allergy")
    for key, text in [("allergy", "No nuts"), ("diet", "Ana has an allergy to walnuts")]:
        assert "it was deleted" in await memory.use("ana", "remember", key=key, text=text)
    assert await memory.use("ana", "remember", key="town", text="Ana lives in Oslo") == "Kept."
    model.script(calls("remember", key="allergy", text=ALLERGY), says("ok"))
    await memory.turn("Do keep that about the walnuts", "ana")
    assert {each.key for each in await Notes(memory.store).read((ANAS,))} == {"allergy", "town"}


async def test_of_too_many_notes_it_gets_the_latest_and_then_those_that_matter(memory):
    await note(memory)
    for number in range(30):
        memory.clock.skip(1)
        await note(memory, "words " * 100, f"key{number}")
    first = await records(memory, "Suggest a cake")
    assert len(first) < 4300 and "key29" in first and "25 more" in first and ALLERGY not in first
    assert await records(memory, "Suggest a pie") == ""
    assert ALLERGY in await records(memory, "One with a walnut?")


async def test_notes_and_turns_come_back_after_undo_but_not_in_a_fork(memory):
    await memory.turn(DOG, await new_session(memory))
    await note(memory)
    first = await records(memory, QUESTION)
    assert ALLERGY in first and DOG in first and first.count("[End of the records") == 1
    await undo(memory)
    assert await records(memory, QUESTION) == first
    await memory.commit(*memory.store.sessions.fork("fork", "ana"))
    assert await records(memory, QUESTION, "fork") == await records(memory, QUESTION) == ""


async def test_notes_and_turns_come_back_after_a_compaction(memory):
    await note(memory)
    for text in (DOG, "Suggest a cake"):
        await memory.turn(text, "ana")
    assert await records(memory, QUESTION) == ""
    await memory.turn("Suggest a pie", "ana")
    await memory.engine.send("ana", Compact(ANA, HERE))
    await until(lambda: memory.events(Compacted, "ana"))
    again = await records(memory, QUESTION)
    assert ALLERGY in again and DOG in again


async def test_a_trimmed_request_has_the_notes_and_records_never_make_one_too_long(memory, model):
    memory.model_keys = {"context_window": 1500}
    await memory.begin(compact={"wait_seconds": 0.001})
    model.respond = lambda request: says("ok" if request.tools else "")  # No summary comes.
    await note(memory)
    for _ in range(4):
        await memory.turn("and so on " * 120, "ana")
    assert await memory.events(Trimmed, "ana")
    await memory.turn("Suggest a cake", "ana")
    assert ALLERGY in str(next(r for r in model.requests[::-1] if r.tools).messages)

    await log(memory.store, "ben", [f"rose {n} " + "and so on " * 50 for n in range(9)])
    for number in range(4):
        await note(memory, "words " * 160, f"key{number}", BENS)
    await records(memory, "Which rose?", await new_session(memory, BENS))
    assert "for lack of room" in next(r for r in model.requests[::-1] if r.tools).messages[-1][1]


@pytest.mark.parametrize("keys", [{"ephemeral": True}, {"max_messages": 6}])
async def test_a_creature_that_forgets_always_has_its_notes(memory, model, keys):
    await memory.begin(**keys)
    await note(memory)
    for number in range(8):
        await memory.turn(f"Cake number {number}", "ana")
        assert ALLERGY in str(model.requests[-1].messages)


@pytest.mark.parametrize(
    ("said", "asked"),
    [
        ("I work at the harbour", "Where do I work?"),
        ("The boiler's code is 4711", "Do you remember what I said about the boiler last week?"),
        ("Mein Hund heißt Keks", "Wie heißt mein Hund?"),
        ("Мою собаку зовут Бублик", "Как зовут мою собаку?"),
        ("我对花生过敏", "我对什么过敏？"),
        ("猫の名前はタマです", "うちの猫の名前は？"),
        ("내일 서울에서 만나요", "서울에서 언제 만나요?"),
    ],
)
async def test_an_earlier_turn_is_recalled_with_its_answer(memory, model, said, asked):
    model.script(says("Noted, thank you."))
    await memory.turn(said, await new_session(memory))
    assert f" UTC]\n> Ana: {said}\n  c: Noted, thank you." in await records(memory, asked)
    assert len(model.requests) == 2


@pytest.mark.parametrize("text", ["Hello!", "thanks, that helped", "你好", "Who painted Guernica?"])
async def test_small_talk_and_other_subjects_recall_nothing(memory, text):
    earlier = ["Hello! Thanks, that helped. 你好", "I painted the fence", *["So it goes"] * 300]
    await log(memory.store, await new_session(memory), earlier)
    assert await records(memory, text) == ""


async def test_a_greeting_does_not_recall_the_last_time_that_it_was_said(memory):
    greetings = ["Hi!! 👋", "👍", "heyyy", "hey there, what's up?", "Hello Kim, nice to meet you"]
    greetings += ["Good morning, team", "Guten Morgen", "Привет, как дела?", "早上好", "こんばんは"]
    await log(memory.store, await new_session(memory), [*greetings, DOG, "我对花生过敏"])
    for text in greetings:
        assert await records(memory, text) == "", text
    for text in ("Hi, how is Biscuit?", "Hello Kim! Biscuit?", "早上好，我对什么过敏？"):
        assert await records(memory, text, await new_session(memory)), text


async def test_small_talk_and_a_first_conversation_cost_no_search(memory, monkeypatch):
    scans, scan = [], memory.store.database.scan
    monkeypatch.setattr(memory.store.database, "scan", lambda *a: scans.append(a) or scan(*a))
    for text in (DOG, QUESTION):
        await memory.turn(text, "ana")
    await memory.turn("Good morning!", later := await new_session(memory))
    assert scans == []
    await memory.turn(QUESTION, later)
    assert scans


async def test_what_is_recalled_keeps_within_its_budget(memory):
    for number in range(12):
        await log(memory.store, await new_session(memory), [f"rose {number} " + "and on " * 200])
    await log(memory.store, await new_session(memory), ["So it goes"] * 2000)
    assert 3000 < len((await records(memory, "Which rose?")).rpartition("\n\n")[0]) <= 4000


async def test_only_what_was_said_and_still_stands_is_recalled(memory, model):
    await note(memory, "quinces", "fruit")
    earlier = await new_session(memory)
    model.script(calls("scratchpad", action="set", key="plums", value="plums"), says("ok"))
    await memory.turn(DOG, earlier)
    await memory.turn("pears", earlier)
    await undo(memory, earlier)
    await memory.turn(QUESTION, earlier := await new_session(memory))
    await Notes(memory.store).remove(ANAS, "c", "fruit")
    for word in ("plums", "pears", "quinces"):
        assert await records(memory, f"{word}?") == ""
    assert (await records(memory, "Biscuit?")).count(DOG) == 1


async def test_a_deleted_session_and_another_creatures_are_not_recalled(memory):
    await memory.open("cooks", ANAS, "cook")
    await log(memory.store, "cooks", ["My dog is called Crumb"])
    await memory.turn(DOG, earlier := await new_session(memory))
    given = await records(memory, QUESTION)
    assert DOG in given and "Crumb" not in given
    await memory.commit(memory.store.sessions.delete(earlier))
    assert await records(memory, "Biscuit?", await new_session(memory)) == ""


async def test_nothing_comes_from_another_audience_unless_it_is_shared(memory):
    lobby = Audience("room", "slack:C1")
    for audience in (ANAS, lobby):
        await memory.turn(f"{DOG} of {audience.id}", await new_session(memory, audience))
        await note(memory, f"of {audience.id}", audience=audience)
    assert await records(memory, QUESTION, "ben") == await records(memory, QUESTION, "s") == ""
    await memory.begin(memory={"share": "slack:C1"})
    shared = await records(memory, QUESTION, "ben")
    assert shared.count("of slack:C1") == shared.count("with other people") == 2
    assert "of ana" not in shared and await records(memory, QUESTION, "ben") == ""


@pytest.mark.parametrize(
    ("keys", "has_notes", "recalls"),
    [
        ({"memory": {"recall": False}}, True, False),
        ({"ephemeral": True}, True, False),
        ({"tools": ["search_memory"]}, False, True),
        ({"tools": []}, False, False),
        ({"tools": [], "memory": {"recall": True}}, False, True),
    ],
)
async def test_which_creatures_get_what(memory, keys, has_notes, recalls):
    await memory.turn(DOG, await new_session(memory))
    await note(memory)
    await memory.begin(**keys)
    given = await records(memory, QUESTION)
    assert (ALLERGY in given, DOG in given) == (has_notes, recalls)


async def test_a_run_gets_only_notes_and_a_sub_agent_nothing(memory, model):
    await memory.begin(subagents=[{"name": "helper", "system_prompt": "Help.", "tools": TOOLS}])
    await memory.turn(DOG, await new_session(memory))
    await note(memory)
    model.script(calls("helper", task=QUESTION), says("Done."), says("ok"))
    given = await records(memory, QUESTION, sender=Principal("schedule", "daily"))
    assert ALLERGY in given and DOG not in given
    assert model.requests[-2].messages == [("user", QUESTION)]


async def test_the_history_that_a_caller_brings_is_not_recalled_too(memory):
    await memory.turn(DOG, await new_session(memory))
    for item in (Note(DOG), Note("ok", is_own=True)):
        await memory.engine.send("ana", item)
    assert await records(memory, QUESTION, sender=Principal("caller", "api")) == ""
