"""The Bot API's spec has a format of its own, which is turned into JSON Schema here."""

import json
import re
from contextlib import suppress

from tests.specs.schema import Strict, problems
from tests.specs.service import Allowed, Problem, Service

SCALARS = {"Integer": "integer", "Float": "number", "String": "string", "Boolean": "boolean"}
_METHOD = re.compile(r"/bot[^/]+/(\w+)")
_CONSTANT = re.compile(r'always "(\w+)"')
_ERROR = [
    {"name": "error_code", "types": ["Integer"], "required": True},
    {"name": "description", "types": ["String"], "required": True},
    {"name": "parameters", "types": ["ResponseParameters"], "required": False},
]
_OK = {"name": "ok", "types": ["Boolean"], "required": True}


def constant(field):
    """The value by which a field tells its type from the others of a union, if it does."""
    found = _CONSTANT.search(field.get("description", ""))
    return found and found[1]


def check(spec, exchanges):
    types = {name: _definition(each) for name, each in spec["types"].items()}
    types["InputFile"] = {"type": "object", "required": ["filename"]}

    def mismatches(fields, value, where, test):
        return problems(Strict(_object(fields) | {"$defs": types}), value, where, test)

    for exchange in exchanges:
        name, test = _METHOD.fullmatch(exchange.path)[1], exchange.test
        if not (method := spec["methods"].get(name)):
            yield Problem(name, "no such method", test)
            continue
        fields, form = method.get("fields", []), exchange.query | (exchange.request or {})
        yield from mismatches(fields, _decoded(form, fields), f"{name} request", test)
        if exchange.status and not exchange.malformed:
            result = {"name": "result", "types": method["returns"], "required": True}
            fields = [_OK, result] if exchange.status == 200 else [_OK, *_ERROR]
            yield from mismatches(fields, json.loads(exchange.answer), f"{name} answer", test)


def _decoded(form, fields):
    """In a form, each argument that is not a string is written as JSON."""
    decoded = dict(form)
    for field in fields:
        if "String" not in field["types"] and isinstance(form.get(field["name"]), str):
            with suppress(ValueError):
                decoded[field["name"]] = json.loads(form[field["name"]])
    return decoded


def _definition(type_):
    return _any_of(type_["subtypes"]) if "subtypes" in type_ else _object(type_.get("fields", []))


def _object(fields):
    return {
        "type": "object",
        "properties": {
            each["name"]: {"const": constant(each)} if constant(each) else _any_of(each["types"])
            for each in fields
        },
        "required": [each["name"] for each in fields if each["required"]],
        "additionalProperties": False,
    }


def _any_of(names):
    return _schema(names[0]) if len(names) == 1 else {"anyOf": list(map(_schema, names))}


def _schema(name):
    if name.startswith("Array of "):
        return {"type": "array", "items": _schema(name.removeprefix("Array of "))}
    return {"type": SCALARS[name]} if name in SCALARS else {"$ref": f"#/$defs/{name}"}


SERVICE = Service(
    file="telegram.json",
    published="https://github.com/PaulSonOfLars/telegram-bot-api-spec (api.json)",
    check=check,
    suites=("tests/adapters/telegram",),
    selects=lambda each: "BotApi" in each.emulators and bool(_METHOD.fullmatch(each.path)),
    exceptions=(
        Allowed(
            r"^getUpdates answer",
            "These tests send updates that are broken, or newer than the spec, on purpose.",
            test="updates_that_cannot_be_read|does_not_exist_yet|a_long_note",
        ),
    ),
)
