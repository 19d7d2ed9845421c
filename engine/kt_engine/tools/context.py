"""Who asks, and where: what a creature's own code is told about a turn."""

from dataclasses import dataclass, field
from pathlib import Path

from kt_engine.session.parties import Audience, Principal, SessionId


@dataclass(frozen=True, slots=True)
class Location:
    """Where a turn is answered, as its host describes it. With no chat, every field is None."""

    platform: str | None = None
    chat: str | None = None
    thread: str | None = None
    account: str | None = None


@dataclass(frozen=True, slots=True)
class TurnContext:
    """What both a model hook and a tool are told. A tool's `ToolContext` adds to it."""

    agent_name: str
    session: SessionId
    audience: Audience
    sender: Principal
    location: Location = field(default=Location(), kw_only=True)

    @property
    def platform(self) -> str | None:
        """The kind of chat service."""
        return self.location.platform

    @property
    def account(self) -> str | None:
        """The host's name for the bot's account on that platform."""
        return self.location.account

    @property
    def chat(self) -> str | None:
        """The platform's id of the channel or DM."""
        return self.location.chat

    @property
    def thread(self) -> str | None:
        """The platform's id of the thread or topic within that chat."""
        return self.location.thread


@dataclass(frozen=True, slots=True)
class ModelCallContext(TurnContext):
    """What a model hook is given."""

    working_dir: Path
