"""Checks a caller's JSON Schema, and JSON against it.

A schema can ask for endless work, by a pattern or by references, so this runs in a child process.
"""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any, NoReturn

from kt_engine.models import json_output
from kt_engine.tools.documents.records import UnreadableError
from kt_engine.tools.documents.workers import in_child

Schema = Mapping[str, Any]

_SECONDS = 10
_LONGEST_FAULT = 300
_LONGEST_REQUEST = 200_000


@dataclass(frozen=True, slots=True)
class _Checked:
    text: str = ""
    fault: str = ""


async def request_for(schema: Schema) -> str:
    """Returns the words that ask a model for such JSON. Raises `ValueError` for a bad schema."""
    return await _in_child(partial(_request_for, schema))


async def json_in(answer: str, schema: Schema) -> str:
    """Returns the JSON in an answer, as it was written. Raises `ValueError` unless it fits."""
    return await _in_child(partial(json_output.parse, answer, schema, partial(_valid, schema)))


async def _in_child(work: Callable[[], str]) -> str:
    try:
        checked = await in_child(partial(_checked, work), _Checked, _SECONDS)
    except UnreadableError as error:
        raise ValueError(f"it could not be checked, since {error}") from None
    if checked.fault:
        raise ValueError(checked.fault)
    return checked.text


def _checked(work: Callable[[], str]) -> _Checked:
    try:
        return _Checked(work())
    except ValueError as error:
        return _Checked(fault=str(error))
    except RecursionError:
        return _Checked(fault="it is nested too deeply, or the schema's `$ref`s form a loop")


def _request_for(schema: Schema) -> str:
    from jsonschema import SchemaError  # type: ignore[import-untyped]
    from referencing import Registry, Resource
    from referencing.jsonschema import DRAFT202012

    try:
        _validator(schema).check_schema(schema)
    except SchemaError as error:
        raise ValueError(f"it is no valid JSON Schema. {_fault(error)}") from None
    root = Resource.from_contents(schema, DRAFT202012)
    _require_local(root, Registry().resolver_with_root(root))
    if len(request := json_output.request_for(schema)) > _LONGEST_REQUEST:
        raise ValueError(f"written out, it has over {_LONGEST_REQUEST:,} characters. Simplify it")
    return request


def _require_local(resource: Any, resolver: Any) -> None:
    from referencing.exceptions import Unresolvable

    for key in ("$ref", "$dynamicRef") if isinstance(resource.contents, dict) else ():
        try:
            resolver.lookup(reference := resource.contents.get(key, "#"))
        except Unresolvable:
            problem = f"it refers to {reference[:100]!r}, which is not in it"
            raise ValueError(f"{problem}. Nothing is fetched, so put that under `$defs`") from None
    for part in resource.subresources():
        _require_local(part, resolver.in_subresource(part))


def _valid(schema: Schema, text: str) -> str:
    try:
        value = json.loads(text, parse_constant=_refuse_constant)
    except ValueError as error:
        raise ValueError(f"it is not JSON ({error})") from None
    if errors := list(islice(_validator(schema).iter_errors(value), json_output.MOST_FAULTS)):
        raise ValueError("; ".join(map(_fault, errors)))
    return text.strip()


def _validator(schema: Schema) -> Any:
    from jsonschema import Draft202012Validator, validators
    from referencing import Registry

    known = isinstance(schema.get("$schema"), str) and validators.validator_for(schema, None)
    kind = known or Draft202012Validator
    # The default registry would fetch a `$ref`. An empty one cannot.
    return kind(schema, registry=Registry(), format_checker=kind.FORMAT_CHECKER)


def _refuse_constant(word: str) -> NoReturn:
    raise ValueError(f"{word} is no number")


def _fault(error: Any) -> str:
    """A message begins with the value, which may be long, and ends with what is wrong."""
    return f"{error.json_path}: {error.message[-_LONGEST_FAULT:]}"
