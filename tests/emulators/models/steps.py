"""What an emulated model does with one request. Steps add up to one answer:

thinks("hm") + says("Looking.") + calls("weather", city="Oslo") + calls("time")
says("first", event, "rest")        # held open until the event is set
says("half") + cut()
"""

import asyncio
import json
from dataclasses import dataclass
from enum import Enum


@dataclass(frozen=True)
class Text:
    chunks: tuple[str | asyncio.Event, ...]
    phase: str | None = None


@dataclass(frozen=True)
class Thought:
    chunks: tuple[str | asyncio.Event, ...]
    redacted: bool = False


@dataclass(frozen=True)
class Call:
    name: str
    arguments: str
    id: str | None = None

    @property
    def chunks(self):
        middle = len(self.arguments) // 2
        return [chunk for chunk in (self.arguments[:middle], self.arguments[middle:]) if chunk]


@dataclass(frozen=True)
class Failure:
    status: int
    message: str
    code: str | None = None
    retry_after: float | str | None = None


@dataclass(frozen=True)
class Frames:
    events: tuple[dict | bytes, ...]


@dataclass(frozen=True)
class Finish:
    reason: str


class End(Enum):
    DONE = "done"
    TRUNCATED = "truncated"
    REFUSED = "refused"
    OVERFLOW = "overflow"
    CUT = "cut"
    EARLY = "early"


@dataclass(frozen=True)
class Step:
    parts: tuple = ()

    def __add__(self, other):
        return Step(self.parts + other.parts)


def says(*chunks, phase=None):
    """Each string is one delta. At an `asyncio.Event`, the answer waits until it is set."""
    return Step((Text(chunks, phase),) if chunks else ())


def thinks(*chunks, redacted=False):
    """Reasoning, in the API's own form."""
    return Step((Thought(chunks, redacted),))


def calls(name, /, **arguments):
    return raw_call(name, json.dumps(arguments))


def raw_call(name, arguments, id=None):
    """A call whose arguments are this very text."""
    return Step((Call(name, arguments, id),))


def fails(status, message="Something went wrong.", *, code=None, retry_after=None):
    """An HTTP error or, after any other part, an error event in the stream."""
    return Step((Failure(status, message, code, retry_after),))


def overflows():
    """The API's own error for a prompt that is too long."""
    return Step((End.OVERFLOW,))


def truncated():
    """The output limit is reached."""
    return Step((End.TRUNCATED,))


def refuses():
    """The provider's filter stops the answer."""
    return Step((End.REFUSED,))


def finishes(reason):
    """The answer ends with this very finish reason."""
    return Step((Finish(reason),))


def cut():
    """The connection drops: with no response at all, unless another part comes first."""
    return Step((End.CUT,))


def ends_early():
    """The stream closes cleanly, with no finish reason."""
    return Step((End.EARLY,))


def dead():
    """The connection stays open and nothing more comes."""
    return Step((asyncio.Event(),))


def frames(*events):
    """These very events or bytes, for the oddities of compatible servers."""
    return Step((Frames(events),))
