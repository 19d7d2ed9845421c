"""Checks the services that listen, speak and draw. No picture is made, since that costs most."""

import wave
from collections.abc import AsyncIterator, Iterator
from functools import partial
from io import BytesIO

from kt_adapters import Finding
from kt_gateway.cli.doctor.checks import Check, Installation
from kt_gateway.config.media import Images, Speech, Transcription
from kt_gateway.core.media import images
from kt_gateway.core.media.audio import synthesise, transcribe
from kt_gateway.core.media.endpoint import EndpointError, post

_RATE = 16_000
_INVALID_REQUEST = (400, 422)


def media_checks(installation: Installation) -> Iterator[Check]:
    settings = installation.config.settings
    if settings.transcription:
        yield Check("transcription", partial(_transcription, settings.transcription))
    if settings.speech:
        yield Check("speech", partial(_speech, settings.speech, bool(settings.transcription)))
    if settings.images:
        is_used = any("generate_image" in kin.tools for kin in installation.family())
        yield Check("images", partial(_images, settings.images, is_used))


async def _transcription(settings: Transcription) -> AsyncIterator[Finding]:
    try:
        await transcribe(settings, _second_of_silence(), "silence.wav", "audio/wav")
    except EndpointError as error:
        yield _fault(error, "`base_url` and `model`")
    else:
        yield Finding("ok", f"{settings.model} takes audio")


async def _speech(settings: Speech, listens: bool) -> AsyncIterator[Finding]:
    try:
        recording = await synthesise(settings, "This is a test.")
    except EndpointError as error:
        yield _fault(error, "`base_url`, `model` and `voice`")
    else:
        yield Finding("ok", f"{settings.model} spoke for {recording.seconds:.1f} s")
    if not listens:
        cause = "only voice notes are answered aloud, and none can be understood"
        yield Finding("warning", cause, "Set `transcription` too")


async def _images(settings: Images, is_used: bool) -> AsyncIterator[Finding]:
    """A request with no prompt is refused as invalid only if the address and the key are right."""
    finding = Finding("ok", "it answers. No picture was made, so the model is untried")
    try:
        await post(settings, images.PATH, json={"model": settings.model})
    except EndpointError as error:
        if error.status not in _INVALID_REQUEST:
            finding = _fault(error, "`base_url` and `model`")
    yield finding
    if not is_used:
        yield Finding("warning", "no creature can draw", "Add `generate_image` to one's `tools`")


def _fault(error: EndpointError, keys: str) -> Finding:
    return Finding("fault", str(error), f"Check its {'`api_key`' if error.status == 401 else keys}")


def _second_of_silence() -> bytes:
    with wave.open(file := BytesIO(), "wb") as sound:
        sound.setparams((1, 2, _RATE, _RATE, "NONE", ""))
        sound.writeframes(bytes(2 * _RATE))
    return file.getvalue()
