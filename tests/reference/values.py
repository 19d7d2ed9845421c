"""A key's type and default, as they are written in a file."""

import json
from types import NoneType, UnionType
from typing import Annotated, Literal, Union, get_args, get_origin

from pydantic import BaseModel, ByteSize, HttpUrl, SecretStr

from kt_adapters import Rate
from kt_engine.config.fields import Duration, FreeForm, Url
from kt_engine.config.timing import Moment
from kt_engine.config.zones import Zone
from kt_engine.creature.presence import Awareness
from kt_gateway.config.destinations import Destination
from kt_gateway.config.schema import Lifetime
from kt_gateway.config.who import Who

_PLAIN = {
    str: "text",
    int: "integer",
    float: "number",
    bool: "boolean",
    object: "anything",
    SecretStr: "secret",
    HttpUrl: "URL",
    ByteSize: "size",
    Rate: "rate",
    Destination: "chat",
    Awareness: ", ".join(f"`{level.name.lower()}`" for level in Awareness),
}
_VALIDATED = (
    (Duration, "duration"),
    (Lifetime, "duration, or `forever`"),
    (Moment, "time"),
    (Zone, "time zone"),
    (Url, "URL"),
    (Who, "people"),
    (FreeForm, "mapping"),
)
_UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1}


def type_of(hint, link_to):
    """`link_to` gives the words for a model, which has a table of its own."""
    origin, parts = get_origin(hint), get_args(hint)
    if origin is Annotated:
        named = (name for alias, name in _VALIDATED if alias.__metadata__[0] in parts[1:])
        return next(named, None) or type_of(parts[0], link_to)
    if origin in (Union, UnionType):
        return " or ".join(type_of(part, link_to) for part in parts if part is not NoneType)
    if origin is Literal:
        return ", ".join(f"`{choice}`" for choice in parts)
    if origin in (tuple, list):
        return "list" if parts[0] is object else f"list of {type_of(parts[0], link_to)}"
    if origin is dict:
        return "mapping" if parts[1] is object else f"names, each with {type_of(parts[1], link_to)}"
    return link_to(hint) if issubclass(hint, BaseModel) else _PLAIN[hint]


def default_of(field, kind):
    if field.is_required():
        return "required"
    match value := field.get_default(call_default_factory=True):
        case None if "`forever`" in kind:
            return "`forever`"
        case BaseModel():
            return ""
        case bool():
            return f"`{json.dumps(value)}`"
        case ByteSize():
            return f"`{value.human_readable().replace('.0', '')}`"
        case int() | float() if kind.startswith("duration"):
            unit = next(unit for unit, seconds in _UNITS.items() if value % seconds == 0)
            return f"`{value // _UNITS[unit]}{unit}`"
        case int() | float():
            return str(value)
        case tuple() if value:
            return f"`{json.dumps(value)}`"
    return f"`{str(value).removesuffix('/') if kind == 'URL' else value}`" if value else "none"
