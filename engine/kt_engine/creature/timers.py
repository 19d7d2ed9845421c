"""A creature's triggers that go by the clock."""

from dataclasses import dataclass
from zoneinfo import ZoneInfo

from kt_engine.config.fields import Duration, Section
from kt_engine.config.timing import AtStart, Cron, CronLine, Every, Timing, zone_name
from kt_engine.config.zones import Zone


class TimerOptions(Section):
    timezone: Zone | None = None
    """The zone that it goes by. Default: the host's."""
    session: str | None = None
    """On the gateway, runs with one name share a session. Default: a fresh one."""
    timeout: Duration = 3600
    """On the gateway, a run that takes longer is stopped."""
    grace: Duration | None = None
    """On the gateway, how late a run may start. Default: `scheduling.grace`."""


class _IntervalOptions(TimerOptions):
    interval: Duration = 60
    """The time between runs."""
    immediate: bool = False
    """Whether it also fires at each start, from which it then counts."""


class _CronOptions(TimerOptions):
    cron: CronLine
    """A cron line, such as `0 9 * * 1-5`."""


TIMER_TYPES: dict[str, type[TimerOptions]] = {
    "timer": _IntervalOptions,
    "cron": _CronOptions,
    "startup": TimerOptions,
}


@dataclass(frozen=True, slots=True)
class Timer:
    name: str
    prompt: str
    deliver_to: tuple[str, ...]
    options: TimerOptions
    """Its `session`, `timeout` and `grace` are for the host to read, as `deliver_to` is."""

    @property
    def at_start(self) -> bool:
        if isinstance(self.options, _IntervalOptions):
            return self.options.immediate
        return not isinstance(self.options, _CronOptions)

    def timing(self, now: float, host_zone: ZoneInfo | None = None) -> Timing:
        zone = zone_name(self.options.timezone, host_zone)
        match self.options:
            case _IntervalOptions(interval=seconds):
                return Every(seconds, zone, since=now)
            case _CronOptions(cron=line):
                return Cron(line, zone)
        return AtStart(zone)
