"""Checks the app's setup. It opens no socket, since Slack would send it a share of the events."""

from collections.abc import AsyncIterator, Iterator

from kt_adapters.contract import Credential, Finding, Guide
from kt_adapters.errors import NeedsOperator, Refused
from kt_adapters.slack.api import Api
from kt_adapters.slack.incoming import ROOM_EVENT_SCOPES
from kt_adapters.slack.listener import ESSENTIAL_SCOPES
from kt_adapters.slack.settings import FIND_APP_TOKEN, FIND_BOT_TOKEN, SlackSettings
from kt_adapters.spec import Setup

_APPS = "https://api.slack.com/apps"
_ADD_SCOPES = f"At {_APPS}, add them under OAuth & Permissions, and reinstall the app"
_NEEDED_FOR = {
    "private channels and group DMs": {"groups:history", "mpim:history"},
    "catching up after an outage, and reading other channels": {
        "channels:read",
        "groups:read",
        "im:read",
        "mpim:read",
    },
    "/kt": {"commands"},
    "people's names": {"users:read"},
    "files": {"files:read", "files:write"},
    "reacting": {"reactions:write"},
    "feedback": {"reactions:read"},
    "writing to someone first": {"im:write"},
}

GUIDE = Guide(
    (
        Credential(
            "bot_token",
            "SLACK_BOT_TOKEN",
            f"at {_APPS}, create an app from kt-gateway's deploy/slack-manifest.yaml, install it,"
            f" and copy {FIND_BOT_TOKEN}",
        ),
        Credential("app_token", "SLACK_APP_TOKEN", f"generate {FIND_APP_TOKEN}"),
    ),
    own_id="in your profile, choose ⋮ > Copy member ID",
)


async def checkup(api: Api, setup: Setup[SlackSettings]) -> AsyncIterator[Finding]:
    try:
        me = await api.identify()
    except NeedsOperator as error:
        yield _refused(error, "bot_token")
    else:
        yield Finding("ok", f"bot_token is that of {me.user}, in the workspace server:{me.team}")
        for finding in _scopes(me.scopes, setup):
            yield finding
    yield await _transport(api, setup)


def _scopes(granted: frozenset[str] | None, setup: Setup[SlackSettings]) -> Iterator[Finding]:
    if granted is None:
        fix = "Have the proxy at `api_url` pass on the header X-OAuth-Scopes"
        yield Finding("warning", "the app's scopes cannot be seen", fix)
        return
    essential = ESSENTIAL_SCOPES | ({"usergroups:read"} if setup.roles else set())
    useful = _NEEDED_FOR | ({"room events": set(ROOM_EVENT_SCOPES)} if setup.perceives else {})
    lacks = [
        f"{_names(scopes - granted)} (for {use})"
        for use, scopes in useful.items()
        if scopes - granted
    ]
    if missing := essential - granted:
        yield Finding("fault", f"the bot cannot run without {_names(missing)}", _ADD_SCOPES)
    if lacks:
        yield Finding("warning", f"the app lacks {'; '.join(lacks)}", _ADD_SCOPES)
    elif not missing:
        yield Finding("ok", "the app has every scope that it needs")


async def _transport(api: Api, setup: Setup[SlackSettings]) -> Finding:
    if token := setup.settings.app_token:
        try:  # the address expires unused
            await api.socket_url(token.get_secret_value())
        except (NeedsOperator, Refused) as error:
            return _refused(error, "app_token")
        return Finding("ok", "app_token may open Socket Mode connections")
    if setup.request_url:
        return Finding("ok", f"events come by HTTP, if the Request URL is {setup.request_url}")
    fix = "Set it, and give Slack <http.public_url>/platforms/<account> as the Request URL"
    return Finding("warning", "events come by HTTP, but `http.public_url` is not set", fix)


def _refused(error: Exception, key: str) -> Finding:
    return Finding("fault", str(error), f"Copy it again from the app's page at {_APPS}", key=key)


def _names(scopes: set[str] | frozenset[str]) -> str:
    return ", ".join(sorted(scopes))
