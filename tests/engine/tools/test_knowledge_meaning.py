"""A creature's documents are searched by meaning too, when it has `memory.embedding`."""

import asyncio
import json

import pytest
from aiohttp import web

import kt_engine as kt
from kt_engine.store.knowledge import KnowledgeTable
from kt_engine.store.store import Store
from kt_engine.testing import ScriptedModel, says
from kt_engine.tools.knowledge.base import KnowledgeBase
from kt_engine.tools.knowledge.indexer import Indexer
from kt_engine.tools.knowledge.settings import SourceSettings
from kt_engine.tools.knowledge.sources import FolderSource
from kt_engine.tools.memory.settings import EmbeddingSettings
from kt_engine.util.background import in_background
from tests.databases import open_database
from tests.emulators.embeddings import Embeddings, require_numpy
from tests.waiting import SkippingClock, until


@pytest.fixture
async def endpoint():
    require_numpy()
    async with Embeddings() as endpoint:
        yield endpoint
    assert not endpoint.violations


@pytest.fixture
async def store():
    store = await Store.open(await open_database(None), SkippingClock())
    yield store
    await store.database.close()


@pytest.fixture
def source(tmp_path):
    (docs := tmp_path / "docs").mkdir()
    (docs / "pets.md").write_text("Walk the dog twice daily.")
    (docs / "garage.md").write_text("Park the car behind the shed.")
    return FolderSource(SourceSettings(path="."), str(docs))


def base_of(source, endpoint):
    from kt_engine.tools.knowledge.meaning import MeaningIndex

    meaning = MeaningIndex([source.key], EmbeddingSettings(**endpoint.settings))
    return KnowledgeBase([source], 4000, meaning)


async def brought(base, store, question):
    found = await base.search(store, question)
    return [excerpt.location for excerpt in found.excerpts] if found.is_relevant else []


async def test_a_paraphrase_with_no_shared_word_brings_its_passage(tmp_path, source, endpoint):
    config = {"knowledge": ["docs"], "memory": {"embedding": endpoint.settings}}
    (tmp_path / "config.yaml").write_text(json.dumps(config))
    model = ScriptedModel(*[says("Ok.")] * 4000)  # `until` asks no more often than this.

    async def records(question):
        await agent.run(question)
        return model.requests[-1].messages[-1].records

    async def has_the_passage():
        return "Walk the dog" in await records("puppy exercise")

    async with await kt.Agent.build(tmp_path, llm=model, pwd=tmp_path) as agent:
        await until(lambda: len(endpoint.texts) == 2)
        await until(has_the_passage)
        assert "No passage" in await records("Who painted Guernica?")
        await records("thanks")
    assert "thanks" not in endpoint.texts


async def test_an_early_question_does_not_hide_the_vectors_that_come_later(store, source, endpoint):
    from kt_engine.tools.knowledge.meaning import MeaningIndex

    index = MeaningIndex([source.key], EmbeddingSettings(**endpoint.settings))
    has_read, may_go_on, synced = asyncio.Event(), asyncio.Event(), asyncio.Event()

    class SlowTable(KnowledgeTable):
        async def vectors(self, *arguments):
            found = await super().vectors(*arguments)
            has_read.set()
            await may_go_on.wait()
            return found

    async def finds_it():
        return (await index.nearest(KnowledgeTable(store.database), "puppy")).is_relevant

    await Indexer(store, source).sync()
    early = asyncio.create_task(index.nearest(SlowTable(store.database), "puppy"))
    await has_read.wait()
    synced.set()
    async with in_background(index.keep_current(store, synced)):
        await until(finds_it)
        may_go_on.set()
        await early
        assert await finds_it()


async def test_only_what_has_changed_is_embedded_again(tmp_path, store, source, endpoint):
    async with (base := base_of(source, endpoint)).kept_current(store):
        await until(lambda: brought(base, store, "puppy"))
    assert await brought(base_of(source, endpoint), store, "vehicle") == ["garage.md"]
    (tmp_path / "docs/pets.md").write_text("Brew the tea hot.")
    endpoint.texts.clear()
    async with (base := base_of(source, endpoint)).kept_current(store):
        await until(lambda: brought(base, store, "drink"))
        assert not await brought(base, store, "puppy")
    assert [text for text in endpoint.texts if "\n" in text] == ["pets.md\nBrew the tea hot."]
    (tmp_path / "docs/pets.md").unlink()
    await Indexer(store, source).sync()
    assert await store.database.query("SELECT count(*) FROM knowledge_vectors") == [(1,)]
    assert not await brought(base, store, "drink")


async def test_a_passage_that_changes_while_it_is_embedded_gets_no_vector(tmp_path, store, source):
    await Indexer(store, source).sync()
    table = KnowledgeTable(store.database)
    chunks = await table.chunks(await table.without_vectors([source.key], "m"))
    (tmp_path / "docs/pets.md").write_text("Brew the tea hot.")
    await Indexer(store, source).sync()
    await table.save_vectors("m", list(chunks.values()), [b"ab", b"ab"])
    assert [chunks[id].location for id in await table.vectors([source.key], "m")] == ["garage.md"]


async def test_passages_that_cannot_be_embedded_are_found_by_words(store, source, endpoint, caplog):
    endpoint.fault = lambda: web.Response(status=500)
    async with (base := base_of(source, endpoint)).kept_current(store):
        await until(lambda: "answered 500" in caplog.text)
        assert await brought(base, store, "walk the dog") == ["pets.md"]


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (lambda: web.Response(status=500), "answered 500"),
        (lambda: web.json_response({"data": [{"embedding": [1, 0]}]}), "changed size"),
    ],
)
async def test_an_outage_is_logged_once_and_ends(store, source, endpoint, caplog, fault, cause):
    async with (base := base_of(source, endpoint)).kept_current(store):
        await until(lambda: brought(base, store, "puppy"))
        endpoint.fault = fault
        for _ in range(2):
            assert await brought(base, store, "walk the dog") == ["pets.md"]
        assert caplog.text.count(cause) == 1
        endpoint.fault = None
        assert await brought(base, store, "puppy") == ["pets.md"]
