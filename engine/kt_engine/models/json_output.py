"""Gets JSON out of any model by words alone: it is shown a form, and its answer is searched.

The schema goes in the user's message, so the system prompt and tools stay as they were cached.
"""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

T = TypeVar("T")

MOST_FAULTS = 8
_QUOTED = 500  # characters from each end of a text
_MOST_OPENERS = 200
_FENCE = re.compile(r"```\w*\s(.*?)```", re.DOTALL)
_OPENER = re.compile(r'\{|\[(?=\s*(?:[-\d"{\[\]]|true|false|null))')
_SURELY_JSON = re.compile(r'\{\s*"|\[\s*["{\[]')
_ASIDE = re.compile(r"\[\d*\]|\{\}")
_TOKEN = re.compile(r'(?<!\\)"(?:[^"\\]++|\\.)*+"|[{}\[\]]')


def request_for(schema: Mapping[str, Any]) -> str:
    form = form_of(schema, schema.get("$defs") or schema.get("definitions", {}))
    return (
        f"Your answer must fit this JSON Schema:\n{_json(schema)}\n\n"
        f"Reply with JSON in this form, with the values filled in:\n{form}"
    )


def correction(faults: str, lead: str, quoted: str) -> str:
    if len(quoted) > 2 * _QUOTED:
        quoted = f"{quoted[:_QUOTED]} […] {quoted[-_QUOTED:]}"
    return (
        f"Your answer cannot be used: {faults}\n"
        f"Correct it, and repeat no action. {lead}:\n\n{quoted}"
    )


def parse(answer: str, schema: Mapping[str, Any], validate: Callable[[str], T]) -> T:
    """Returns the likeliest JSON that is valid. Both raise `ValueError`, in words for the model."""
    failures = []
    for text in candidates(answer):
        if _is_the_schema(text, schema):  # it would pass for a schema that requires nothing
            failures.append("it is the schema itself. Give values that fit it.")
            continue
        try:
            value = validate(text)
        except ValueError as error:
            failures.append(str(error))
            continue
        if not _may_be_an_aside(text, answer):
            return value
        failures.append("it holds several JSON values. Reply with one, and nothing else.")
        break
    raise ValueError(failures[0])


def _may_be_an_aside(text: str, answer: str) -> bool:
    """In a sentence, a citation such as [1] or an empty value is doubtful if it has a rival."""
    if not _ASIDE.fullmatch(text) or text in map(str.strip, answer.splitlines()):
        return False
    return any(span != text and span[0] == text[0] for span in _bracketed(answer))


def _is_the_schema(text: str, schema: Mapping[str, Any]) -> bool:
    try:
        found = json.loads(text)
    except (ValueError, RecursionError):
        return False
    if not isinstance(found, dict) or "properties" in schema.get("properties", ()):
        return False
    return "properties" in found and "properties" in schema


def form_of(schema: Any, definitions: Mapping[str, Any]) -> str:
    """Such as `{"tags": [<string>, ...]}`. Small models can follow this, and not a schema."""
    match schema:
        case {"$ref": str(reference)}:
            name = reference.rpartition("/")[2]
            others = {key: value for key, value in definitions.items() if key != name}
            return form_of(definitions[name], others) if name in definitions else f"<{name}>"
        case {"const": value}:
            return _json(value)
        case {"enum": values}:
            return f"<{' or '.join(map(_json, values))}>"
        case {"anyOf": kinds} | {"oneOf": kinds}:
            return " or ".join(form_of(kind, definitions) for kind in kinds)
        case {"properties": dict(fields)}:
            pairs = (f"{_json(key)}: {form_of(kind, definitions)}" for key, kind in fields.items())
            return f"{{{', '.join(pairs)}}}"
        case {"items": kind}:
            return f"[{form_of(kind, definitions)}, ...]"
        case {"type": list(words)}:
            return f"<{' or '.join(words)}>"
        case {"type": "object"}:
            return '{"<key>": <value>, ...}'
        case {"format": word} | {"type": word}:
            return f"<{word}>"
    return "<any value>"


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def candidates(answer: str) -> list[str]:
    """What may be the JSON, the likeliest first: a later one corrects an earlier one."""
    spans = list(_bracketed(answer))[::-1]
    lines = f"\n{answer}\n"
    apart = [span for span in spans if f"\n{span}\n" in lines]
    fenced = [code.strip() for code in _FENCE.findall(answer)[::-1]]
    whole = [answer] if _TOKEN.fullmatch(answer.strip()) else []
    return [*whole, *apart, *fenced, *spans] or [answer]


def _bracketed(text: str) -> Iterator[str]:
    """Outermost ones only: a part of a broken object must not pass for the whole."""
    position = 0
    unclosed: set[int] = set()  # remembered, or each would cost a pass over the rest
    for _ in range(_MOST_OPENERS):
        if not (opener := _OPENER.search(text, position)):
            return
        start, position = opener.span()
        if start not in unclosed and (end := _end_of(text, start, unclosed)):
            yield text[start : (position := end)]
        elif _SURELY_JSON.match(text, start):  # it was cut off
            yield text[start:]
            return


def _end_of(text: str, start: int, unclosed: set[int]) -> int | None:
    opened = []
    for token in _TOKEN.finditer(text, start):
        if token[0] in ("{", "["):
            opened.append(token.start())
        elif token[0] in ("}", "]"):
            opened.pop()
        if not opened:
            return token.end()
    unclosed.update(opened)
    return None
