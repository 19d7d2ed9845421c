"""An entry under `models:`."""

from typing import Annotated, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from kt_engine.config.fields import FreeForm, Headers, Many, Secret, Section, Url


class Timeouts(Section):
    connect: PositiveFloat = 10
    first_token: PositiveFloat = 300
    idle: PositiveFloat = 120


class Retries(Section):
    max_retries: Annotated[int, Field(ge=0)] = 3
    base_delay: NonNegativeFloat = 1
    max_delay: NonNegativeFloat = 30


class Price(Section):
    """US dollars per million tokens. Cache reads and writes cost as input unless given."""

    input: NonNegativeFloat
    output: NonNegativeFloat
    cached: NonNegativeFloat | None = None
    cache_write: NonNegativeFloat | None = None


def _free(value: object) -> object:
    return {"input": 0, "output": 0} if str(value).strip() in ("0", "0.0") else value


class ModelSettings(Section):
    provider: str = "openai"
    model: str = ""
    base_url: Url | None = None
    api: Literal["chat", "responses"] | None = None
    api_key: Secret | None = None
    fallback: Many[str] = ()
    context_window: PositiveInt | None = None
    price: Annotated[Price, BeforeValidator(_free)] | None = None
    max_concurrent: PositiveInt | None = None
    max_tokens: PositiveInt | None = None
    temperature: NonNegativeFloat | None = None
    reasoning_effort: str | None = None
    reasoning_tags: Many[str] = ("think", "thinking")
    vision: bool = True
    text_tool_calls: bool = False
    headers: Headers = Field(default_factory=dict)
    extra_body: FreeForm = Field(default_factory=dict)
    timeouts: Timeouts = Timeouts()
    retry_policy: Retries = Retries()
    lines: Many[str] = ()
    """For `echo`: a script to say in turn, in place of repeating."""

    @model_validator(mode="after")
    def _names_a_model(self) -> Self:
        if not self.model and self.provider != "echo":
            raise ValueError("`model` is missing: give the id that the provider knows it by")
        return self
