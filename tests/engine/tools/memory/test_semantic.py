"""Search by meaning. The local model is never downloaded here: docs/using/memory.md says how."""

from importlib.util import find_spec
from pathlib import Path

import pytest
from aiohttp import web

from kt_engine.errors import ConfigError
from kt_engine.store.search.fts import scrub
from tests.emulators.embeddings import Embeddings, require, require_numpy
from tests.engine.tools.memory.helpers import ANAS, log


@pytest.fixture
async def endpoint(memory):
    require_numpy()
    async with Embeddings() as server:
        await memory.begin(memory={"embedding": server.settings})
        yield server
    assert server.violations == []


@pytest.fixture
def model_folder():
    require(find_spec("onnxruntime"), "the `semantic` extra")
    from huggingface_hub import try_to_load_from_cache

    names = ("tokenizer.json", "onnx/model.onnx")
    kept = [try_to_load_from_cache("Xenova/all-MiniLM-L6-v2", name) for name in names]
    require(all(isinstance(file, str) for file in kept), "all-MiniLM-L6-v2")
    return Path(kept[0]).parent


async def hits(memory, query, session="ana", **arguments):
    result = await memory.use(session, "search_memory", query=query, **arguments)
    return [line.removeprefix("> Ana: ") for line in result.splitlines() if line[:1] == ">"]


@pytest.mark.parametrize("source", ["older preset", "folder"])
async def test_the_local_model_finds_what_shares_no_word(memory, model_folder, source):
    older = {"provider": "model2vec", "model": "@retrieval", "dimensions": 256, "device": "cuda"}
    embedding = {"model": str(model_folder)} if source == "folder" else older
    await memory.begin(memory={"embedding": embedding, "path": "./memory"})
    facts = ["Our puppy chewed my shoes", "The invoice is due on Friday", "Peanuts make me ill"]
    for fact in [*facts, "and so on, " * 400]:
        await memory.turn(fact, "ana")
    await memory.turn("My dog is a poodle", "ben")
    assert await hits(memory, "dog", mode="fts") == []
    for query, fact in zip(["dog", "bill payment deadline", "food allergy"], facts, strict=True):
        assert await hits(memory, query, k=1) == [fact]


async def test_a_folder_without_a_model_falls_back_to_words(memory, model_folder, tmp_path, caplog):
    await memory.begin(memory={"embedding": {"model": str(tmp_path)}})
    await memory.turn("my dog", "ana")
    assert await hits(memory, "dog") == ["my dog"]
    assert "with tokenizer.json and onnx/model.onnx in it" in caplog.text


async def test_what_matches_both_ways_comes_first(memory, endpoint):
    for text in ("the dog barks", "a puppy", "hot-dog stand", "a car"):
        await memory.open(text, ANAS)
        await memory.turn(text, text)
    assert await hits(memory, "dog", mode="semantic") == ["a puppy", "the dog barks"]
    first, *rest = await hits(memory, "dog")
    assert first == "the dog barks" and set(rest) == {"a puppy", "hot-dog stand"}


async def test_only_the_askers_text_is_sent_and_only_once(memory, endpoint):
    await memory.turn("a puppy", "ana")
    await memory.turn("and so on " * 100 + "my car", "ana")
    await memory.turn("another puppy", "ben")
    assert endpoint.texts == []
    assert await hits(memory, "dog") == ["a puppy"]
    assert len(await hits(memory, "vehicle")) == 1
    assert endpoint.texts.count("a puppy") == 1 and "another puppy" not in endpoint.texts

    await memory.commit(memory.store.sessions.delete("ana"))
    await scrub(memory.store.database)
    assert await memory.store.database.query("SELECT 1 FROM vectors") == []


async def test_a_slow_endpoint_is_caught_up_with_over_several_searches(memory, endpoint):
    await log(memory.store, "ana", ["a puppy", *["filler"] * 40])
    await memory.open("later", ANAS)
    endpoint.before = lambda: memory.clock.skip(10)
    first = await memory.use("later", "search_memory", query="dog")
    assert "9 older entries are not yet searchable" in first and "puppy" not in first
    assert await hits(memory, "dog", "later") == ["a puppy"]


@pytest.mark.parametrize(
    "fault",
    [
        lambda: web.Response(status=500),
        lambda: web.Response(text="<html>"),
        lambda: web.json_response({"data": []}),
        None,
    ],
)
async def test_when_the_endpoint_fails_the_search_goes_by_words(memory, endpoint, fault, caplog):
    await memory.turn("my dog", "ana")
    endpoint.fault = fault or await endpoint.go_down()
    result = await memory.use("ana", "search_memory", query="dog", mode="semantic")
    assert "my dog" in result and "by words alone" in result
    assert "Check `base_url`" in caplog.text


async def test_without_embedding_a_search_by_meaning_says_that_it_went_by_words(memory):
    await memory.turn("my dog", "ana")
    result = await memory.use("ana", "search_memory", query="dog", mode="hybrid")
    assert "my dog" in result and "by words alone" in result


async def test_an_endpoint_needs_a_model(memory):
    with pytest.raises(ConfigError, match="give the `model`"):
        await memory.begin(memory={"embedding": {"base_url": "http://127.0.0.1:1/v1"}})
