"""Text files, as editors really save them."""

import codecs
from pathlib import Path

from kt_engine.errors import ConfigError, ConfigNotFoundError

_LARGEST = 2**20


def read_text(path: Path) -> str:
    """UTF-8, or UTF-16 with its mark, and with any line ends."""
    try:
        with path.open("rb") as file:
            data = file.read(_LARGEST + 1)
    except FileNotFoundError:
        raise ConfigNotFoundError(f"{path}: there is no such file") from None
    except OSError as error:
        raise ConfigError(f"{path}: cannot be read: {error.strerror}") from None
    if len(data) > _LARGEST:
        raise ConfigError(f"{path}: is larger than 1 MB, the limit for a config or a prompt")
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"{path}:{line}: this is not UTF-8. Save the file as UTF-8") from None
    if "\0" in text:
        raise ConfigError(f"{path}: this is not UTF-8 text. Save the file as UTF-8")
    # A DOS end-of-file mark is no content.
    return text.replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")
