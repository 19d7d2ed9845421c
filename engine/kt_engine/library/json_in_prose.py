"""JSON as models handle it: shown to them as a form to fill in, and found among their words."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

_MOST_OPENERS = 200
_FENCE = re.compile(r"```\w*\s(.*?)```", re.DOTALL)
_OPENER = re.compile(r'\{|\[(?=\s*(?:[-\d"{\[\]]|true|false|null))')
_SURELY_JSON = re.compile(r'\{\s*"|\[\s*["{\[]')
_TOKEN = re.compile(r'(?<!\\)"(?:[^"\\]++|\\.)*+"|[{}\[\]]')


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
