"""What a model's server says of itself. Each kind has its own way, and any may say nothing."""

import re
from contextlib import suppress
from importlib import import_module
from typing import Any

import aiohttp
from yarl import URL

from kt_engine.models.keys import KEY_VARIABLES, api_key
from kt_engine.models.settings import ModelSettings

_PATIENCE = aiohttp.ClientTimeout(total=8)


async def listed_models(settings: ModelSettings) -> list[str]:
    return [entry["id"] for entry in await _listing(settings)]


async def served_window(settings: ModelSettings) -> int | None:
    """In tokens. Call the model first, since Ollama tells only of those that are loaded."""
    if size := await _as_listed(settings):
        return size
    return (
        await _of_llama_cpp(settings) or await _of_ollama(settings) if settings.base_url else None
    )


async def _as_listed(settings: ModelSettings) -> int | None:
    for entry in await _listing(settings):
        match entry if entry["id"] == settings.model else None:
            case (
                {"max_model_len": int(size)}  # vLLM
                | {"context_length": int(size)}  # OpenRouter
                | {"max_input_tokens": int(size)}  # Anthropic
            ):
                return size
    return None


async def _of_llama_cpp(settings: ModelSettings) -> int | None:
    match await _ask(settings, _root(settings) / "props" % {"model": settings.model}):
        case {"default_generation_settings": {"n_ctx": int(size)}}:
            return size
    return None


async def _of_ollama(settings: ModelSettings) -> int | None:
    """Not `model_info`, which gives what the model was trained for, and not what it is run with."""
    names = (settings.model.lower(), f"{settings.model}:latest".lower())
    for entry in _entries(await _ask(settings, _root(settings) / "api/ps"), "models"):
        match entry:
            case {"name": str(name), "context_length": int(size)} if name.lower() in names:
                return size
    match await _ask(settings, _root(settings) / "api/show", {"model": settings.model}):
        case {"parameters": str(text)} if found := re.search(r"(?m)^num_ctx\s+(\d+)", text):
            return int(found[1])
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


async def _ask(settings: ModelSettings, url: URL, body: dict[str, str] | None = None) -> object:
    headers = {"Anthropic-Version": "2023-06-01"} if settings.provider == "anthropic" else {}
    if key := api_key(settings):
        headers["Authorization"] = f"Bearer {key}"
    headers |= {name.title(): value.get_secret_value() for name, value in settings.headers.items()}
    with suppress(aiohttp.ClientError, TimeoutError, ValueError):
        async with (
            aiohttp.ClientSession(timeout=_PATIENCE, trust_env=True) as http,
            # A redirect could take the headers to another server.
            http.request(
                "POST" if body else "GET", url, json=body, headers=headers, allow_redirects=False
            ) as response,
        ):
            return await response.json(content_type=None) if response.status == 200 else None
    return None
