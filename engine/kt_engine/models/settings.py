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

SUBSCRIPTIONS = ("codex", "copilot")
"""The providers that a person signs in to."""
_UNREAD = {
    "openai": {"lines"},
    "anthropic": {"lines", "api", "temperature"},
    "codex": {"lines", "temperature", "max_tokens"},
    "copilot": {"lines"},
}


class Timeouts(Section):
    connect: PositiveFloat = 10
    """Seconds to reach the server."""
    first_token: PositiveFloat = 300
    """Seconds until the first text, reasoning or tool argument."""
    idle: PositiveFloat = 120
    """Seconds between two of those. Keep-alives do not count."""


class Retries(Section):
    max_retries: Annotated[int, Field(ge=0)] = 3
    """Further attempts after a rate limit, an outage or a timeout."""
    base_delay: NonNegativeFloat = 1
    """Seconds before the first. It doubles each time."""
    max_delay: NonNegativeFloat = 30
    """The longest wait, in seconds."""


class Price(Section):
    """US dollars per million tokens. Cache reads and writes cost as input unless given."""

    input: NonNegativeFloat
    """For tokens that are sent."""
    output: NonNegativeFloat
    """For tokens that the model writes."""
    cached: NonNegativeFloat | None = None
    """For those read from a cache. Default: as `input`."""
    cache_write: NonNegativeFloat | None = None
    """For those written to a cache. Default: as `input`."""


def _free(value: object) -> object:
    return {"input": 0, "output": 0} if str(value).strip() in ("0", "0.0") else value


class ModelSettings(Section):
    provider: str = "openai"
    """`openai`, `anthropic`, the subscription `codex` or `copilot`, `echo`, or a plugin's."""
    model: str = ""
    """The provider's id for it. Default: required, except for `echo`."""
    base_url: Url | None = None
    """A compatible server. For `openai` it usually ends in `/v1`. Default: the provider's."""
    api: Literal["chat", "responses"] | None = None
    """Which of OpenAI's APIs to speak. Default: `chat` with a `base_url`, or else `responses`."""
    api_key: Secret | None = None
    """Optional with a `base_url`. Default: with no `base_url`, the provider's variable."""
    fallback: Many[str] = ()
    """Models to try when this one fails."""
    context_window: PositiveInt | None = None
    """The model's limit, in tokens. Default: the listed one, a local server's, or 128,000."""
    price: Annotated[Price, BeforeValidator(_free)] | None = None
    """US dollars per million tokens. `0` is free. Default: the listed one."""
    max_concurrent: PositiveInt | None = None
    """Calls at once. Others wait, which counts towards no timeout. Default: no limit."""
    max_tokens: PositiveInt | None = None
    """The limit on one answer. Default: the server's, or 16,384 for `anthropic`."""
    temperature: NonNegativeFloat | None = None
    """Not for `anthropic`, whose API rejects it. Default: the server's."""
    reasoning_effort: str | None = None
    """Sent as written. For `anthropic` it turns on adaptive thinking. Default: the server's."""
    reasoning_tags: Many[str] = ("think", "thinking")
    """Tags whose content is hidden from the answer."""
    vision: bool = True
    """With `false`, each image becomes a short note."""
    max_images: PositiveInt = 8
    """Images in a request. Past it, the oldest become notes. New ones are all shown once."""
    max_images_mb: PositiveFloat = 10
    """The size of a request's images together. Past it, the oldest become notes."""
    text_tool_calls: bool = False
    """Whether to run tool calls that the model writes in its text."""
    headers: Headers = Field(default_factory=dict)
    """More HTTP headers. Values that look like credentials by their names are kept secret."""
    extra_body: FreeForm = Field(default_factory=dict)
    """Top-level fields that are added to each request or replace ours. `null` removes one."""
    timeouts: Timeouts = Timeouts()
    """When a silent call is given up."""
    retry_policy: Retries = Retries()
    """How a failed call is made again."""
    lines: Many[str] = ()
    """For `echo`: a script to say in turn, in place of repeating."""

    @property
    def is_subscription(self) -> bool:
        return self.provider in SUBSCRIPTIONS

    @property
    def unused(self) -> dict[str, str]:
        """The keys that are given but that its provider does not read, each with the reason."""
        keys = self.model_fields_set & _UNREAD.get(self.provider, set())
        return dict.fromkeys(sorted(keys), f"the provider `{self.provider}` does not take it")

    @model_validator(mode="after")
    def _names_a_model(self) -> Self:
        if not self.model and self.provider != "echo":
            raise ValueError("`model` is missing: give the id that the provider knows it by")
        if self.is_subscription and (self.base_url or self.api_key):
            raise ValueError(
                f"`{self.provider}` takes no address or key. Run `kt login {self.provider}`"
            )
        return self
