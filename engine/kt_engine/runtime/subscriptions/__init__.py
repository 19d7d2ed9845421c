"""Models that a person's subscription pays for, and signing in to those."""

from kt_engine.runtime.subscriptions.codex import Codex
from kt_engine.runtime.subscriptions.copilot import Copilot
from kt_engine.runtime.subscriptions.service import Service

SERVICES: dict[str, type[Service]] = {"codex": Codex, "copilot": Copilot}
