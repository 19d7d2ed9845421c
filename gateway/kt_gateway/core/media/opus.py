"""The length of an Ogg Opus recording, read without decoding it (RFC 7845)."""

import struct
from dataclasses import dataclass, field

_PAGE = struct.Struct("<4s2xq12xB")  # the signature, the samples so far, and how many segments
_HEAD = struct.Struct("<8s2xH")  # the signature, and how many samples at the start are not played
_FIRST_PACKET = _PAGE.size + 1
_SAMPLES_PER_SECOND = 48_000


@dataclass(frozen=True, slots=True)
class Recording:
    audio: bytes = field(repr=False)
    seconds: float


def read_opus(audio: bytes) -> Recording | None:
    """None if it is in another format, or holds no sound."""
    if len(audio) < _FIRST_PACKET + _HEAD.size:
        return None
    codec, unplayed = _HEAD.unpack_from(audio, _FIRST_PACKET)
    if codec != b"OpusHead" or (samples := _samples_in(audio) - unplayed) <= 0:
        return None
    return Recording(audio, samples / _SAMPLES_PER_SECOND)


def _samples_in(audio: bytes) -> int:
    at = most = 0
    while at + _PAGE.size <= len(audio):
        signature, samples, segments = _PAGE.unpack_from(audio, at)
        if signature != b"OggS":
            break
        at += _PAGE.size
        at += segments + sum(audio[at : at + segments])
        most = max(most, samples)
    return most
