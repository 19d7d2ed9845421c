"""Text files, as editors really save them."""

import io
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from kt_engine.errors import ConfigError, ConfigNotFoundError

_LARGEST = 2**20
_noted: ContextVar[dict[Path, "Stamp"] | None] = ContextVar("files", default=None)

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


def depend_on(path: Path) -> None:
    if (files := _noted.get()) is not None:
        files.setdefault(path.absolute(), stamp_of(path))


def read_text(path: Path) -> str:
    """Reads a file in any Unicode encoding, with any line ends. No other encoding is guessed."""
    depend_on(path)
    try:
        with path.open("rb") as file:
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
    return text.rstrip("\x1a")  # a DOS end-of-file mark is no content


def relative(text: str) -> Path:
    """A path from a config, which may have been written on Windows."""
    return Path(os.path.expanduser(text.replace("\\", "/")))  # noqa: PTH111 (it never raises)
