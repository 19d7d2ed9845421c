"""Turning what a provider or the network reports into a `ModelError`."""

import json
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
    "usage_limit_reached",
    "usage_not_included",
}
_OVERFLOW_CODES = {
    "context_length_exceeded",
    "exceed_context_size_error",
    "model_max_prompt_tokens_exceeded",
}
_REFUSAL_CODES = {"content_policy_violation", "content_filter", "refusal", "bio_policy"}
_MODERATION_KEYS = {"reasons", "flagged_input", "patterns"}  # in OpenRouter's `metadata`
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
    "data_residency_mismatch": 400,
}
# Several servers have no code for these, so words decide, but only within one status.
_OVERFLOW_WORDS = re.compile(
    r"prompt is too long|maximum context length|exceeds? the (available )?context"
    r"|input token count.*exceeds",
    re.IGNORECASE,
)
_BAD_KEY_WORDS = re.compile(r"pass a valid API key|API key (expired|not valid)")  # Gemini, with 400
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
    codes, message = _codes(error), _message(error)
    metadata = error.get("metadata")
    if isinstance(metadata, dict):  # A router's own error says little, and the cause is here.
        cause = _unwrapped(parsed(metadata.get("raw")))
        codes += [str(metadata[k]) for k in ("error_type", "provider_code") if metadata.get(k)]
        codes += _codes(cause)
        if _MODERATION_KEYS.intersection(metadata):
            codes.append("content_policy_violation")
        message = ": ".join(filter(None, (message, _message(cause))))
    message = message or " ".join(codes) or "no reason"
    fault = _classify(status or _implied_status(codes), codes, message)
    detail = f"HTTP {status}: {message}" if status else message
    delay = _retry_after(headers or {})
    return ModelError(fault, presentable(detail), _retry_delay(error) if delay is None else delay)


def disconnected(error: BaseException) -> ModelError:
    """A connection that failed. The SDKs' own wording hides why, so give aiohttp's."""
    while error.__cause__ and not isinstance(error, aiohttp.ClientError):
        error = error.__cause__
    kind = Dropped if isinstance(error, _DROPS) and not isinstance(error, _REFUSALS) else ModelError
    reason = str(error) or type(error).__name__
    return kind(Fault.UNAVAILABLE, presentable(f"the connection failed: {reason}"))


def _unwrapped(body: object) -> dict[str, Any]:
    match body:
        case [first, *_]:  # Gemini sends a list of one
            return _unwrapped(first)
        case {"error": dict() | str() as inner}:
            return _unwrapped(inner)
        case dict():
            return body
    return {"message": body}


def parsed(raw: object) -> object:
    try:
        return json.loads(raw) if isinstance(raw, str) else raw
    except (ValueError, RecursionError):
        return raw


def _details(error: dict[str, Any]) -> list[dict[str, Any]]:
    """Anthropic gives one record of details, and Gemini a list of them."""
    details = error.get("details")
    return [d for d in (details if isinstance(details, list) else [details]) if isinstance(d, dict)]


def _codes(error: dict[str, Any]) -> list[str]:
    named = (detail.get("error_code") for detail in _details(error))
    return [str(code) for code in (*named, error.get("code"), error.get("type")) if code]


def _message(error: dict[str, Any]) -> str:
    return str(error.get("message") or error.get("detail") or "")


def _implied_status(codes: list[str]) -> int:
    for code in codes:
        if re.fullmatch("[45][0-9][0-9]", code):
            return int(code)
        if code in _STATUS_OF_CODE:
            return _STATUS_OF_CODE[code]
        if "image" in code:  # OpenAI has over a dozen codes for an image that it cannot use.
            return 400
    return 500


def _classify(status: int, codes: list[str], message: str) -> Fault:
    if _QUOTA_CODES.intersection(codes):
        return Fault.QUOTA
    if _REFUSAL_CODES.intersection(codes):
        return Fault.REJECTED
    if status == 400 and _BAD_KEY_WORDS.search(message):
        return Fault.AUTH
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


def _retry_delay(error: dict[str, Any]) -> float | None:
    """Gemini sends no header, but gives the delay among its details or in its message."""
    for detail in _details(error):
        if found := re.fullmatch(r"(\d+(\.\d+)?)s", str(detail.get("retryDelay"))):
            return float(found[1])
    found = re.search(r"Please retry in (\d+(\.\d+)?)s", _message(error))
    return float(found[1]) if found else None


def presentable(detail: str) -> str:
    # Redact before cutting, or the cut could leave half of a secret.
    return " ".join(redact(well_formed(detail)).split())[:_LONGEST_DETAIL]
