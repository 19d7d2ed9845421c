"""Slack's Web API, Socket Mode and HTTP events, on loopback."""

from tests.emulators.slack.platform import Slack

__all__ = ["Slack"]
