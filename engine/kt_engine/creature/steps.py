"""A creature's `steps:`, which give each kind of call its model, and its `compact:`."""

from typing import Annotated

from pydantic import Field, NonNegativeFloat, PositiveInt

from kt_engine.config.fields import Section

Share = Annotated[float, Field(gt=0, le=1)]


class Steps(Section):
    plan: str | None = None
    act: str | None = None
    vision: str | None = None
    answer: str | None = None
    compact: str | None = None

    @property
    def given(self) -> dict[str, str]:
        return {step: name for step, name in self if name}


class CompactSettings(Section):
    enabled: bool = True
    max_tokens: PositiveInt | None = None
    """In place of the model's context window, if it is less."""
    threshold: Share = 0.8
    target: Share = 0.5
    keep_recent_turns: Annotated[int, Field(ge=0)] = 8
    cooldown_seconds: NonNegativeFloat = 30
    wait_seconds: NonNegativeFloat = 90
    compact_model: str | None = None
