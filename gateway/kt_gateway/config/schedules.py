"""`schedules:` and `scheduling:`."""

from pydantic import PositiveInt

from kt_engine.config.fields import Section
from kt_gateway.config.runs import RunSettings


class ScheduleSettings(RunSettings):
    pass


class Scheduling(Section):
    max_concurrent: PositiveInt = 4
