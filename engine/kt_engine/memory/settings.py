"""A creature's `memory:`."""

from kt_engine.config.fields import Section


class MemorySettings(Section):
    pass
