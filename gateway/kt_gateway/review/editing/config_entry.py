"""Sets one entry of `creatures` in gateway.yaml, and leaves all else as it is written."""

import json
import os
from contextlib import suppress
from pathlib import Path

import yaml

from kt_engine.config.document import Document
from kt_engine.config.files import read_text
from kt_engine.config.yaml_text import nodes_of, parse_yaml
from kt_engine.errors import ConfigError, ConflictError
from kt_gateway.config.load import DEFAULT_CREATURES
from kt_gateway.config.schema import Settings


def with_creature(file: Path, name: str, old: str | None, new: str) -> str:
    """Returns the file's text, with the creature's reference changed from `old` to `new`."""
    text, listed = read_text(file), Document.load(file, os.environ).read(Settings).creatures
    if (now := (listed or DEFAULT_CREATURES).get(name)) not in (old, new):
        raise ConflictError(
            f"the entry for `{name}` in {file.name} has changed since the draft was begun."
            " Copy what you need, discard the draft, and begin again"
        )
    if now == new:
        return text
    entries = ({} if listed else DEFAULT_CREATURES) | {name: new}
    with suppress(ConfigError, yaml.YAMLError):
        edited, before = _edited(text, entries), parse_yaml(text, file)[0] or {}
        # An anchor or an odd layout could make the edit change more than was meant.
        if isinstance(before, dict):
            wanted = before | {"creatures": (before.get("creatures") or {}) | entries}
            if parse_yaml(edited, file)[0] == wanted:
                return edited
    raise ConfigError(
        f"{file}: Studio cannot edit `creatures` as it is written here."
        " Write it as YAML, with a plain `name: folder` on each line"
    )


def _edited(text: str, entries: dict[str, str]) -> str:
    root = nodes_of(text)
    pairs = [f"{_quoted(name)}: {_quoted(reference)}" for name, reference in entries.items()]
    if not (section := _entry(root, "creatures")):
        if isinstance(root, yaml.MappingNode) and root.flow_style:
            added = f'"creatures": {{{", ".join(pairs)}}}' + ", " * bool(root.value)
            return _spliced(text, root.start_mark.index + 1, added)
        ending = "\n" * (not text.endswith("\n"))
        return text + ending + "\ncreatures:" + "".join(f"\n  {pair}" for pair in pairs) + "\n"
    key, listed = section
    if not isinstance(listed, yaml.MappingNode) or not listed.value:
        added = f": {{{', '.join(pairs)}}}"
        return _spliced(text, key.end_mark.index, added, listed.end_mark.index)
    [(name, reference)] = entries.items()
    if entry := _entry(listed, name):
        _, old = entry
        return _spliced(text, old.start_mark.index, _quoted(reference), old.end_mark.index)
    last_key, last = listed.value[-1]  # It goes last, since the first creature is the default.
    if listed.flow_style:
        return _spliced(text, last.end_mark.index, f", {pairs[0]}")
    line_end = (text + "\n").index("\n", last.end_mark.index)
    return _spliced(text, line_end, f"\n{' ' * last_key.start_mark.column}{pairs[0]}")


def _entry(node: yaml.Node | None, name: str) -> tuple[yaml.Node, yaml.Node] | None:
    pairs = node.value if isinstance(node, yaml.MappingNode) else []
    return next(((key, value) for key, value in pairs if key.value == name), None)


def _spliced(text: str, start: int, new: str, end: int = 0) -> str:
    return text[:start] + new + text[max(start, end) :]


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
