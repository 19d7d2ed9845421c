"""The length and the outline of an Ogg Opus recording, read without decoding it (RFC 7845)."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from statistics import fmean

_PAGE = struct.Struct("<4s2xq12xB")  # the signature, the samples so far, and how many segments
_FULL_SEGMENT = 255
_HEADER_PACKETS = 2
_SAMPLES_PER_SECOND = 48_000
_LEVELS_PER_SECOND, _MOST_LEVELS = 10, 256


@dataclass(frozen=True, slots=True)
class Recording:
    audio: bytes = field(repr=False)
    seconds: float
    waveform: bytes


def read_opus(audio: bytes) -> Recording | None:
    """None if it is in another format, or holds no sound."""
    pages = list(_pages(audio))
    head = _PAGE.size + len(pages[0][1]) if pages else 0
    if not pages or not audio.startswith(b"OpusHead", head):
        return None
    unplayed = int.from_bytes(audio[head + 10 : head + 12], "little")  # This is the "pre-skip".
    samples = max(samples for samples, _ in pages) - unplayed
    sizes = list(_packet_sizes(b"".join(segments for _, segments in pages)))[_HEADER_PACKETS:]
    if samples <= 0 or not sizes:
        return None
    seconds = samples / _SAMPLES_PER_SECOND
    return Recording(audio, seconds, _waveform(sizes, seconds))


def _pages(audio: bytes) -> Iterator[tuple[int, bytes]]:
    """Yields the samples up to each page's end, and the sizes of its segments."""
    at = 0
    while at + _PAGE.size <= len(audio):
        signature, samples, count = _PAGE.unpack_from(audio, at)
        if signature != b"OggS":
            return
        segments = audio[at + _PAGE.size : at + _PAGE.size + count]
        at += _PAGE.size + count + sum(segments)
        yield samples, segments


def _packet_sizes(segments: bytes) -> Iterator[int]:
    size = 0
    for segment in segments:
        size += segment
        if segment < _FULL_SEGMENT:
            yield size
            size = 0


def _waveform(sizes: list[int], seconds: float) -> bytes:
    """Opus spends more bytes on speech than on pauses, so the packets' sizes outline the sound."""
    total = len(sizes)
    count = max(min(int(seconds * _LEVELS_PER_SECOND), _MOST_LEVELS, total), 1)
    levels = [fmean(sizes[n * total // count : (n + 1) * total // count]) for n in range(count)]
    highest = max(*levels, 1)
    return bytes(round(255 * level / highest) for level in levels)
