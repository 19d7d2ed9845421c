"""Text files, as editors really save them."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from kt_engine.errors import ConfigError, ConfigNotFoundError
from kt_engine.util.decoding import UNICODE, decode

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
    """Reads UTF-8, or UTF-16 or UTF-32 with a byte order mark, with any line ends."""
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
    if not (decoded := decode(data, among=UNICODE)):  # A wrong guess would go unnoticed.
        before = re.split("[\0\ufffd]", data.decode(errors="replace"), maxsplit=1)[0]
        line = before.count("\n") + 1
        raise ConfigError(f"{path}:{line}: this is not UTF-8 text. Save the file as UTF-8")
    text = re.sub(r"\r\n?", "\n", decoded.text)
    return text.rstrip("\x1a")  # a DOS end-of-file mark is no content


def relative(text: str) -> Path:
    """A path from a config, which may have been written on Windows."""
    return Path(os.path.expanduser(text.replace("\\", "/")))  # noqa: PTH111 (it never raises)
