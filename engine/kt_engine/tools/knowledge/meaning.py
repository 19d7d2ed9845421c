"""Search of a creature's knowledge by meaning (the `semantic` extra)."""

import asyncio
import logging
from collections.abc import Sequence
from functools import partial

import numpy as np

from kt_engine.errors import ConfigError, LLMError, StoreError
from kt_engine.store.knowledge import IndexedPage, KnowledgeTable
from kt_engine.store.store import Store
from kt_engine.tools.knowledge.ranking import Nearest
from kt_engine.tools.memory.settings import EmbeddingSettings
from kt_engine.tools.memory.vectors import Vectors, embedder_for, unit
from kt_engine.util.threads import in_thread

log = logging.getLogger(__name__)

_BATCH = 32
_NEAREST = 20
_LONGEST_QUESTION = 800  # characters
_QUESTION_SECONDS = 3
_RELEVANT = 0.55  # Among thousands of passages, one is always somewhat near.


class MeaningIndex:
    """The vectors of some sources' passages. They are stored, and held here as one matrix."""

    def __init__(self, sources: Sequence[str], settings: EmbeddingSettings) -> None:
        self._sources = sources
        self._settings = settings
        self._loaded: tuple[list[int], Vectors] | None = None
        self._failing: set[str] = set()

    async def keep_current(self, store: Store, synced: asyncio.Event) -> None:
        """Embeds the passages that are new each time `synced` is set, until cancelled."""
        table = KnowledgeTable(store.database)
        embedded: list[IndexedPage] = []
        while await synced.wait():
            synced.clear()
            try:
                pages = [page for source in self._sources for page in await table.pages(source)]
                if pages != embedded:
                    await self._embed_missing(table)
                    self._loaded, embedded = await self._load(table), pages
                self._failing.discard("passages")
            except (LLMError, ConfigError, StoreError) as error:
                self._report("passages", error)

    async def nearest(self, table: KnowledgeTable, question: str) -> Nearest:
        """Finds nothing if the question cannot be embedded in time."""
        try:
            loaded = self._loaded or await self._load(table)
            ids, matrix = self._loaded = self._loaded or loaded  # Newer ones may have come since.
            if not ids:
                return Nearest()
            async with asyncio.timeout(_QUESTION_SECONDS):
                [wanted] = await self._embed([question[:_LONGEST_QUESTION]])
            _require_one_size({len(wanted), matrix.shape[1]})
        except (LLMError, ConfigError, TimeoutError) as error:
            self._report("a question", error)
            return Nearest()
        self._failing.discard("a question")
        return await in_thread(partial(self._compare, ids, matrix, wanted))

    def _compare(self, ids: Sequence[int], matrix: Vectors, wanted: Vectors) -> Nearest:
        similarity = np.einsum("ij,j->i", matrix, wanted)  # Unlike `@`, it keeps to one core.
        rows = np.argsort(-similarity)[:_NEAREST]
        floor = self._settings.min_similarity
        near = {ids[row]: float(similarity[row]) for row in rows if similarity[row] >= floor}
        return Nearest(near, max(near.values(), default=0) >= _RELEVANT)

    async def _embed(self, texts: Sequence[str]) -> Vectors:
        return unit(await embedder_for(self._settings).embed(texts))

    async def _embed_missing(self, table: KnowledgeTable) -> None:
        model = embedder_for(self._settings).name
        missing = await table.without_vectors(self._sources, model)
        for start in range(0, len(missing), _BATCH):
            if chunks := [*(await table.chunks(missing[start : start + _BATCH])).values()]:
                vectors = await self._embed([f"{chunk.title}\n{chunk.text}" for chunk in chunks])
                await table.save_vectors(model, chunks, [*map(bytes, vectors.astype("<f2"))])

    async def _load(self, table: KnowledgeTable) -> tuple[list[int], Vectors]:
        stored = await table.vectors(self._sources, embedder_for(self._settings).name)
        return list(stored), await in_thread(partial(_matrix, list(stored.values())))

    def _report(self, what: str, error: Exception) -> None:
        """Logs once for each outage."""
        if not self._failing:
            cause = str(error) or f"it took over {_QUESTION_SECONDS} seconds"
            log.warning("Knowledge is searched by words until %s can be embedded: %s", what, cause)
        self._failing.add(what)


def _matrix(vectors: Sequence[bytes]) -> Vectors:
    _require_one_size(set(map(len, vectors)))
    values = np.frombuffer(b"".join(vectors), "<f2").astype(np.float32)
    return values.reshape(len(vectors), -1) if vectors else values


def _require_one_size(sizes: set[int]) -> None:
    if len(sizes) > 1:
        raise LLMError("the embedding model's vectors have changed size. Set `dimensions`")
