"""Writing `.env`, so that `load_dotenv` reads back exactly what was written."""

import io
import re
from collections.abc import Mapping

from dotenv.parser import parse_stream

HEADER = "# The secrets that the gateway's config refers to. Keep this out of version control.\n"


def with_values(text: str, values: Mapping[str, str]) -> str:
    """Every other line stays as it is."""
    left, pieces = dict(values), []
    for binding in parse_stream(io.StringIO(text)):
        piece = binding.original.string
        if binding.key is not None and binding.key in values:
            blank_lines = piece[: len(piece) - len(piece.lstrip())]
            piece = blank_lines + _line(binding.key, values[binding.key])
            left.pop(binding.key, None)
        pieces.append(piece)
    kept = "".join(pieces)
    ending = "\n" if kept and not kept.endswith("\n") else ""
    return kept + ending + "".join(_line(name, value) for name, value in left.items())


def _line(name: str, value: str) -> str:
    if re.fullmatch(r"[\w.,:/+=@%-]*", value, re.ASCII):
        return f"{name}={value}\n"
    # `${` is expanded even in quotes, and has no escape. A nameless variable's default is one.
    value = value.replace("\\", "\\\\").replace("${", "${:-$}{")
    if re.search("['\r\n]", value):
        escaped = value.replace('"', '\\"').replace("\r", "\\r").replace("\n", "\\n")
        return f'{name}="{escaped}"\n'
    return f"{name}='{value}'\n"
