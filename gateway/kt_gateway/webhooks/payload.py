"""A delivery as templates see it: a parsed body, and the headers that hold no secret."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import parse_qsl

from multidict import CIMultiDict, CIMultiDictProxy
from pydantic import JsonValue
from python_multipart.multipart import Field, File, FormParser, parse_options_header

from kt_gateway.config.webhooks import WebhookSettings
from kt_gateway.webhooks.errors import RefusedError, TooLargeError
from kt_gateway.webhooks.signatures import standard_brand

_DEEPEST = 64
_MOST_FIELDS = 1000
_LONGEST_HEADER = 2000
_TOO_DEEP = f"the body is nested more than {_DEEPEST} deep"
_SECRET_HEADER = re.compile(r"auth(?!or\b)|signature|hmac|cookie|token|secret|passw|api.?key|jwt")
_LOOKS_LIKE_JSON = re.compile(rb"(\xef\xbb\xbf)?\s*[\[{]")


@dataclass(frozen=True, slots=True)
class Payload:
    body: JsonValue
    headers: Mapping[str, str]
    """Their names match in any case."""


def check_size(hook: WebhookSettings, size: int) -> None:
    if size > hook.max_body:
        raise TooLargeError(f"the body is over this webhook's `max_body` of {hook.max_body} bytes")


def parse(hook: WebhookSettings, headers: Iterable[tuple[str, str]], raw: bytes) -> Payload:
    shown = CIMultiDictProxy(CIMultiDict(_without_secrets(hook, headers)))
    try:
        body = _body(hook, shown.get("content-type", ""), raw)
    except RecursionError:
        raise RefusedError(_TOO_DEEP) from None
    _check_depth(body)
    return Payload(body, shown)


def senders_id(hook: WebhookSettings, payload: Payload) -> str:
    """What the sender keeps the same when it tries again. Empty if it gives none."""
    match hook.verify, payload.body:
        case "github", _:
            return payload.headers.get("x-github-delivery", "")
        case "standard-webhooks", _:
            return payload.headers.get(f"{standard_brand(payload.headers)}-id", "")
        case ("stripe", {"id": str(id)}) | ("pagerduty", {"event": {"id": str(id)}}):
            return id
    return payload.headers.get("idempotency-key", "")


def _without_secrets(
    hook: WebhookSettings, headers: Iterable[tuple[str, str]]
) -> Iterator[tuple[str, str]]:
    for name, value in headers:
        if (name := name.lower()) != hook.header and not _SECRET_HEADER.search(name):
            yield name, value


def _body(hook: WebhookSettings, content_type: str, raw: bytes) -> JsonValue:
    kind = content_type.partition(";")[0].strip().lower()
    if not raw and "json" not in kind:
        return {}
    if kind == "multipart/form-data":
        form = _form(_multipart_fields(content_type, raw))
    # `curl -d` calls whatever it sends a form.
    elif kind == "application/x-www-form-urlencoded" and not _LOOKS_LIKE_JSON.match(raw):
        form = _form(_encoded_fields(raw))
    else:
        return _json(raw)
    wrapped = form.get("payload") if hook.verify == "github" else None
    return _json(wrapped) if isinstance(wrapped, str) else form


def _json(text: bytes | str) -> JsonValue:
    try:
        body: JsonValue = json.loads(text)
    except ValueError as error:
        raise RefusedError(f"the body is not valid JSON: {error}") from None
    if not isinstance(body, dict | list):
        raise RefusedError("the body must be a JSON object or list")
    return body


def _form(fields: Iterable[tuple[str, str]]) -> dict[str, JsonValue]:
    """A field that is given several times is a list."""
    values: dict[str, list[JsonValue]] = {}
    for name, value in fields:
        values.setdefault(name, []).append(value)
    return {name: given if given[1:] else given[0] for name, given in values.items()}


def _encoded_fields(raw: bytes) -> list[tuple[str, str]]:
    try:
        text = raw.decode("utf-8-sig").strip().strip("&")
        return parse_qsl(
            text,
            keep_blank_values=True,
            strict_parsing=True,
            errors="strict",
            max_num_fields=_MOST_FIELDS,
        )
    except ValueError:
        problem = f"the body is not a form of at most {_MOST_FIELDS} name=value pairs in UTF-8"
        raise RefusedError(problem) from None


def _multipart_fields(content_type: str, raw: bytes) -> list[tuple[str, str]]:
    """A file stands for its name. aiohttp's parser is no use, since the bytes had to be read."""
    fields: list[tuple[str, str]] = []
    has_ended = False

    def add(part: Field | File) -> None:
        if len(fields) == _MOST_FIELDS:
            raise ValueError("too many parts")
        name, value = part.field_name, part.file_name if isinstance(part, File) else part.value
        fields.append(
            ((name or b"").decode(errors="replace"), (value or b"").decode(errors="replace"))
        )

    def end() -> None:
        nonlocal has_ended
        has_ended = True

    limits = {"MAX_HEADER_SIZE": _LONGEST_HEADER, "MAX_MEMORY_FILE_SIZE": len(raw)}
    with suppress(ValueError):  # The parser's own errors are of this kind.
        boundary = parse_options_header(content_type)[1].get(b"boundary")
        FormParser("multipart/form-data", add, add, end, boundary, config=limits).write(raw)
    if not has_ended:
        raise RefusedError(
            f"the body is not a valid multipart form of at most {_MOST_FIELDS} parts,"
            f" with no header over {_LONGEST_HEADER} bytes"
        )
    return fields


def _check_depth(body: JsonValue) -> None:
    level = [body]
    for _ in range(_DEEPEST):
        level = [inner for outer in level for inner in _items(outer) if type(inner) in (dict, list)]
        if not level:
            return
    raise RefusedError(_TOO_DEEP)


def _items(value: JsonValue) -> Iterable[JsonValue]:
    return value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
