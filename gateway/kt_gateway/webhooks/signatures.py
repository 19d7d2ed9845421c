"""Whether a delivery comes from someone who has the webhook's secret."""

import hmac
import re
from base64 import b64decode, b64encode
from collections.abc import Mapping
from dataclasses import dataclass
from typing import assert_never

from kt_gateway.config.webhooks import WebhookSettings
from kt_gateway.webhooks.errors import UnverifiedError

_TOLERANCE_SECONDS = 300


@dataclass(frozen=True, slots=True)
class _Claim:
    """Every scheme but `bearer` is an HMAC-SHA256 of the body, with or without a preamble."""

    signatures: list[str]
    """Several, while a sender changes its key. One match is enough."""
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
    """What follows the prefix, in those parts that have it."""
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
