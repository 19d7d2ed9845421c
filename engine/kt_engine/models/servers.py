"""Asks a model's server what it serves: which models, and with what context window."""

import asyncio
import re
from contextlib import suppress
from importlib import import_module
from typing import Any

from yarl import URL

from kt_engine.models.keys import KEY_VARIABLES, api_key
from kt_engine.models.settings import ModelSettings
from kt_engine.util.proxies import through_proxy

_PATIENCE = 8  # seconds


class _NotReadyError(Exception):
    """The server is down or still starting, so it is worth asking again."""


class ServedWindow:
    """One model's window as its server tells it. The server is asked until it has answered."""

    def __init__(self, settings: ModelSettings) -> None:
        self.size: int | None = None
        self._settings = settings
        self._asking: asyncio.Task[None] | None = None

    async def learn(self) -> int | None:
        """Calls that come together share one inquiry, which outlives any that is cancelled."""
        self._asking = self._asking or asyncio.create_task(self._ask())
        if not self._asking.done():
            await asyncio.wait([self._asking])
        return self.size

    async def close(self) -> None:
        if (asking := self._asking) and asking.cancel():
            await asyncio.wait([asking])

    async def _ask(self) -> None:
        try:
            self.size = await _window(self._settings)
        except _NotReadyError:
            self._asking = None


async def listed_models(settings: ModelSettings) -> list[str]:
    with suppress(_NotReadyError):
        return [entry["id"] for entry in await _listing(settings)]
    return []


async def served_window(settings: ModelSettings) -> int | None:
    return await ServedWindow(settings).learn()


async def _window(settings: ModelSettings) -> int | None:
    for entry in await _listing(settings):
        match entry if entry["id"] == settings.model else None:
            case (
                {"max_model_len": int(size)}  # vLLM
                | {"context_length": int(size)}  # OpenRouter
                | {"max_input_tokens": int(size)}  # Anthropic
            ) if size > 0:
                return size
    if not settings.base_url:
        return None
    return await _of_llama_cpp(settings) or await _of_ollama(settings)


async def _of_llama_cpp(settings: ModelSettings) -> int | None:
    match await _ask(settings, _root(settings) / "props" % {"model": settings.model}):
        case {"default_generation_settings": {"n_ctx": int(size)}} if size > 0:
            return size
    return None


async def _of_ollama(settings: ModelSettings) -> int | None:
    """`model_info` is no use: it gives the size in training, and not the size as it is run."""
    if size := await _of_loaded_model(settings):
        return size
    named = {"model": settings.model}
    match await _ask(settings, _root(settings) / "api/show", named):
        case {"parameters": str(text)} if found := re.search(r"(?m)^num_ctx\s+(\d+)", text):
            return int(found[1]) or None
        case {"model_info": _}:
            # Ollama tells the size only of a loaded model. A request with no prompt loads it.
            load = _root(settings) / "api/generate"
            await _ask(settings, load, named, patience=settings.timeouts.first_token)
            return await _of_loaded_model(settings)
    return None


async def _of_loaded_model(settings: ModelSettings) -> int | None:
    names = (settings.model.lower(), f"{settings.model}:latest".lower())
    for entry in _entries(await _ask(settings, _root(settings) / "api/ps"), "models"):
        match entry:
            case {"name": str(name), "context_length": int(size)} if name.lower() in names:
                return size if size > 0 else None
    return None


async def _listing(settings: ModelSettings) -> list[dict[str, Any]]:
    if settings.provider not in KEY_VARIABLES:
        return []
    if settings.provider == "anthropic":
        url = _root(settings) / "v1/models" % {"limit": 1000}
    else:
        url = URL(_base(settings)) / "models"
    entries = _entries(await _ask(settings, url), "data")
    return [entry for entry in entries if isinstance(entry.get("id"), str)]


def _entries(answer: object, key: str) -> list[dict[str, Any]]:
    entries = answer.get(key) if isinstance(answer, dict) else None
    return [e for e in entries if isinstance(e, dict)] if isinstance(entries, list) else []


def _base(settings: ModelSettings) -> str:
    home = settings.base_url or import_module(f"kt_engine.models.{settings.provider}").HOME
    return home.rstrip("/")


def _root(settings: ModelSettings) -> URL:
    return URL(_base(settings).removesuffix("/v1"))


async def _ask(
    settings: ModelSettings,
    url: URL,
    body: dict[str, str] | None = None,
    patience: float = _PATIENCE,
) -> object:
    import aiohttp

    headers = {"Anthropic-Version": "2023-06-01"} if settings.provider == "anthropic" else {}
    if key := api_key(settings):
        headers["Authorization"] = f"Bearer {key}"
    headers |= {name.title(): value.get_secret_value() for name, value in settings.headers.items()}
    try:
        async with (
            aiohttp.ClientSession(
                timeout=aiohttp.ClientTimeout(patience), middlewares=[through_proxy]
            ) as http,
            # A redirect could take the headers to another server.
            http.request(
                "POST" if body else "GET", url, json=body, headers=headers, allow_redirects=False
            ) as response,
        ):
            if response.status == 503:
                raise _NotReadyError
            return await response.json(content_type=None) if response.status == 200 else None
    except (aiohttp.ClientConnectionError, TimeoutError):
        raise _NotReadyError from None
    except (aiohttp.ClientError, ValueError):
        return None
