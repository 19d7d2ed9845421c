"""The keys that may stand under `controller:`, which wins, or at the top of a creature's config."""

from typing import Literal

from pydantic import (
    NonNegativeFloat,
    NonNegativeInt,
    PositiveInt,
    field_validator,
)

from kt_engine.config.fields import FreeForm, Many, Section, Url
from kt_engine.models.settings import Retries

DocMode = Literal["brief", "standard", "full"]

OLD_NAMES = {"llm": "llm_profile", "tool_doc_mode": "skill_mode"}


class RetryPolicy(Retries):
    jitter: NonNegativeFloat | None = None
    retry_classes: Many[str] | None = None


class Controller(Section):
    llm: str | None = None
    llm_profile: str | None = None
    model: str | None = None
    provider: str | None = None
    base_url: Url | None = None
    api_key_env: str | None = None
    auth_mode: str | None = None
    temperature: NonNegativeFloat | None = None
    max_tokens: PositiveInt | None = None
    reasoning_effort: str | None = None
    service_tier: str | None = None
    extra_body: FreeForm | None = None
    retry_policy: RetryPolicy | None = None
    tool_format: Literal["native", "bracket", "xml", "custom"] | None = None
    tool_doc_mode: DocMode | None = None
    skill_mode: DocMode | None = None
    max_messages: NonNegativeInt | None = None
    ephemeral: bool | None = None
    lines: Many[str] | None = None

    # These change nothing here. See `unsupported.py`.
    variation: str | None = None
    variation_selections: dict[str, object] | None = None
    include_tools_in_prompt: bool | None = None
    include_hints_in_prompt: bool | None = None
    sanitize_orphan_tool_calls: bool | None = None
    pwd_guard: Literal["warn", "block", "off"] | None = None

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
