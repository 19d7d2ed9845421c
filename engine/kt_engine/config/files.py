"""Text files, as editors really save them."""

import io
import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import BinaryIO

from kt_engine.errors import ConfigError, ConfigNotFoundError

_LARGEST = 2**20
_noted: ContextVar[dict[Path, "Stamp"] | None] = ContextVar("files", default=None)
_texts: ContextVar[dict[Path, str] | None] = ContextVar("texts", default=None)
_overlay: ContextVar[Mapping[Path, str] | None] = ContextVar("overlay", default=None)

Stamp = tuple[int, int, int] | None
"""Changes whenever a file does. None if it is not there."""


def stamp_of(path: Path) -> Stamp:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size, status.st_ino


@contextmanager
def noting_files() -> Iterator[dict[Path, Stamp]]:
    """Yields each file that loading depends on, as it was just before it was read."""
    files: dict[Path, Stamp] = {}
    token = _noted.set(files)
    try:
        yield files
    finally:
        _noted.reset(token)
        if (outer := _noted.get()) is not None:
            outer |= files


@contextmanager
def noting_texts() -> Iterator[dict[Path, str]]:
    """Yields the text of each file that is read, in the order of reading."""
    texts: dict[Path, str] = {}
    token = _texts.set(texts)
    try:
        yield texts
    finally:
        _texts.reset(token)


@contextmanager
def overlaid(texts: Mapping[Path, str]) -> Iterator[None]:
    """Within the block these files are read as having these texts, even if they do not exist."""
    token = _overlay.set({real(path): text for path, text in texts.items()})
    try:
        yield
    finally:
        _overlay.reset(token)


def real(path: Path) -> Path:
    """Resolves a path. `Path.resolve` raises for a loop of links on some versions of Python."""
    return Path(os.path.realpath(path))


def is_file(path: Path) -> bool:
    if overlay := _overlay.get():
        return real(path) in overlay or real(path).is_file()
    return path.is_file()


def depend_on(path: Path) -> None:
    if (files := _noted.get()) is not None:
        files.setdefault(path.absolute(), stamp_of(path))


def read_text(path: Path) -> str:
    """Reads a file in any Unicode encoding, with any line ends. No other encoding is guessed."""
    depend_on(path)
    try:
        with _open(path) as file:
            data = file.read(_LARGEST + 1)
    except FileNotFoundError:
        raise ConfigNotFoundError(f"{path}: there is no such file") from None
    except OSError as error:
        raise ConfigError(f"{path}: cannot be read: {error.strerror}") from None
    if len(data) > _LARGEST:
        raise ConfigError(f"{path}: is larger than 1 MB, the limit for a config or a prompt")
    try:
        text = io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data)).read()
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"{path}:{line}: this is not UTF-8. Save the file as UTF-8") from None
    if "\0" in text:
        raise ConfigError(f"{path}: this is not UTF-8 text. Save the file as UTF-8")
    text = text.rstrip("\x1a")  # a DOS end-of-file mark is no content
    if (texts := _texts.get()) is not None:
        texts[real(path)] = text
    return text


def encoded_like(text: str, old: bytes) -> bytes:
    """Encodes a file's new text with the encoding, byte order mark and line ends that it had."""
    encoding: str = json.detect_encoding(old)
    mark = b""
    if encoding in ("utf-16", "utf-32"):  # Python would write these in the machine's byte order.
        encoding += "-le" if old.startswith(b"\xff\xfe") else "-be"
        mark = "\ufeff".encode(encoding)
    line_end = re.search(r"\r\n?|\n", old.decode(encoding, "replace"))
    return mark + text.replace("\n", line_end[0] if line_end else "\n").encode(encoding)


def _open(path: Path) -> BinaryIO:
    if overlay := _overlay.get():
        path = real(path)  # It may lead up from a folder that is only in the overlay.
        if path in overlay:
            return io.BytesIO(overlay[path].encode())
    return path.open("rb")


def relative(text: str) -> Path:
    """A path from a config, which may have been written on Windows."""
    return Path(os.path.expanduser(text.replace("\\", "/")))  # noqa: PTH111 (it never raises)
