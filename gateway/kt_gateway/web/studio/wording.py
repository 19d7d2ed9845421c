"""Times and figures, as pages show them."""

import json
from dataclasses import dataclass
from datetime import datetime
from urllib.parse import quote
from zoneinfo import ZoneInfo

from kt_engine.util.clock import local_time
from kt_engine.util.text import escaped, redact
from kt_gateway.config.budgets import dollars

_UNITS = ((86400, "d"), (3600, "h"), (60, "min"))


@dataclass(frozen=True, slots=True)
class Times:
    now: float
    zone: ZoneInfo | None
    """None for the machine's."""

    def local(self, at: float) -> datetime:
        return local_time(at, self.zone)

    def exact(self, at: float) -> str:
        return f"{self.local(at):%a %Y-%m-%d %H:%M:%S %Z}"

    def short(self, at: float) -> str:
        """Leaves out the day and the year, where they are the present ones."""
        then, now = self.local(at), self.local(self.now)
        year = f" {then.year}" if then.year != now.year else ""
        day = f"{then.day} {then:%b}{year}, " if then.date() != now.date() else ""
        return f"{day}{then:%H:%M}"

    def relative(self, at: float) -> str:
        gap = abs(self.now - at)
        span = next((f"{gap / size:.0f} {unit}" for size, unit in _UNITS if gap >= size), None)
        if at > self.now + 1:
            return f"in {span or 'under a minute'}"
        return f"{span} ago" if span else "just now"


def duration(seconds: float) -> str:
    if seconds < 1:
        return f"{max(seconds, 0) * 1000:.0f} ms"
    if seconds < 60:
        return f"{seconds:.1f}".removesuffix(".0") + " s"
    size, unit = next((size, unit) for size, unit in _UNITS if seconds >= size)
    return f"{seconds / size:.1f}".removesuffix(".0") + f" {unit}"


def count(number: float) -> str:
    for size, unit in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if number >= max(size, 10_000):
            return f"{number / size:.1f}".removesuffix(".0") + unit
    return f"{number:,.0f}"


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{count(number)} {noun if number == 1 else plural or noun + 's'}"


def cost(tokens: int, usd: float) -> str:
    return counted(tokens, "token") + (f" · {dollars(usd)}" if usd else "")


def shortened(text: str, longest: int) -> str:
    text = redact(text)  # first, since half a secret would not be known for one
    return text if len(text) <= longest else text[: longest - 1] + "…"


def indented(arguments: str) -> str:
    """A model's arguments need not be JSON."""
    try:
        return json.dumps(json.loads(arguments), indent=2, ensure_ascii=False)
    except (ValueError, RecursionError):
        return arguments


def visible(text: str) -> str:
    """Escapes the characters that show as nothing, or that reorder what follows them."""
    return escaped(text, keep="\n")


def segment(name: str) -> str:
    """Quotes a name as one step of a URL's path."""
    return quote(name, safe="")


FILTERS = (duration, count, counted, cost, dollars, shortened, indented, visible, segment)
