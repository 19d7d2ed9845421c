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

from kt_engine.config.fields import Many, Section
from kt_engine.creature.controller import Controller
from kt_engine.creature.presence import AmbientSetting, AwarenessLevel
from kt_engine.creature.steps import CompactSettings, Steps
from kt_engine.creature.termination import TerminationSettings
from kt_engine.mcp.settings import ServerSettings
from kt_engine.memory.settings import MemorySettings
from kt_engine.models.settings import ModelSettings


class ModuleSpec(Section):
    """A tool, plugin, trigger, input or output. Its options may be flat or under `options`."""

    name: str = ""
    type: str = ""
    module: str | None = None
    attribute: str | None = Field(default=None, alias="class")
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


class OutputSpec(ModuleSpec):
    controller_direct: bool | None = None
    named_outputs: dict[str, object] | None = None


def _by_key(key: str) -> BeforeValidator:
    return BeforeValidator(lambda value: {key: value} if isinstance(value, str) else value)


_Modules = Many[Annotated[ModuleSpec, _by_key("name")]]
_Packs = Many[Literal["auto-compact"]]  # compaction is on in any case


class SubagentSpec(Section):
    name: str
    type: Literal["builtin", "custom", "creature", "package"] | None = None
    creature: str | None = None
    module: str | None = None
    config: str | None = None
    """The name of a dict of these keys in the module."""
    description: str = ""
    system_prompt: str = ""
    prompt_file: str | None = None
    extra_prompt: str = ""
    extra_prompt_file: str | None = None
    tools: Many[str] | None = None
    can_modify: bool | None = None
    model: str | None = None
    temperature: NonNegativeFloat | None = None
    max_turns: NonNegativeInt = 0
    budget_allocation: NonNegativeInt = 0
    timeout: NonNegativeFloat = 0
    plugins: _Modules = ()
    default_plugins: _Packs = ()
    compact: CompactSettings | None = None

    # These change nothing here. See `unsupported.py`.
    interactive: bool | None = None
    stateless: bool | None = None
    output_to: Literal["controller", "external"] | None = None
    context_mode: str | None = None
    budget_inherit: bool | None = None


class FolderSpec(Section):
    path: str
    write: bool = False


def _subagent(value: object) -> object:
    """A bare word is a built-in one, and a path is a whole creature."""
    if isinstance(value, str):
        value = {"creature" if "/" in value else "name": value}
    if isinstance(value, dict) and isinstance(nested := value.get("options"), dict):
        value = {key: item for key, item in value.items() if key != "options"} | nested
    if isinstance(value, dict) and isinstance(path := value.get("creature"), str):
        return {"name": PurePath(path).name} | value
    return value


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
    tools: _Modules = ()
    subagents: Many[Annotated[SubagentSpec, BeforeValidator(_subagent)]] = ()
    require_approval: Many[str] = ()
    folders: Many[Annotated[FolderSpec, _by_key("path")]] = ()
    mcp_servers: Many[ServerSettings] = ()
    skills: Many[str] = ()
    skill_index_budget_bytes: PositiveInt = 4096
    plugins: _Modules = ()
    default_plugins: _Packs = ()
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
    output: Annotated[OutputSpec, _by_key("type")] | None = None
    termination: TerminationSettings | None = None
    output_wiring: list[object] | None = None
    """For a team to read."""

    # These change nothing here. See `unsupported.py`.
    session_key: str | None = None
    disable_provider_tools: Many[str] = ()
    framework_hint_overrides: dict[str, object] | None = None
