"""The building blocks of config schemas.

YAML values arrive as text and the schema decides their type, so `off`, `0123` and `4.10` mean
the same with quotes or without.
"""

import json
import re
from typing import Annotated, ClassVar, TypeVar
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    JsonValue,
    SecretStr,
    model_validator,
)
from pydantic_core import PydanticCustomError

from kt_engine.config.hints import nearest_key
from kt_engine.config.pasted import trimmed
from kt_engine.util.text import keep_secret

T = TypeVar("T")

_PIECE = r"(\d++(?:\.\d++)?+)\s*+([a-z]*+)\s*+"
_LONGEST = 36525 * 86400
_UNITS = {"": 1} | {
    name: seconds
    for seconds, names in {
        1: "s sec secs second seconds",
        60: "m min mins minute minutes",
        3600: "h hr hrs hour hours",
        86400: "d day days",
        604800: "w week weeks",
    }.items()
    for name in names.split()
}


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        coerce_numbers_to_str=True,
        hide_input_in_errors=True,
        defer_build=True,
    )
    never_blank: ClassVar[tuple[str, ...]] = ()
    """Lists that narrow something, and must not widen it when their last item is commented out."""

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: object) -> object:
        if not isinstance(data, dict):
            return data
        valid = {field.alias or name for name, field in cls.model_fields.items()}
        for key in data:
            if key not in valid:
                hint = nearest_key(str(key), valid)
                details = {"key": key, "hint": hint}
                raise PydanticCustomError("unknown_key", "unknown key. {hint}", details)
            if key in cls.never_blank and _is_blank(data[key]):
                problem = "it is blank. List at least one, or remove the key to mean all"
                raise PydanticCustomError("blank_key", problem, {"key": key})
        return {key: value for key, value in data.items() if value is not None}  # blank: not given


def _is_blank(value: object) -> bool:
    """A list is blank if all that is left of it is dashes."""
    items = value if isinstance(value, list) and value else [value]
    return all(item is None for item in items)


class Unquoted(str):
    """A YAML value that had no quotes. Where no schema applies, it may be a number or a flag."""


def _listed(value: object) -> object:
    if isinstance(value, Unquoted) and "," in value:
        raise ValueError("write several as [a, b], or put one that has a comma in quotes")
    items = value if isinstance(value, list | tuple) else [] if value == {} else [value]
    return [item for item in items if item is not None]  # a dash with nothing after it


def typed(value: object) -> object:
    match value:
        case dict():
            return {key: typed(item) for key, item in value.items()}
        case list():
            return [typed(item) for item in value]
        case Unquoted():
            try:
                return json.loads(value.lower() if value.lower() in ("true", "false") else value)
            except ValueError:
                return str(value)
    return value


def _kept(secret: SecretStr) -> SecretStr:
    value = trimmed(secret.get_secret_value()).strip()
    if re.fullmatch(r"\$[A-Z_][A-Z0-9_]*|\$[({][\w .{-]+[)} ]*", value):
        raise ValueError("to use a variable, write it with braces: ${NAME}")
    keep_secret(value)
    return SecretStr(value)


def _credentials_kept(headers: dict[str, SecretStr]) -> dict[str, SecretStr]:
    """Not every header: hiding `application/json` would garble what tools return."""
    for name, value in headers.items():
        if re.search("auth|key|token|secret|cookie|pass", name, re.IGNORECASE):
            _kept(value)
            keep_secret(value.get_secret_value().split(" ")[-1])  # what follows "Bearer"
    return headers


def _url(value: str) -> str:
    parts = urlsplit(value.strip())
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("write a full address that starts with http:// or https://")
    keep_secret(parts.password or "")
    return value.strip()


def seconds_in(value: object) -> float:
    text = str(value).strip().lower()
    pieces = re.findall(_PIECE, text)
    if not re.fullmatch(rf"(?:{_PIECE})+", text) or any(unit not in _UNITS for _, unit in pieces):
        raise ValueError("write a length of time such as 90s, 20m, 1h30m or 7d")
    if re.search(r"\d ?M\b", str(value)) or (pieces[1:] and not all(unit for _, unit in pieces)):
        raise ValueError(
            "that length of time is unclear. Give each unit, in lower case: 1h30m, 30d"
        )
    if not 0 < (seconds := sum(float(n) * _UNITS[unit] for n, unit in pieces)) <= _LONGEST:
        raise ValueError("a length of time must be more than nothing, and at most 100 years")
    return seconds


Duration = Annotated[float, BeforeValidator(seconds_in)]
"""In seconds, which is also what a bare number means."""
Many = Annotated[tuple[T, ...], BeforeValidator(_listed)]
"""A list, for which one item alone will do."""
FreeForm = Annotated[dict[str, JsonValue], BeforeValidator(typed)]
Secret = Annotated[SecretStr, AfterValidator(_kept)]
Headers = Annotated[dict[str, SecretStr], AfterValidator(_credentials_kept)]
Url = Annotated[str, AfterValidator(_url)]
