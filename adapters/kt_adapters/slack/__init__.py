"""Slack, through Bolt: Socket Mode, or the Events API over HTTP."""

from kt_adapters.slack.settings import SlackSettings
from kt_adapters.spec import AdapterSpec

SPEC = AdapterSpec(
    SlackSettings, "kt_adapters.slack.adapter:SlackAdapter", r"[UWB]\w+", ids_differ=True
)

__all__ = ["SPEC", "SlackSettings"]
