import asyncio
import json

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import kt_engine as kt
from kt_engine.store.search.scope import SearchScope
from kt_engine.store.search.words import search
from kt_engine.store.store import Store
from tests.databases import open_database
from tests.emulators.models import raw_call, says
from tests.engine.harness import ROOM
from tests.engine.tools.memory.helpers import ANAS, BENS, EVERYTHING, log, move_mark, search_twice


async def test_messages_calls_results_and_answers_are_found_with_their_neighbours(memory, model):
    @kt.tool
    def weather(city: str) -> str:
        return "Sleet, 2 degrees"

    await memory.begin(weather)
    model.script(raw_call("weather", json.dumps({"city": "in\nTromsø"})), says("Take a coat."))
    await memory.turn("What should I wear?")
    hits = [
        hit
        for query in ("wear", "tromso", "sleet", "coat")
        for hit in await search(memory.store, query, EVERYTHING)
    ]
    assert [(hit.kind, hit.who, hit.text) for hit in hits] == [
        ("message", "Ana", "What should I wear?"),
        ("call", "c", "weather(in Tromsø)"),
        ("result", "weather", "Sleet, 2 degrees"),
        ("answer", "c", "Take a coat."),
    ]
    assert (hits[2].before.text, hits[2].after.text) == ("weather(in Tromsø)", "Take a coat.")
    assert (hits[0].before, hits[3].after, hits[0].audience) == (None, None, ROOM)
    entries = {entry.position: entry for entry in await memory.store.log.read("s")}
    assert entries[hits[3].position].event.message.text == "Take a coat."
    assert entries[hits[3].position].at == hits[3].at


@pytest.mark.parametrize(
    ("text", "query", "marked"),
    [
        ("Un Café à Besançon", "CAFE besancon", ["Café", "Besançon"]),
        ("a cafe\u0301 here", "café", ["café"]),
        ("Die Straße", "STRASSE", ["Straße"]),
        ("我明天去北京开会", "北京", ["北京"]),
        ("我明天去北京开会", "京北", None),
        ("猫が好きです", "猫", ["猫"]),
        ("用Python写", "python", ["Python"]),
        ("내일 서울에서 만나요", "서울", ["서울"]),
        ("ไปกรุงเทพพรุ่งนี้", "กรุงเทพ", ["กรุงเทพ"]),
        ("मुझे किताब पसंद है", "किताब", ["किताब"]),
        ("ＡＢＣ１２３", "abc123", ["ＡＢＣ１２３"]),
        ("the red, old fox", '"red old"', ["red, old"]),
        ("the red, old fox", "“old red”", None),
        ("the red, old fox", "old red", ["red", "old"]),
        ("the red, old fox", "red hen", None),
        ("write to ana@example.org", "ana@example.org", ["ana@example.org"]),
        ("plan B or not", "b OR NOT", ["B", "or", "not"]),
        ("come near (me)", 'NEAR( "me*', ["near", "me"]),
        ("well done 🎉🎉", "🎉", ["🎉", "🎉"]),
        ("concatenate", "cat", None),
        ("two dogs", "dog", ["dogs"]),
        ("a dog", "DOGS", ["dog"]),
        ("two dogs", '"dog"', None),
        ("dogma", "dog", None),
        ("she stopped baking", "bake stop", ["stopped", "baking"]),
        ("nut allergies", "allergy", ["allergies"]),
        ("the adoption", "adopted", ["adoption"]),
        ("take care", "cars", None),
        ("dos perros", "perro", ["perros"]),
        ("Большая собака", "СОБАКА", ["собака"]),
        ("2 * 3", "*", None),
    ],
)
async def test_what_matches_and_what_is_marked(text, query, marked):
    store = await Store.open(await open_database(None))
    await store.database.commit(store.sessions.create("s", "c", "test", ROOM))
    await log(store, "s", [text])
    hits = await search_twice(store, query, EVERYTHING)
    await store.database.close()
    assert [[s.text for s in hit.snippet if s.matched] for hit in hits] == [marked] * bool(marked)


@pytest.mark.slow
@settings(max_examples=60)
@given(st.text(st.characters() | st.sampled_from("\"'*^:(){}+-_ \0")))
@example("\ud83c x")
@example("word " * 5000)
async def test_any_text_is_a_valid_search_and_finds_itself(text):
    store = await Store.open(await open_database(None))
    await store.database.commit(store.sessions.create("s", "c", "test", ROOM))
    await log(store, "s", [f"marker {text}"])
    try:
        [hit] = await search_twice(store, f"marker {text[:200]}", SearchScope((ROOM,)))
        assert hit.snippet[0].matched or hit.text.startswith("…")
        assert await search(store, text, SearchScope((ANAS,))) == []
    finally:
        await store.database.close()


async def test_a_snippet_is_cut_where_the_words_come_together_and_holds_no_markup(memory):
    filler = "and so on " * 200
    await log(memory.store, "s", [f"boiler {filler} the <b>boiler</b>\x1b[2J code 4711 {filler}"])
    [hit] = await search(memory.store, "boiler code", EVERYTHING)
    assert "the <b>boiler</b> [2J code 4711" in hit.text and len(hit.text) < 310
    assert hit.text[0] == hit.text[-1] == "…"


async def test_the_denser_match_comes_first_and_then_the_newer(memory):
    texts = ["tea one", "tea or more tea", "tea two", "tea " + "and so on " * 20]
    await log(memory.store, "s", texts)
    assert await memory.found("tea", limit=3) == ["tea or more tea", "tea two", "tea one"]


async def test_ranking_is_among_the_newest_matches_of_the_scope_itself(memory):
    await log(memory.store, "ana", ["tea"])
    await log(memory.store, "ben", ["tea, tea", *["some more words about tea"] * 2000])
    assert await memory.found("tea", limit=1) == ["some more words about tea"]
    assert await memory.found("tea", SearchScope((ANAS,))) == ["tea"]
    assert await memory.found("tea", SearchScope.of_session("ana")) == ["tea"]
    assert await memory.found("tea", SearchScope(())) == []


async def test_merged_audiences_search_as_one(memory):
    await memory.turn("tea for Ana", "ana")
    await memory.turn("tea for Ben", "ben")
    await move_mark(memory.store)
    await memory.turn("tea for two", "ben")
    await memory.commit(memory.store.sessions.merge_audience(BENS, ANAS))
    assert await memory.found("tea", SearchScope((ANAS,))) == [
        f"tea for {whom}" for whom in ("two", "Ben", "Ana")
    ]
    assert await memory.found("tea", SearchScope((BENS,))) == []


@pytest.mark.slow
async def test_a_long_scan_holds_up_neither_queries_nor_commits(memory):
    database = memory.store.database
    count = "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ?)"
    await database.scan("SELECT 1")
    scan = asyncio.create_task(database.scan(f"{count} SELECT MAX(i) FROM n", 3_000_000))
    await asyncio.sleep(0)
    await memory.open("new", ANAS)
    assert (await memory.store.sessions.get("new")).audience == ANAS
    assert not scan.done() and await scan == [(3_000_000,)]
