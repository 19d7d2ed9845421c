"""A creature's `steps:`, which give each kind of call its model, and its `compact:`."""

from typing import Annotated

from pydantic import Field, NonNegativeFloat, PositiveInt

from kt_engine.config.fields import Section

Share = Annotated[float, Field(gt=0, le=1)]


class Steps(Section):
    plan: str | None = None
    """The model for a turn's first call."""
    act: str | None = None
    """The model for the calls that follow a tool's result, and for sub-agents."""
    vision: str | None = None
    """The model for a call that has a new image."""
    answer: str | None = None
    """The model for one more call, which writes the reply when `act` is done."""
    compact: str | None = None
    """The model that writes summaries."""

    @property
    def given(self) -> dict[str, str]:
        return {step: name for step, name in self if name}


class CompactSettings(Section):
    enabled: bool = True
    """With `false`, a session that outgrows its model needs `/new`."""
    max_tokens: PositiveInt | None = None
    """In place of the model's context window, if it is less. It bounds each call's cost."""
    at_tokens: Annotated[int, Field(ge=0)] = 100_000
    """A summary begins when history is this long, if `threshold` is more. `0` lifts it."""
    threshold: Share = 0.8
    """A summary begins when history fills this share of its room."""
    target: Share = 0.5
    """The share that the summary and the turns that are kept should fill."""
    keep_recent_turns: Annotated[int, Field(ge=0)] = 8
    """At most so many turns are kept word for word. Fewer, if `target` needs it."""
    cooldown_seconds: NonNegativeFloat = 30
    """The pause after a failure. It doubles each time, up to an hour."""
    wait_seconds: NonNegativeFloat = 90
    """How long after a summary began a turn that does not fit still waits for it."""
    compact_model: str | None = None
    """Who summarises. Default: `steps.compact`, or else the session's model."""
