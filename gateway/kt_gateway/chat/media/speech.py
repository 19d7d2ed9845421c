"""Speech to text, through an OpenAI-compatible endpoint."""

import logging
from pathlib import Path

import aiohttp

from kt_engine.tools.files.media import UnusableError
from kt_gateway.config.schema import Transcription

log = logging.getLogger(__name__)

_TIMEOUT = aiohttp.ClientTimeout(total=180)


async def transcribe(path: Path, mime: str, settings: Transcription) -> str:
    url, key = f"{settings.base_url.rstrip('/')}/audio/transcriptions", settings.api_key
    headers = {"Authorization": f"Bearer {key.get_secret_value()}"} if key else {}
    form = aiohttp.FormData({"model": settings.model})
    if settings.language:
        form.add_field("language", settings.language)
    try:
        with path.open("rb") as audio:
            form.add_field("file", audio, filename=path.name, content_type=mime)
            async with (
                aiohttp.ClientSession(timeout=_TIMEOUT, trust_env=True) as http,
                http.post(url, data=form, headers=headers, raise_for_status=True) as response,
            ):
                words = str((await response.json(content_type=None))["text"]).strip()
    except (aiohttp.ClientError, TimeoutError, ValueError, LookupError, TypeError) as error:
        log.warning("Transcription failed: %s: %s", type(error).__name__, error)
        raise UnusableError("the transcription failed. Please write instead") from error
    if not words:
        raise UnusableError("I heard no words in it")
    return words
