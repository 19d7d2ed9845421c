"""The forms in which a model reads tables, forwards and content that has no words of its own."""

import json
from collections.abc import Collection, Sequence
from datetime import UTC, datetime

_LONGEST_NOTE = 8000


def note(kind: str, value: object = None, omit: Collection[str] = ()) -> str:
    """Name a piece of content, and give its data without the keys in `omit`, at any depth."""
    name, data = kind.replace("_", " ").capitalize(), _without(value, omit)
    if data is None or data is True or data == {}:
        return f"[{name}]"
    text = json.dumps(data, ensure_ascii=False)
    if len(text) > _LONGEST_NOTE:
        text = f"{text[:_LONGEST_NOTE]}… ({len(text) - _LONGEST_NOTE} more characters left out)"
    return f"[{name}: {text}]"


def table(rows: Sequence[Sequence[str]]) -> str:
    """Write a line for each row. An empty cell keeps its place."""
    width = max(map(len, rows), default=0)
    padded = ([*row, *[""] * (width - len(row))] for row in rows)
    return "\n".join(f"| {' | '.join(map(_cell, row))} |" for row in padded)


def block_quote(text: str) -> str:
    return "\n".join(f"> {line}" for line in text.splitlines())


def lines(*parts: str) -> str:
    """Join the parts that are not empty."""
    return "\n".join(filter(None, parts))


def utc_time(at: float) -> str:
    return f"{datetime.fromtimestamp(at, UTC):%Y-%m-%d %H:%M} UTC"


def forward_heading(author: str, at: float | None) -> str:
    written = "" if at is None else f", written {utc_time(at)}"
    return f"[Forwarded from {author}{written}]"


def _cell(text: str) -> str:
    return " ".join(text.replace("|", "\\|").splitlines())


def _without(value: object, keys: Collection[str]) -> object:
    if isinstance(value, dict):
        return {key: _without(each, keys) for key, each in value.items() if key not in keys}
    if isinstance(value, list):
        return [_without(each, keys) for each in value]
    return value
