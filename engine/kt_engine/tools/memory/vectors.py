"""Search by meaning. A passage gets its vectors when a search first needs them."""

import asyncio
from collections.abc import Sequence

import numpy as np

from kt_engine.errors import LLMError
from kt_engine.store.database import Database, Row
from kt_engine.store.search.scope import SearchScope
from kt_engine.store.search.vectors import newest_vectors, passage_texts, save_vectors
from kt_engine.store.store import Store
from kt_engine.tools.memory.embedders import Embedder, Vectors, embedder_for
from kt_engine.tools.memory.settings import EmbeddingSettings

_COMPARED = 20_000
_CATCH_UP_SECONDS = 5
_BATCH = 32
_PIECE = 800  # characters, which is about what a small model takes in
_MOST_PIECES = 4


async def ranked_by_meaning(
    store: Store, scope: SearchScope, query: str, limit: int, settings: EmbeddingSettings
) -> tuple[list[int], int]:
    """The nearest passages, and how many there was no time to embed."""
    database, embedder = store.database, embedder_for(settings)
    [wanted] = _unit(await embedder.embed([query[:_PIECE]]))
    rows = await newest_vectors(database, scope, embedder.name, _COMPARED)
    known = [(id, pieces) for id, pieces in rows if pieces]
    missing = [id for id, pieces in rows if not pieces]
    deadline = store.clock.now() + _CATCH_UP_SECONDS
    while missing and store.clock.now() < deadline:
        known += await _embed(database, embedder, missing[:_BATCH])
        del missing[:_BATCH]
    known.sort(reverse=True)  # of two that are as near, the newer comes first
    nearest = await asyncio.to_thread(_nearest, known, wanted, settings.min_similarity)
    return nearest[:limit], len(missing)


async def _embed(database: Database, embedder: Embedder, ids: Sequence[int]) -> list[Row]:
    pieces = {id: _pieces(text) for id, text in (await passage_texts(database, ids)).items()}
    if not pieces:  # their session has been deleted meanwhile
        return []
    texts = [piece for each in pieces.values() for piece in each]
    vectors = iter(_unit(await embedder.embed(texts)).astype("<f2"))
    made = [(id, b"".join(next(vectors).tobytes() for _ in each)) for id, each in pieces.items()]
    await save_vectors(database, embedder.name, made)
    return made


def _pieces(text: str) -> list[str]:
    text = " ".join(text.split())[: _PIECE * _MOST_PIECES]
    return [text[start : start + _PIECE] for start in range(0, len(text), _PIECE)]


def _unit(vectors: Vectors) -> Vectors:
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.asarray(vectors / np.maximum(lengths, 1e-9), dtype=np.float32)


def _nearest(known: Sequence[Row], wanted: Vectors, floor: float) -> list[int]:
    """A passage is as near as its nearest piece."""
    width = 2 * len(wanted)
    if any(len(pieces) % width for _, pieces in known):
        raise LLMError("the embedding model's vectors have changed size. Set `dimensions`")
    owners = [id for id, pieces in known for _ in range(len(pieces) // width)]
    matrix = np.frombuffer(b"".join(pieces for _, pieces in known), "<f2").reshape(-1, len(wanted))
    similarity = np.einsum("ij,j->i", matrix, wanted)  # unlike `@`, it makes no wider copy
    order = np.argsort(-similarity, kind="stable")
    return list(dict.fromkeys(owners[row] for row in order[similarity[order] >= floor]))
