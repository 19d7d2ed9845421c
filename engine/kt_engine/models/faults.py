"""Turning what a provider or the network reports into a `ModelError`."""

import re
import time
from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz
from typing import Any

import aiohttp

from kt_engine.models.model import Fault, ModelError
from kt_engine.util.text import redact, well_formed

_LONGEST_DETAIL = 400

_QUOTA_CODES = {
    "insufficient_quota",
    "billing_error",
    "billing_hard_limit_reached",
    "contract_spend_limit_reached",
    "enforced_spend_limit_reached",
    "linked_organization_spend_limit_reached",
}
_OVERFLOW_CODES = {"context_length_exceeded", "exceed_context_size_error"}
_BY_STATUS = {
    401: Fault.AUTH,
    402: Fault.QUOTA,
    403: Fault.AUTH,
    408: Fault.UNAVAILABLE,
    409: Fault.UNAVAILABLE,
    429: Fault.RATE_LIMIT,
}
# An error inside a stream has no status, so its code stands for one.
_STATUS_OF_CODE = {
    "authentication_error": 401,
    "permission_error": 403,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "invalid_request_error": 400,
    "invalid_prompt": 400,
    "invalid_image": 400,
    "image_parse_error": 400,
}
# Several servers have no code for these two, so words decide, but only within one status.
_OVERFLOW_WORDS = re.compile(
    r"prompt is too long|maximum context length|exceeds? the (available )?context"
    r"|input token count.*exceeds",
    re.IGNORECASE,
)
_NO_VISION_WORDS = "image input is not supported"  # llama.cpp, with status 500

_DROPS = (aiohttp.ServerDisconnectedError, aiohttp.ClientOSError, ConnectionResetError)
_REFUSALS = aiohttp.ClientConnectorError


class Dropped(ModelError):
    """The server closed a connection that had been open."""


def reported(
    body: object, status: int | None = None, headers: Mapping[str, str] | None = None
) -> ModelError:
    """An error that the provider sent: as an HTTP status, or else inside a stream."""
    error = _unwrapped(body)
    details = error.get("details")
    named = details.get("error_code") if isinstance(details, dict) else None
    codes = [str(code) for code in (named, error.get("code"), error.get("type")) if code]
    message = str(error.get("message") or error.get("detail") or " ".join(codes) or "no reason")
    fault = _classify(status or _implied_status(codes), codes, message)
    detail = f"HTTP {status}: {message}" if status else message
    return ModelError(fault, _presentable(detail), _retry_after(headers or {}))


def disconnected(error: BaseException) -> ModelError:
    """A connection that failed. The SDKs' own wording hides why, so give aiohttp's."""
    while error.__cause__ and not isinstance(error, aiohttp.ClientError):
        error = error.__cause__
    kind = Dropped if isinstance(error, _DROPS) and not isinstance(error, _REFUSALS) else ModelError
    reason = str(error) or type(error).__name__
    return kind(Fault.UNAVAILABLE, _presentable(f"the connection failed: {reason}"))


def _unwrapped(body: object) -> dict[str, Any]:
    match body:
        case [first, *_]:  # Gemini sends a list of one
            return _unwrapped(first)
        case {"error": dict() | str() as inner}:
            return _unwrapped(inner)
        case dict():
            return body
    return {"message": body}


def _implied_status(codes: list[str]) -> int:
    for code in codes:
        if re.fullmatch("[45][0-9][0-9]", code):
            return int(code)
        if code in _STATUS_OF_CODE:
            return _STATUS_OF_CODE[code]
    return 500


def _classify(status: int, codes: list[str], message: str) -> Fault:
    if _QUOTA_CODES.intersection(codes):
        return Fault.QUOTA
    if status in _BY_STATUS:
        return _BY_STATUS[status]
    if _OVERFLOW_CODES.intersection(codes) or (status == 400 and _OVERFLOW_WORDS.search(message)):
        return Fault.OVERFLOW
    if status >= 500 and _NO_VISION_WORDS not in message:
        return Fault.UNAVAILABLE
    return Fault.REJECTED


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if re.fullmatch(r"\d+(\.\d+)?", headers.get(name, "")):
            return float(headers[name]) * unit
    date = parsedate_tz(headers.get("retry-after", ""))
    return max(0, mktime_tz(date) - time.time()) if date else None


def _presentable(detail: str) -> str:
    # Redact before cutting, or the cut could leave half of a secret.
    return " ".join(redact(well_formed(detail)).split())[:_LONGEST_DETAIL]
