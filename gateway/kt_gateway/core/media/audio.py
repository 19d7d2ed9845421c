"""Speech to text, and text to speech."""

import asyncio

import aiohttp
from pydantic import BaseModel

from kt_engine.models.messages import Usage
from kt_engine.models.tokens import tokens_in
from kt_gateway.config.media import Speech, Transcription
from kt_gateway.core.media.endpoint import EndpointError, ReportedUsage, parsed, post
from kt_gateway.core.media.opus import Recording, read_opus

# These are estimates, for a service that reports no usage.
_TOKENS_PER_SECOND = 20
_BYTES_PER_SECOND = 16_000


class _Transcript(BaseModel):
    text: str
    usage: ReportedUsage | None = None


async def transcribe(settings: Transcription, audio: bytes, name: str, mime: str) -> str:
    form = aiohttp.FormData(settings.model_dump(include={"model", "language"}, exclude_none=True))
    form.add_field("file", audio, filename=name, content_type=mime)
    transcript = parsed(await post(settings, "audio/transcriptions", data=form), _Transcript)
    reported = transcript.usage or ReportedUsage()
    seconds = reported.seconds or await asyncio.to_thread(_seconds_in, audio)
    heard = reported.input_tokens or round(seconds * _TOKENS_PER_SECOND)
    usage = Usage(heard, reported.output_tokens or tokens_in(transcript.text))
    await settings.tariff.charge(
        usage, seconds / 60, audio_seconds=seconds, input_audio_tokens=heard
    )
    return transcript.text.strip()


async def synthesise(settings: Speech, text: str) -> Recording:
    body = settings.model_dump(include={"model", "voice"})
    body |= {"input": text, "response_format": "opus"}
    recording = await asyncio.to_thread(read_opus, await post(settings, "audio/speech", json=body))
    spoken = round(recording.seconds * _TOKENS_PER_SECOND) if recording else 0
    usage = Usage(tokens_in(text), spoken)
    await settings.tariff.charge(usage, len(text) / 1e6, input_characters=len(text))
    if not recording:
        raise EndpointError("its answer is not Ogg Opus, as `response_format: opus` asks")
    return recording


def _seconds_in(audio: bytes) -> float:
    recording = read_opus(audio)
    return recording.seconds if recording else len(audio) / _BYTES_PER_SECOND
