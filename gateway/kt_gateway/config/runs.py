"""The keys that schedules and webhooks have in common."""

from typing import Self

from pydantic import model_validator

from kt_engine.config.fields import Duration, Section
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
