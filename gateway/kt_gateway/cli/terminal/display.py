"""What a screen is given to show. The text in these is safe to print, whoever wrote it."""

import re
from dataclasses import dataclass, fields
from typing import Literal

from kt_engine.session.events import Outcome
from kt_engine.session.parties import SessionId
from kt_engine.util.text import redact, scrubbed

_COLOURS = re.compile(r"\x1b\[[0-9;]*m")


def safe(text: str) -> str:
    """Remove secrets, and whatever a terminal would obey rather than show."""
    text = _COLOURS.sub("", text).replace("\r\n", "\n")
    return redact(scrubbed(text, "\ufffd", keep="\n\t"))


@dataclass(frozen=True)
class _Safe:
    def __post_init__(self) -> None:
        for field in fields(self):
            if type(value := getattr(self, field.name)) is str:
                object.__setattr__(self, field.name, safe(value))


@dataclass(frozen=True)
class Opened(_Safe):
    """A session has been opened. Its recent history follows."""

    creature: str
    model: str
    folder: str


@dataclass(frozen=True)
class UserText(_Safe):
    text: str
    aside: bool = False


@dataclass(frozen=True)
class Draft(_Safe):
    """All of the answer that is being written. Blank once it is over, however it ended."""

    text: str
    aside: bool = False


@dataclass(frozen=True)
class AssistantText(_Safe):
    text: str
    """Markdown."""
    kind: Literal["answer", "interim", "notice", "request"] = "answer"
    aside: bool = False


@dataclass(frozen=True)
class ToolProgress(_Safe):
    key: str
    """It is equal in a call's start event and its end event."""
    label: str
    arguments: str
    outcome: Outcome | None = None
    """None while it runs."""
    result: str = ""
    aside: bool = False


@dataclass(frozen=True)
class Notice(_Safe):
    """The terminal's own words, as plain text."""

    text: str
    level: Literal["hint", "warning", "error"] = "hint"


@dataclass(frozen=True)
class Ended:
    """A turn is over that was not a sub-agent's."""

    ok: bool


@dataclass(frozen=True)
class SessionState(_Safe):
    activity: Literal["idle", "working", "question", "approval"]
    session: SessionId | None = None
    action: str = ""
    """What is to be approved."""
    grantable: bool = False


DisplayEvent = (
    Opened | UserText | Draft | AssistantText | ToolProgress | Notice | Ended | SessionState
)
