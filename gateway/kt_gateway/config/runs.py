"""`schedules:` and `scheduling:`, and the keys that schedules share with webhooks."""

from typing import Self
from zoneinfo import ZoneInfo

from pydantic import NonNegativeInt, PositiveInt, model_validator

from kt_engine.config.fields import Duration, Section
from kt_engine.config.timing import (
    Cron,
    CronLine,
    Every,
    Interval,
    Moment,
    Once,
    Timing,
    instant_of,
    zone_name,
)
from kt_engine.config.zones import Zone
from kt_gateway.config.destinations import DeliverTo


class RunSettings(Section):
    creature: str | None = None
    """The creature or team that is asked. Default: the first."""
    prompt: str = ""
    """What it is asked. Give this, `text` or both."""
    text: str = ""
    """Posted as it is, with no model, and before any answer."""
    session: str | None = None
    """Runs with one name share a session, and so remember each other. Default: a fresh one."""
    deliver_to: DeliverTo = ()
    """Where the `text` and the final answer go."""
    thread: bool = True
    """Whether the first post in a room opens a thread."""
    timeout: Duration = 3600
    """A run that takes longer, with its background jobs and its team, is stopped."""

    @model_validator(mode="after")
    def _does_something(self) -> Self:
        if not self.prompt.strip() and not self.text.strip():
            raise ValueError("give a `prompt` for the creature, or a `text` to post as it is")
        if not self.prompt.strip() and not self.deliver_to:
            raise ValueError("`deliver_to` is missing: say where the `text` is to go")
        return self


class ScheduleSettings(RunSettings):
    cron: CronLine | None = None
    """A cron line, such as `0 9 * * 1-5`. Give one of `cron`, `every` and `at`."""
    every: Interval | None = None
    """An interval of at least a second. It counts from when it was first read, across restarts."""
    at: Moment | None = None
    """One time, such as `2027-03-01T09:00`."""
    timezone: Zone | None = None
    """For `cron`, and for an `at` with no offset. Default: the gateway's."""
    grace: Duration | None = None
    """How late a run may start. Default: `scheduling.grace`."""

    @model_validator(mode="after")
    def _has_one_timing(self) -> Self:
        if [self.cron, self.every, self.at].count(None) != 2:
            raise ValueError("say when it runs, with just one of `cron`, `every` and `at`")
        return self

    def timing(self, now: float, gateway_zone: ZoneInfo | None) -> Timing:
        zone = zone_name(self.timezone, gateway_zone)
        if self.cron:
            return Cron(self.cron, zone)
        if self.every:
            return Every(self.every, zone, since=now)
        assert self.at
        return Once(instant_of(self.at, ZoneInfo(zone)), zone)


class Scheduling(Section):
    max_concurrent: PositiveInt = 4
    """Scheduled runs at once. The rest wait."""
    pause_after: PositiveInt = 3
    """Failures in a row that pause a schedule."""
    max_per_person: NonNegativeInt = 20
    """Schedules that one person may have from chats."""
    shortest_interval: Interval = 300
    """Between the runs of a schedule from a chat."""
    grace: Duration = 3600
    """How late a run may start, for schedules that do not say."""
    runs_may_add: bool = False
    """Whether the runs of schedules and webhooks may call `add_schedule`."""
