"""What a turn needs from the program that hosts it."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path

from kt_engine.session.events import MessageHeard
from kt_engine.session.inputs import Message
from kt_engine.session.parties import Audience

Fetch = Callable[[Message, Path], Awaitable[MessageHeard]]


@dataclass(frozen=True, slots=True)
class Host:
    name: str
    """Recorded with each session. A host recovers only its own."""
    workspace: Callable[[Audience], Path]
    fetch: Fetch | None = None
    """Brings a message's attachments into the workspace, and says so in its text and images."""
    resume_attempts: int = 3
    max_turns: int = 1000
    """How many turns may run at once."""
