"""Search by meaning (the `semantic` extra). A passage is embedded when a search needs it."""

import asyncio
import threading
from collections.abc import Sequence
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, Protocol

import aiohttp
import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, NonNegativeInt, ValidationError

from kt_engine.errors import LLMError, Refusal
from kt_engine.models.keys import api_key
from kt_engine.models.messages import Usage
from kt_engine.models.metering import Tariff, require_funds
from kt_engine.models.settings import ModelSettings
from kt_engine.models.tokens import tokens_in
from kt_engine.store.database import Database, Row
from kt_engine.store.search.scope import SearchScope
from kt_engine.store.search.vectors import newest_vectors, passage_texts, save_vectors
from kt_engine.store.store import Store
from kt_engine.tools.memory.settings import EmbeddingSettings
from kt_engine.util.proxies import through_proxy
from kt_engine.util.text import redact

Vectors = NDArray[np.float32]

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
_OPENAI = "https://api.openai.com/v1"
_OPENAI_MODEL = "text-embedding-3-small"
_MOST_TOKENS = 256
_ENDPOINT_SECONDS = 30
_COMPARED = 20_000
_CATCH_UP_SECONDS = 5
_BATCH = 32
_PIECE = 800  # characters, which is about what a small model takes in
_MOST_PIECES = 4


class Embedder(Protocol):
    name: str
    """Vectors are compared only with those stored under the same name."""

    async def embed(self, texts: Sequence[str]) -> Vectors:
        """A row for each text. Raises `LLMError`."""


@cache
def embedder_for(settings: EmbeddingSettings) -> Embedder:
    """Creatures with the same settings share a model."""
    return _Endpoint(settings) if settings.is_remote else _LocalModel(settings)


def model_file(model: str, name: str) -> str:
    """Finds the file in a folder, or else downloads it once from the Hugging Face Hub."""
    if (folder := Path(model).expanduser()).is_absolute():
        return str(folder / name)
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    kept = try_to_load_from_cache(model, name)
    return kept if isinstance(kept, str) else hf_hub_download(model, name)


class _LocalModel:
    """A sentence-transformers model in ONNX form, with mean pooling."""

    def __init__(self, settings: EmbeddingSettings) -> None:
        named = None if settings.names_no_onnx_model else settings.model
        self._model = named or DEFAULT_MODEL
        self._dimensions = settings.dimensions if named else None
        self._lock = threading.Lock()
        self._loaded: tuple[Any, Any] | None = None
        self.name = f"{self._model} {self._dimensions or ''}".strip()

    async def embed(self, texts: Sequence[str]) -> Vectors:
        try:
            return await asyncio.to_thread(self._embed, texts)
        except Exception as error:  # these libraries' errors have no common base
            raise LLMError(
                f"cannot use the embedding model {self._model}: {error}. `model` is a name on the"
                " Hugging Face Hub or a full path, with tokenizer.json and onnx/model.onnx in it"
            ) from error

    def _embed(self, texts: Sequence[str]) -> Vectors:
        with self._lock:
            tokenizer, session = self._loaded = self._loaded or self._load()
        wanted, rows = [given.name for given in session.get_inputs()], []
        for text in texts:  # on a CPU, a batch would only add the cost of its padding
            ids = np.array([tokenizer.encode(text).ids], dtype=np.int64)
            inputs = {
                "input_ids": ids,
                "attention_mask": np.ones_like(ids),
                "token_type_ids": np.zeros_like(ids),
            }
            tokens = session.run(None, {name: inputs[name] for name in wanted})[0][0]
            rows.append(tokens.mean(axis=0)[: self._dimensions])
        return np.array(rows, dtype=np.float32)

    def _load(self) -> tuple[Any, Any]:
        from tokenizers import Tokenizer, Truncation

        onnxruntime = import_module("onnxruntime")  # it has no type hints
        tokenizer = Tokenizer.from_file(model_file(self._model, "tokenizer.json"))
        tokenizer.padding, tokenizer.truncation = None, Truncation(_MOST_TOKENS)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # the other cores are for turns
        file = model_file(self._model, "onnx/model.onnx")
        session = onnxruntime.InferenceSession(file, options, ["CPUExecutionProvider"])
        return tokenizer.compile(), session


class _Embedding(BaseModel):
    index: int = 0
    embedding: list[float]


class _Usage(BaseModel):
    prompt_tokens: NonNegativeInt | None = None


class _Embeddings(BaseModel):
    data: list[_Embedding]
    usage: _Usage | None = None


class _Endpoint:
    """OpenAI's `/embeddings`, on any server."""

    def __init__(self, settings: EmbeddingSettings) -> None:
        model, size = settings.model or _OPENAI_MODEL, settings.dimensions
        as_model = ModelSettings(model=model, base_url=settings.base_url, api_key=settings.api_key)
        key = api_key(as_model)
        self._url = f"{(settings.base_url or _OPENAI).rstrip('/')}/embeddings"
        self._tariff = Tariff(model, settings.base_url or _OPENAI, settings.price)
        self._headers = {"Authorization": f"Bearer {key}"} if key else {}
        self._body = {"model": model} | ({"dimensions": size} if size else {})
        self.name = f"api {model} {size or ''}".strip()

    async def embed(self, texts: Sequence[str]) -> Vectors:
        body = self._body | {"input": list(texts)}
        timeout = aiohttp.ClientTimeout(total=_ENDPOINT_SECONDS)
        try:
            await require_funds()
            async with (
                aiohttp.ClientSession(timeout=timeout, middlewares=[through_proxy]) as client,
                client.post(self._url, json=body, headers=self._headers) as response,
            ):
                if not response.ok:
                    raise self._failure(f"answered {response.status}")
                answer = _Embeddings.model_validate_json(await response.read())
        except Refusal as refusal:
            raise LLMError(str(refusal)) from None
        except ValidationError:
            raise self._failure("did not answer with embeddings") from None
        except (aiohttp.ClientError, TimeoutError, ValueError) as error:
            raise self._failure(f"cannot be reached ({type(error).__name__})") from None
        tokens = (answer.usage and answer.usage.prompt_tokens) or sum(map(tokens_in, texts))
        await self._tariff.charge(Usage(tokens), tokens / 1e6)
        rows = answer.data
        if len(rows) != len(texts) or len({len(row.embedding) for row in rows}) != 1:
            raise self._failure("did not give one vector for each text")
        rows.sort(key=lambda row: row.index)
        return np.array([row.embedding for row in rows], dtype=np.float32)

    def _failure(self, what: str) -> LLMError:
        return LLMError(redact(f"{self._url} {what}. Check `base_url`, `model` and `api_key`"))


async def ranked_by_meaning(
    store: Store, scope: SearchScope, query: str, limit: int, settings: EmbeddingSettings
) -> tuple[list[int], int]:
    """The nearest passages, and how many there was no time to embed."""
    database, embedder = store.database, embedder_for(settings)
    [wanted] = unit(await embedder.embed([query[:_PIECE]]))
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
    vectors = iter(unit(await embedder.embed(texts)).astype("<f2"))
    made = [(id, b"".join(next(vectors).tobytes() for _ in each)) for id, each in pieces.items()]
    await save_vectors(database, embedder.name, made)
    return made


def _pieces(text: str) -> list[str]:
    text = " ".join(text.split())[: _PIECE * _MOST_PIECES]
    return [text[start : start + _PIECE] for start in range(0, len(text), _PIECE)]


def unit(vectors: Vectors) -> Vectors:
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
