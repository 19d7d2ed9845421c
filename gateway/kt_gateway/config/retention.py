"""`retention:`."""

from kt_engine.config.fields import Section


class Retention(Section):
    pass
