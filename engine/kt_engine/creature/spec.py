"""The schema of a creature's `config.yaml`."""

from typing import Annotated, Literal

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
)

from kt_engine.config.fields import FreeForm, Many, Section, Url


class ToolSpec(Section):
    name: str
    type: Literal["builtin", "custom"] = "builtin"
    module: str | None = None
    attribute: str | None = Field(None, alias="class")
    timeout: PositiveFloat | None = None
    max_output: PositiveInt | None = None


class Controller(Section):
    """These keys may stand under `controller:`, which wins, or at the top."""

    llm: str | None = None
    model: str | None = None
    provider: str | None = None
    base_url: Url | None = None
    api_key_env: str | None = None
    temperature: NonNegativeFloat | None = None
    max_tokens: PositiveInt | None = None
    reasoning_effort: str | None = None
    extra_body: FreeForm | None = None


class Surface(Section):
    """A terminal's input and output. Every other host brings its own, and ignores these."""

    type: Literal["cli", "cli_nonblocking", "tui", "stdout", "stdout_prefixed", "none"]


def _by_key(key: str) -> BeforeValidator:
    return BeforeValidator(lambda value: {key: value} if isinstance(value, str) else value)


class CreatureSpec(Controller):
    name: str | None = None
    version: str | None = None
    description: str | None = None
    base_config: str | None = None
    no_inherit: Many[str] = ()
    prompt_mode: Literal["concat", "replace"] = "concat"
    system_prompt: str | None = None
    system_prompt_file: str | None = None
    prompt_context_files: dict[str, str] = Field(default_factory=dict)
    controller: Controller = Controller()
    tools: Many[Annotated[ToolSpec, _by_key("name")]] = ()
    max_iterations: PositiveInt | None = None
    input: Annotated[Surface, _by_key("type")] | None = None
    output: Annotated[Surface, _by_key("type")] | None = None
