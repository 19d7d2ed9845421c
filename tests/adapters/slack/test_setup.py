"""Setting Slack up, and what the other Slack tests share."""

import asyncio
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from pydantic import ValidationError

from kt_adapters import NeedsOperator
from kt_adapters.slack import SlackSettings
from tests.adapters.slack.helpers import WithSlack, built
from tests.emulators.slack import rules

ROOT = Path(__file__).parents[3]


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        ({"bot_token": "xapp-hush", "app_token": "xoxb-hush"}, "swapped"),
        ({"bot_token": "xoxp-hush", "app_token": "xapp-hush"}, "Bot User OAuth Token"),
        ({"bot_token": "xoxb-hush", "app_token": "xoxb-hush"}, "App-Level Token"),
        ({"app_token": "xapp-hush"}, "bot_token"),
        ({"bot_token": "xoxb-hush"}, "exactly one of app_token"),
        ({"bot_token": "xoxb-hush", "app_token": "xapp-1", "signing_secret": "hush"}, "exactly"),
        ({"bot_token": "xoxb-hush", "signing_secret": ""}, "Signing Secret"),
        ({"bot_token": "xoxb-hush", "signing_secret": "hush", "api_url": "http://x/"}, "/api/"),
    ],
)
def test_wrong_settings_are_named_without_showing_a_secret(keys, complaint):
    with pytest.raises(ValidationError, match=complaint) as raised:
        SlackSettings(**keys)
    assert "hush" not in str(raised.value)


@pytest.mark.slow
def test_reading_the_spec_imports_no_sdk():
    check = "import sys, kt_adapters.slack; assert not {'slack_sdk', 'slack_bolt'} & {*sys.modules}"
    subprocess.run([sys.executable, "-c", check], check=True)


def test_the_manifest_and_the_docs_have_every_scope_and_event():
    manifest = yaml.safe_load((ROOT / "deploy/slack-manifest.yaml").read_text())
    assert set(manifest["oauth_config"]["scopes"]["bot"]) == rules.SCOPES
    assert set(manifest["settings"]["event_subscriptions"]["bot_events"]) == set(rules.EVENTS)
    docs = (ROOT / "docs/getting-started/slack.md").read_text()
    assert [scope for scope in rules.SCOPES if f"`{scope}`" not in docs] == []


class TestWhatOnlyAnOperatorCanFix(WithSlack):
    @pytest.mark.parametrize("key", ["bot_token", "app_token"])
    async def test_a_wrong_token_is_named_and_never_shown(self, slack, sink, key, caplog):
        caplog.set_level("DEBUG")
        config = slack.config()
        config[key] += "-hush"
        async with built(config) as adapter:
            with pytest.raises(NeedsOperator, match=f"refused {key}") as raised:
                await adapter.listen(sink)
        assert "hush" not in str(raised.getrepr(style="native")) + caplog.text
        assert sink.signs_of_life == 0

    @pytest.mark.parametrize("scope", ["chat:write", "im:history", "usergroups:read"])
    async def test_a_missing_scope_is_named(self, slack, sink, scope):
        slack.scopes.remove(scope)
        async with built(slack.config(), roles=["S0OPS"]) as adapter:
            with pytest.raises(NeedsOperator, match=f"{scope}.*reinstall"):
                await asyncio.wait_for(adapter.listen(sink), 20)
