"""`schedules:` and `scheduling:`."""

from typing import Self
from zoneinfo import ZoneInfo

from pydantic import NonNegativeInt, PositiveInt, model_validator

from kt_engine.config.fields import Duration, Section
from kt_engine.config.zones import Zone
from kt_engine.timing import (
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
from kt_gateway.config.runs import RunSettings


class ScheduleSettings(RunSettings):
    cron: CronLine | None = None
    every: Interval | None = None
    at: Moment | None = None
    timezone: Zone | None = None
    grace: Duration | None = None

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
    pause_after: PositiveInt = 3
    max_per_person: NonNegativeInt = 20
    shortest_interval: Interval = 300
    grace: Duration = 3600
    runs_may_add: bool = False
