"""`studio:`."""

from kt_engine.config.fields import Section


class StudioSettings(Section):
    packs: str | None = None
