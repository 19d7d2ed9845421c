"""Verifies a delivery's signature, and parses it into the body and headers that templates see."""

import hmac
import json
import re
from base64 import b64decode, b64encode
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import assert_never
from urllib.parse import parse_qsl

from multidict import CIMultiDict, CIMultiDictProxy
from pydantic import JsonValue
from python_multipart.multipart import Field, File, FormParser, parse_options_header

from kt_engine.util.text import header_text
from kt_gateway.config.webhooks import WebhookSettings
from kt_gateway.webhooks.errors import BodyTooLargeError, RefusedError, UnverifiedError

_DEEPEST = 64
_MOST_FIELDS = 1000
_LONGEST_HEADER = 2000
_TOO_DEEP = f"the body is nested more than {_DEEPEST} deep"
_SECRET_HEADER = re.compile(r"auth(?!or\b)|signature|hmac|cookie|token|secret|passw|api.?key|jwt")
_LOOKS_LIKE_JSON = re.compile(rb"(\xef\xbb\xbf)?\s*[\[{]")
_TOLERANCE_SECONDS = 300


@dataclass(frozen=True, slots=True)
class Payload:
    body: JsonValue
    headers: Mapping[str, str]
    """Their names match in any case."""


def check_size(hook: WebhookSettings, size: int) -> None:
    if size > hook.max_body:
        raise BodyTooLargeError(
            f"the body is over this webhook's `max_body` of {hook.max_body} bytes"
        )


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
            yield name, header_text(value)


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


@dataclass(frozen=True, slots=True)
class _Claim:
    """Every scheme but `bearer` is an HMAC-SHA256 of the body, with or without a preamble."""

    signatures: list[str]
    """There are several while a sender changes its key. One match is enough."""
    preamble: str = ""
    timestamp: str | None = None


def verify(hook: WebhookSettings, headers: Mapping[str, str], body: bytes, now: float) -> None:
    """The headers' names must match in any case."""
    secret = hook.secret.get_secret_value()
    claim = _claim(hook, headers)
    if hook.verify == "bearer":
        valid = [_bytes(secret)]
    else:
        digest = hmac.digest(_key(hook), _bytes(claim.preamble) + body, "sha256")
        valid = [digest.hex().encode(), digest.hex().upper().encode(), b64encode(digest)]
    if not any(hmac.compare_digest(_bytes(s), v) for s in claim.signatures for v in valid):
        what = "token" if hook.verify == "bearer" else "signature"
        raise UnverifiedError(f"the {what} is wrong. Check that both sides have the same secret")
    if claim.timestamp is not None and not _is_recent(claim.timestamp, now):
        raise UnverifiedError("the timestamp is not within five minutes of now. Check both clocks")


def _claim(hook: WebhookSettings, headers: Mapping[str, str]) -> _Claim:
    def header(name: str) -> str:
        if not (value := headers.get(name, "").strip()):
            raise UnverifiedError(f"the header `{name}` is missing")
        return value

    match hook.verify:
        case "github":
            return _Claim(_after("sha256=", header("x-hub-signature-256")))
        case "pagerduty":
            return _Claim(_after("v1=", *header("x-pagerduty-signature").split(",")))
        case "stripe":
            parts = header("stripe-signature").split(",")
            at = next(iter(_after("t=", *parts)), "")
            return _Claim(_after("v1=", *parts), f"{at}.", at)
        case "standard-webhooks":
            brand = standard_brand(headers)
            id, at = header(f"{brand}-id"), header(f"{brand}-timestamp")
            return _Claim(_after("v1,", *header(f"{brand}-signature").split()), f"{id}.{at}.", at)
        case "grafana":
            signatures = [header(hook.header or "x-grafana-alerting-signature")]
            if not hook.timestamp_header:
                return _Claim(signatures)
            at = header(hook.timestamp_header)
            return _Claim(signatures, f"{at}:", at)
        case "hmac":
            return _Claim(_after(hook.prefix, header(hook.header or "x-signature")))
        case "bearer":
            name = hook.header or "authorization"
            usual = "Bearer " if name == "authorization" else ""
            return _Claim(_after(hook.prefix or usual, header(name)))
        case _:
            assert_never(hook.verify)


def standard_brand(headers: Mapping[str, str]) -> str:
    """Svix sends the headers of Standard Webhooks under its own name."""
    return "svix" if "svix-id" in headers and "webhook-id" not in headers else "webhook"


def _after(prefix: str, *parts: str) -> list[str]:
    """Returns what follows the prefix, in those parts that have it."""
    stripped = (part.strip() for part in parts)
    return [p[len(prefix) :].strip() for p in stripped if p.lower().startswith(prefix.lower())]


def _key(hook: WebhookSettings) -> bytes:
    secret = hook.secret.get_secret_value()
    if hook.verify == "standard-webhooks":
        return b64decode(secret.removeprefix("whsec_") + "==")
    return _bytes(secret)


def _is_recent(timestamp: str, now: float) -> bool:
    is_number = re.fullmatch(r"[0-9]{1,12}", timestamp)
    return bool(is_number) and abs(now - int(timestamp)) <= _TOLERANCE_SECONDS


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")  # bytes that are not UTF-8 arrive as surrogates
