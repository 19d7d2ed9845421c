"""The keys that schedules and webhooks have in common."""

from typing import Self

from pydantic import model_validator

from kt_engine.config.fields import Duration, Section
from kt_gateway.config.destinations import DeliverTo


class RunSettings(Section):
    creature: str | None = None
    prompt: str = ""
    text: str = ""
    session: str | None = None
    deliver_to: DeliverTo = ()
    thread: bool = True
    timeout: Duration = 3600

    @model_validator(mode="after")
    def _does_something(self) -> Self:
        if not self.prompt.strip() and not self.text.strip():
            raise ValueError("give a `prompt` for the creature, or a `text` to post as it is")
        if not self.prompt.strip() and not self.deliver_to:
            raise ValueError("`deliver_to` is missing: say where the `text` is to go")
        return self
