"""Turns whatever the SDK raises into the contract's errors."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import aiohttp
from slack_sdk.errors import SlackApiError
from slack_sdk.web.async_slack_response import AsyncSlackResponse

from kt_adapters.errors import (
    AdapterError,
    ChatGone,
    MarkupRefused,
    MessageGone,
    NeedsOperator,
    RateLimited,
    Refused,
    Uncertain,
    Unreachable,
)
from kt_adapters.slack.settings import FIND_APP_TOKEN, FIND_BOT_TOKEN
from kt_adapters.util import NEVER_CONNECTED

_BAD_TOKEN = {"invalid_auth", "not_authed", "account_inactive", "token_revoked", "token_expired"}
_KINDS: dict[type[AdapterError], set[str]] = {
    ChatGone: {
        "channel_not_found",
        "not_in_channel",
        "is_archived",
        "is_inactive",
        "thread_not_found",
        "invalid_thread_ts",
        "user_disabled",
    },
    MessageGone: {"message_not_found", "cant_update_message", "edit_window_closed"},
    MarkupRefused: {"invalid_blocks", "invalid_blocks_format", "msg_blocks_too_long"},
    # Slack documents that part of the call may have succeeded before these.
    Uncertain: {"internal_error", "fatal_error"},
    Unreachable: {"service_unavailable", "request_timeout", "team_added_to_org"},
}
_DEFAULT_WAIT = 30.0


def lacks_scope(scope: str) -> str:
    return f"the Slack app lacks {scope}: add it under OAuth & Permissions, and reinstall the app"


def retry_after(headers: Mapping[str, str]) -> float:
    try:
        return float(headers["Retry-After"])
    except (KeyError, ValueError):
        return _DEFAULT_WAIT


@contextmanager
def posting() -> Iterator[None]:
    """Wrap a call that changes what people see. Causes are dropped: they hold the token."""
    try:
        yield
    except SlackApiError as error:
        raise _classify(error) from None
    except NEVER_CONNECTED as error:
        raise Unreachable(f"cannot connect to Slack ({type(error).__name__})") from None
    except (aiohttp.ClientError, TimeoutError) as error:
        raise Uncertain(f"no answer from Slack ({type(error).__name__})") from None


@contextmanager
def reading() -> Iterator[None]:
    """Wrap a call that posts nothing, so that a lost answer leaves no doubt."""
    try:
        with posting():
            yield
    except Uncertain as error:
        raise Unreachable(str(error)) from None


@contextmanager
def ignoring(code: str) -> Iterator[None]:
    try:
        yield
    except SlackApiError as error:
        if _field(error, "error") != code:
            raise


def _field(error: SlackApiError, name: str) -> str:
    body = getattr(error.response, "data", None)
    return str(body.get(name, "")) if isinstance(body, dict) else ""


def _classify(error: SlackApiError) -> AdapterError:
    response = error.response
    if not isinstance(response, AsyncSlackResponse):
        return Uncertain("Slack's answer could not be read")
    method, code = response.api_url.rpartition("/")[2], _field(error, "error")
    if response.status_code == 429 or code in ("ratelimited", "rate_limited"):
        return RateLimited(retry_after(response.headers))
    if not code:
        kind = Unreachable if 400 <= response.status_code < 500 else Uncertain
        return kind(f"{method} was answered with HTTP {response.status_code} and no result")
    if method == "apps.connections.open" and code in {*_BAD_TOKEN, "missing_scope"}:
        return NeedsOperator(f"Slack refused app_token ({code}): use {FIND_APP_TOKEN}")
    if code in _BAD_TOKEN:
        return NeedsOperator(f"Slack refused bot_token ({code}): use {FIND_BOT_TOKEN}")
    if code == "missing_scope":
        return NeedsOperator(lacks_scope(_field(error, "needed")))
    known = next((kind for kind, codes in _KINDS.items() if code in codes), Refused)
    return known(f"Slack answered {method} with {code}")
