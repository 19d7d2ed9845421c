"""The keys that may stand under `controller:`, which wins, or at the top of a creature's config."""

from typing import Literal

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt, field_validator

from kt_engine.config.fields import FreeForm, Many, Section, Url
from kt_engine.models.settings import Retries

DocMode = Literal["brief", "standard", "full"]

OLD_NAMES = {"llm": "llm_profile", "tool_doc_mode": "skill_mode"}


class RetryPolicy(Retries):
    jitter: NonNegativeFloat | None = None
    """No effect: the jitter is fixed."""
    retry_classes: Many[str] | None = None
    """No effect: rate limits, outages and timeouts are retried."""


class Controller(Section):
    llm: str | None = None
    """A name from `models`, or `echo`, `openai/ID` or `anthropic/ID`. Default: `default`."""
    llm_profile: str | None = None
    """Another name for `llm`."""
    model: str | None = None
    """A name or an id from `models`. With any of the next three, the id of a model of its own."""
    provider: str | None = None
    """Of its own `model`, as under `models`."""
    base_url: Url | None = None
    """It wins over an `llm` of this file or a base, and gets only the key of `api_key_env`."""
    api_key_env: str | None = None
    """The name of the variable that holds the key for its own `model` or `base_url`."""
    auth_mode: str | None = None
    """`anthropic` means `provider: anthropic`, and `codex-oauth` a ChatGPT subscription."""
    temperature: NonNegativeFloat | None = None
    """In place of the model's own."""
    max_tokens: PositiveInt | None = None
    """In place of the model's own."""
    reasoning_effort: str | None = None
    """In place of the model's own."""
    service_tier: str | None = None
    """Sent to an `openai` model."""
    extra_body: FreeForm | None = None
    """In place of the model's own."""
    retry_policy: RetryPolicy | None = None
    """In place of the model's own."""
    tool_format: Literal["native", "bracket", "xml", "custom"] | None = None
    """All but `native` turn on the model's `text_tool_calls`. Default: `native`."""
    tool_doc_mode: DocMode | None = None
    """`brief` shows each tool's first sentence, and `full` adds its manual. Default: `standard`."""
    skill_mode: DocMode | None = None
    """Another name for `tool_doc_mode`."""
    max_messages: NonNegativeInt | None = None
    """The most that the model is shown, tool results included. Default: 0, no limit."""
    ephemeral: bool | None = None
    """With `true`, the model is shown no earlier turn. Default: `false`."""
    lines: Many[str] | None = None
    """What it says in turn, whenever its model is `echo`."""

    # These change nothing here. See `unsupported.py`.
    variation: str | None = None
    """No effect: models have no variations."""
    variation_selections: dict[str, object] | None = None
    """No effect: models have no variations."""
    include_tools_in_prompt: bool | None = None
    """No effect: tools go to the model as schemas."""
    include_hints_in_prompt: bool | None = None
    """No effect: the prompt has no generated sections."""
    sanitize_orphan_tool_calls: bool | None = None
    """No effect: every call always has its result."""
    pwd_guard: Literal["warn", "block", "off"] | None = None
    """No effect: file tools always block. List other places under `folders`."""

    @field_validator(
        "llm", "llm_profile", "model", "provider", "base_url", "api_key_env", mode="before"
    )
    @classmethod
    def _blank_is_not_given(cls, value: object) -> object:
        return (value.strip() or None) if isinstance(value, str) else value

    @field_validator("tool_format", mode="before")
    @classmethod
    def _markers_of_its_own(cls, value: object) -> object:
        return "custom" if isinstance(value, dict) else value

    @field_validator("skill_mode", mode="before")
    @classmethod
    def _in_todays_words(cls, value: object) -> object:
        return {"dynamic": "standard", "static": "full"}.get(str(value), value)
