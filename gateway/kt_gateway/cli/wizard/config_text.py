"""The `gateway.yaml` that the wizard writes."""

import json
import re
from collections.abc import Iterator, Mapping

Keys = Mapping[str, object]

_HEADER = """\
# The config of kt-gateway. Each ${NAME} comes from the environment, or from .env beside this file.
# After a change, `kt-gateway check` validates it and `kt-gateway doctor` tries it.
# `kt-gateway check --schema` prints a JSON Schema for your editor.
"""
_MORE = """\
# data_dir: data  # the database and files. Default: KT_HOME, or your user's data folder

# budgets:  # set these before you let many people in
#   per_user: {tokens_per_day: 200000}
#   total: {tokens_per_month: 20000000}
"""
_NOTES = {
    "context_window": "in tokens, as its server reported",
    "owners": "user ids. Owners are let in, approve tools and hear of trouble",
    "allow": 'who else may talk: user ids, "chat:ID", "server:ID" or "role:ID"',
}


def config_text(
    model: Keys, creature: tuple[str, str], accounts: Mapping[str, Keys], port: int | None
) -> str:
    parts = [
        _HEADER,
        _section("models", "a creature that names no model uses `default`", {"default": model}),
        _section("creatures", "name: a folder, or @package/path", dict([creature])),
        _section("platforms", "a stranger's DM gets a pairing code", accounts) if accounts else "",
        f"{'# ' if port is None else ''}http: {{port: {8750 if port is None else port}}}"
        "  # the browser chat and the API, on this machine only\n",
        _MORE,
    ]
    return "\n".join(filter(None, parts))


def _section(name: str, note: str, keys: Keys) -> str:
    return "\n".join([f"{name}:  # {note}", *_lines(keys, "  "), ""])


def _lines(keys: Keys, indent: str) -> Iterator[str]:
    for key, value in keys.items():
        if isinstance(value, Mapping):
            yield f"{indent}{key}:"
            yield from _lines(value, indent + "  ")
        else:
            note = f"  # {_NOTES[key]}" if key in _NOTES else ""
            yield f"{indent}{_value(key)}: {_value(value)}{note}"


def _value(value: object) -> str:
    """JSON is YAML too, and safe for any text."""
    is_plain = re.fullmatch(r"[a-z][\w./-]*(://[\w.:/-]*\w)?", str(value), re.ASCII)
    return str(value) if is_plain and value != "null" else json.dumps(value, ensure_ascii=False)
