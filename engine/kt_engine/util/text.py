"""Text that is safe to store, send and log."""

import json
import re
import unicodedata
from pathlib import PurePath
from typing import Annotated
from urllib.parse import quote

from pydantic import BeforeValidator

_SHORTEST_SECRET = 8  # anything shorter is a placeholder, and would blank out ordinary words
_PILE = re.compile(r"([^\w\s]{64})")
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
LINK_PREFIX = "one-time-"
"""Begins the code in a link that is for one person, so that `redact` knows it in any process."""
_LINK_CODE = re.compile(LINK_PREFIX + "[0-9a-f]{32}")
_secrets: list[str] = []
_LONGEST_TITLE = 60


def well_formed(text: str) -> str:
    """Join split surrogate pairs and replace lone halves, which no encoder accepts."""
    if text.isascii():
        return text
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def header_text(value: str) -> str:
    """aiohttp reads a header as UTF-8, but many clients write it in Latin-1.

    To replace the bytes that are not UTF-8 would make Möller and Müller one user.
    """
    if value == well_formed(value):
        return value
    return value.encode("utf-8", "surrogateescape").decode("latin-1")


def scrubbed(text: str, stand_in: str = " ", *, keep: str = "") -> str:
    """Replaces what a terminal would obey: control characters, and those that reorder text."""
    return _CONTROLS.sub(
        lambda found: found[0] if found[0] in keep else stand_in, well_formed(text)
    )


def escaped(text: str, *, keep: str = "") -> str:
    """Spells out every invisible character, for a person who must see exactly what is there."""
    return "".join(c if c.isprintable() or c in keep else ascii(c)[1:-1] for c in text)


def composed(text: str) -> str:
    """Unicode's NFC, but a pile of accents is taken in parts: sorting it takes quadratic time."""
    if text.isascii():
        return text
    return "".join(unicodedata.normalize("NFC", part) for part in _PILE.split(text))


Text = Annotated[str, BeforeValidator(lambda v: well_formed(v) if isinstance(v, str) else v)]
"""A record's field for text from outside: it is made well formed on entry."""

PathText = Annotated[str, BeforeValidator(lambda v: str(v) if isinstance(v, PurePath) else v)]
"""A record's field for a file's path, which may be given as a `Path`."""


def _without_links(text: str) -> str:
    """The length stays, since a record may hold positions in the text."""
    return _LINK_CODE.sub(LINK_PREFIX + "x" * 32, text)


ChatText = Annotated[
    str, BeforeValidator(lambda v: _without_links(well_formed(v)) if isinstance(v, str) else v)
]
"""The same for text from a chat, which may quote a one-time link that no log may hold."""


def keep_secret(value: str) -> None:
    """Have `redact` hide this value from now on, anywhere in the process."""
    if len(value) >= _SHORTEST_SECRET and value not in _secrets:
        # A tool's result is often JSON, and an error often quotes the address that was asked for.
        in_json = (json.dumps(value, ensure_ascii=plain)[1:-1] for plain in (True, False))
        _secrets.extend({value, *in_json, quote(value, safe="", errors="replace")})
        _secrets.sort(key=len, reverse=True)  # one secret may contain another


def redact(text: str) -> str:
    for secret in _secrets:
        text = text.replace(secret, "[redacted]")
    return _without_links(text)


def printable(text: str, *, keep: str = "") -> str:
    """Makes text safe to print: it has no secrets, and nothing that a terminal would obey."""
    return scrubbed(redact(text), keep=keep)


def one_line(text: str, longest: int) -> str:
    """Joins the text's lines, and cuts it short with an ellipsis if it is too long."""
    line = " ".join(text.split())
    return line if len(line) <= longest else line[: longest - 1] + "…"


def title_of(text: str) -> str:
    return one_line(well_formed(text), _LONGEST_TITLE)
