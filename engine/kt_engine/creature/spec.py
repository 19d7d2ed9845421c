"""The schema of a creature's `config.yaml`."""

from pathlib import PurePath
from typing import Annotated, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    ModelWrapValidatorHandler,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveInt,
    model_validator,
)

from kt_engine.config.fields import FreeForm, Many, Section, Url
from kt_engine.creature.presence import AmbientSetting, AwarenessLevel
from kt_engine.creature.steps import CompactSettings, Steps
from kt_engine.mcp.settings import ServerSettings
from kt_engine.memory.settings import MemorySettings
from kt_engine.models.settings import ModelSettings


class ModuleSpec(Section):
    """A tool, plugin, trigger, input or output. Its options may be flat or under `options`."""

    name: str = ""
    type: str = ""
    module: str | None = None
    attribute: str | None = Field(None, alias="class")
    options: dict[str, object] = Field(default_factory=dict)

    @model_validator(mode="wrap")
    @classmethod
    def _gather_options(cls, data: object, check: ModelWrapValidatorHandler[Self]) -> Self:
        if isinstance(data, dict) and isinstance(nested := data.get("options") or {}, dict):
            own = {field.alias or name for name, field in cls.model_fields.items()}
            data = {"class" if key == "class_name" else key: item for key, item in data.items()}
            flat = {key: item for key, item in data.items() if key not in own}
            data = {key: data[key] for key in data.keys() & own} | {"options": flat | nested}
        return check(data)


class SourceSpec(ModuleSpec):
    prompt: str = ""
    deliver_to: Many[str] = ()


class SubagentSpec(Section):
    name: str
    type: Literal["builtin", "custom", "creature"] | None = None
    creature: str | None = None
    description: str = ""
    system_prompt: str = ""
    prompt_file: str | None = None
    extra_prompt: str = ""
    tools: Many[str] | None = None
    can_modify: bool | None = None
    model: str | None = None
    max_turns: NonNegativeInt = 0
    timeout: NonNegativeFloat = 0


class FolderSpec(Section):
    path: str
    write: bool = False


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
    lines: Many[str] | None = None


def _subagent(value: object) -> object:
    """A bare word is a built-in one, and a path is a whole creature."""
    if isinstance(value, str):
        value = {"creature" if "/" in value else "name": value}
    if isinstance(value, dict) and isinstance(path := value.get("creature"), str):
        return {"name": PurePath(path).name} | value
    return value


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
    tools: Many[Annotated[ModuleSpec, _by_key("name")]] = ()
    subagents: Many[Annotated[SubagentSpec, BeforeValidator(_subagent)]] = ()
    require_approval: Many[str] = ()
    folders: Many[Annotated[FolderSpec, _by_key("path")]] = ()
    mcp_servers: Many[ServerSettings] = ()
    skills: Many[str] = ()
    skill_index_budget_bytes: PositiveInt = 4096
    plugins: Many[Annotated[ModuleSpec, _by_key("name")]] = ()
    triggers: Many[SourceSpec] = ()
    startup_trigger: SourceSpec | None = None
    models: dict[str, ModelSettings] | None = None
    steps: Steps | None = None
    compact: CompactSettings | None = None
    memory: MemorySettings | None = None
    fork_enabled: bool | None = None
    awareness: AwarenessLevel | None = None
    ambient: AmbientSetting | None = None
    max_iterations: PositiveInt | None = None
    input: Annotated[SourceSpec, _by_key("type")] | None = None
    output: Annotated[ModuleSpec, _by_key("type")] | None = None
