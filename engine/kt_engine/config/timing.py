"""When something is due: by a cron line, at an interval, once, or at each start.

Instants are seconds since the Unix epoch. The records are stored: add fields only with defaults.
"""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, tzinfo
from functools import lru_cache
from itertools import count, islice, pairwise
from typing import Annotated, Literal
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError
from pydantic import AfterValidator, PlainValidator

from kt_engine.config.fields import Duration
from kt_engine.config.hints import nearest

_SHORTHANDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_UNITS = {"day": 86400, "hour": 3600, "minute": 60, "second": 1}
_FIELD_SIZES = (60, 24, 31, 12, 7)
_LONGEST_LINE = 500
_SOME_DAY = datetime(2001, 1, 1, tzinfo=UTC)


@dataclass(frozen=True, slots=True)
class Cron:
    """A time of day that a clock change skips is due at the change, and one that it repeats is
    due the first time. A line whose minute or hour starts with `*` goes by the time that passes.
    """

    line: str
    zone: str
    kind: Literal["cron"] = "cron"

    def after(self, instant: float) -> Iterator[float]:
        for due in CronSim(self.line, datetime.fromtimestamp(instant, ZoneInfo(self.zone))):
            if due.timestamp() > instant:  # around a clock change, it may go back or repeat
                yield (instant := due.timestamp())

    def __str__(self) -> str:
        return f"{CronSim(self.line, _SOME_DAY).explain()} ({self.zone})"


@dataclass(frozen=True, slots=True)
class Every:
    seconds: float
    zone: str
    since: float = field(compare=False)
    kind: Literal["every"] = "every"

    def after(self, instant: float) -> Iterator[float]:
        passed = max(math.floor((instant - self.since) / self.seconds), 1)
        dues = (self.since + number * self.seconds for number in count(passed))
        return (due for due in dues if due > instant)

    def __str__(self) -> str:
        return f"Every {span_in_words(self.seconds).removeprefix('1 ')}"


@dataclass(frozen=True, slots=True)
class Once:
    at: float
    zone: str
    kind: Literal["once"] = "once"

    def after(self, instant: float) -> Iterator[float]:
        if self.at > instant:
            yield self.at

    def __str__(self) -> str:
        return f"Once, on {local_time(self.at, self.zone)} ({self.zone})"


@dataclass(frozen=True, slots=True)
class AtStart:
    zone: str
    kind: Literal["start"] = "start"

    def after(self, instant: float) -> Iterator[float]:
        return iter(())

    def __str__(self) -> str:
        return "At each start"


Timing = Cron | Every | Once | AtStart


def next_due(timing: Timing, instant: float) -> float | None:
    return next(timing.after(instant), None)


def shortest_gap(timing: Timing) -> float:
    if isinstance(timing, Cron):
        dues = islice(Cron(timing.line, "UTC").after(_SOME_DAY.timestamp()), 100)
        return min((later - due for due, later in pairwise(dues)), default=math.inf)
    return timing.seconds if isinstance(timing, Every) else math.inf


def local_time(instant: float, zone: str) -> str:
    return f"{datetime.fromtimestamp(instant, ZoneInfo(zone)):%a %Y-%m-%d %H:%M %Z}"


def span_in_words(seconds: float) -> str:
    unit, size = next(((u, s) for u, s in _UNITS.items() if seconds % s == 0), ("second", 1))
    return f"{seconds / size:.10g} {unit}" + ("s" if seconds != size else "")


def zone_name(*choices: ZoneInfo | None) -> str:
    """The first that is given, or else the machine's."""
    return next((zone.key for zone in choices if zone), None) or _machine_zone()


def instant_of(moment: datetime, zone: tzinfo) -> float:
    """The zone counts only if the moment has no offset of its own."""
    return moment.replace(tzinfo=moment.tzinfo or zone).timestamp()


@lru_cache(maxsize=2048)
def parse_cron(text: str) -> str:
    line = " ".join(text.lower().split())
    if line.startswith("@") and line not in _SHORTHANDS:
        raise ValueError(f"there is no such shorthand. {nearest(line, _SHORTHANDS)}")
    line = re.sub(r"(?<!sun)-sun\b", "-7", _SHORTHANDS.get(line, line))
    example = 'Write minute, hour, day, month and weekday, such as "0 9 * * 1-5"'
    if len(line) > _LONGEST_LINE:
        raise ValueError(f"a cron line has at most {_LONGEST_LINE} characters. {example}")
    if len(line.split()) != 5:
        raise ValueError(f"a cron line has five fields. {example}")
    for part, size in zip(line.split(), _FIELD_SIZES, strict=True):
        if any(int(step) > size for step in re.findall(r"/(\d+)", part)):
            fix = "Use an interval, such as every 90m"
            raise ValueError(f"`{part}` starts again after {size}, so its step is too long. {fix}")
    try:
        next(CronSim(line, _SOME_DAY))
    except CronSimError as error:
        part = str(error).removeprefix("Bad ")
        raise ValueError(f"this cron line has an impossible {part}. {example}") from None
    except StopIteration:
        raise ValueError("no date matches this cron line") from None
    return line


def parse_moment(value: object) -> datetime:
    try:
        moment = datetime.fromisoformat(str(value).strip().upper())
    except ValueError:
        raise ValueError("write a date and time such as 2027-03-01T09:00") from None
    if not 1970 < moment.year < 3000:
        raise ValueError("write a year from 1971 to 2999")
    return moment


def _machine_zone() -> str:
    from tzlocal import get_localzone_name

    try:
        return ZoneInfo(get_localzone_name() or "UTC").key
    except (LookupError, ValueError, OSError):  # it has no name that the zone database knows
        return "UTC"


def _a_second_or_more(seconds: float) -> float:
    if seconds < 1:
        raise ValueError("the shortest interval is one second")
    return seconds


CronLine = Annotated[str, AfterValidator(parse_cron)]
Moment = Annotated[datetime, PlainValidator(parse_moment)]
Interval = Annotated[Duration, AfterValidator(_a_second_or_more)]
