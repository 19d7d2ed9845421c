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

from kt_engine.config.fields import Duration, Many, Section
from kt_engine.creature.presence import AmbientSetting, AwarenessLevel
from kt_engine.creature.steps import CompactSettings, Steps
from kt_engine.creature.termination import TerminationSettings
from kt_engine.loader.controller import Controller
from kt_engine.models.settings import ModelSettings
from kt_engine.tools.knowledge.settings import SourceSettings
from kt_engine.tools.mcp.settings import ServerSettings
from kt_engine.tools.memory.settings import MemorySettings


class ModuleSpec(Section):
    """A tool, plugin, trigger, input or output. Its options may be flat or under `options`."""

    name: str = ""
    """A built-in's name, a package's, or one for your own."""
    type: str = ""
    """`custom` or `package`, or a built-in kind such as `timer`. Default: by the other keys."""
    module: str | None = None
    """A Python file, or a dotted module in a package."""
    attribute: str | None = Field(default=None, alias="class")
    """The function or class in the module. Default: for a tool, `name`."""
    options: dict[str, object] = Field(default_factory=dict)
    """Its own keys. They may also stand beside these."""

    @model_validator(mode="wrap")
    @classmethod
    def _gather_options(cls, data: object, check: ModelWrapValidatorHandler[Self]) -> Self:
        if isinstance(data, dict) and isinstance(nested := data.get("options") or {}, dict):
            own = {field.alias or name for name, field in cls.model_fields.items()}
            data = {"class" if key == "class_name" else key: item for key, item in data.items()}
            flat = {key: item for key, item in data.items() if key not in own}
            data = {key: data[key] for key in data.keys() & own} | {"options": flat | nested}
        return check(data)


class PluginSpec(ModuleSpec):
    optional: bool = False
    """If it cannot be loaded, it is skipped with a warning, even if it may be a guard."""


class SourceSpec(ModuleSpec):
    prompt: str = ""
    """What the creature is told, before any text from the module."""
    deliver_to: Many[str] = ()
    """On the gateway, where the answers go. A module can have only one."""


class OutputSpec(ModuleSpec):
    controller_direct: bool | None = None
    """No effect: the creature's answers always go to its output."""
    named_outputs: dict[str, object] | None = None
    """No effect: a creature has one output."""


def _by_key(key: str) -> BeforeValidator:
    return BeforeValidator(lambda value: {key: value} if isinstance(value, str) else value)


_Modules = Many[Annotated[ModuleSpec, _by_key("name")]]
_Plugins = Many[Annotated[PluginSpec, _by_key("name")]]
_Packs = Many[Literal["auto-compact"]]


class SubagentSpec(Section):
    name: str
    """The tool's name. Default: required, or with `creature` its folder's."""
    type: Literal["builtin", "custom", "creature", "package"] | None = None
    """The other keys decide its kind, but a `custom` one with no prompt gets a plain one."""
    creature: str | None = None
    """A whole creature's folder or `@package/path`, which brings its own prompt."""
    module: str | None = None
    """A Python file, or a package's dotted module, that holds a dict of these keys."""
    config: str | None = None
    """The name of that dict. Default: `name`."""
    description: str = ""
    """Tells the parent when to use it. Default: the built-in's or the creature's."""
    system_prompt: str = ""
    """Makes it an inline one. It is no template."""
    prompt_file: str | None = None
    """The same, from a file."""
    extra_prompt: str = ""
    """Added to its prompt."""
    extra_prompt_file: str | None = None
    """The same, from a file."""
    tools: Many[str] | None = None
    """Names from among the parent's, or a whole creature's own. Default: by its kind."""
    can_modify: bool | None = None
    """With `false`, it has only read-only tools.
    Default: `true` for `worker`, a whole creature, or one with `tools`."""
    model: str | None = None
    """A name from `models`. Default: a whole creature's own, or else the parent's for `act`."""
    temperature: NonNegativeFloat | None = None
    """In place of its model's own."""
    max_turns: NonNegativeInt = 0
    """A cap on its steps, within its share. Default: its creature's `max_iterations`."""
    budget_allocation: NonNegativeInt = 0
    """Another cap on its steps. The lower one holds. Default: none."""
    timeout: NonNegativeFloat = 0
    """Seconds. It is then stopped, and the parent gets its last words. Default: 1800."""
    plugins: _Plugins = ()
    """Its own. Its parent's bind it too."""
    default_plugins: _Packs = ()
    """No effect: compaction is on in any case."""
    compact: CompactSettings | None = None
    """In place of its parent's, or a whole creature's own."""

    # These change nothing here. See `unsupported.py`.
    interactive: bool | None = None
    """No effect: a sub-agent takes one task, and answers its parent."""
    stateless: bool | None = None
    """No effect: it starts afresh for each task."""
    output_to: Literal["controller", "external"] | None = None
    """No effect: it answers its parent."""
    context_mode: str | None = None
    """No effect: it takes one task."""
    budget_inherit: bool | None = None
    """No effect: it always draws on its parent's steps."""


class CommandSpec(Section):
    """A chat command of the creature's own. It has a `prompt`, a `module` or a `skill`."""

    description: str = ""
    """For `/help` and the platforms' menus. Default: the function's or the skill's."""
    prompt: str = ""
    """A Jinja template for the asker's message. `args` is what follows the command."""
    module: str | None = None
    """A Python file, or a package's dotted module, with a function that answers with no model."""
    function: str | None = None
    """Its name in that module. Default: the command's."""
    options: dict[str, object] = Field(default_factory=dict)
    """For the function, which takes them as a tool does."""
    timeout: Duration = 30
    """How long the function may take."""
    skill: str | None = None
    """One of its skills. Default: the one of the command's name."""
    owners_only: bool = False
    """Whether only owners may use it, unless a route's `commands` says otherwise."""
    enabled: bool = True
    """`false` removes a command that is inherited, or that a skill brings."""

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        if sum(map(bool, (self.prompt, self.module, self.skill))) > 1:
            raise ValueError("give only one of `prompt`, `module` and `skill`")
        if not self.module and self.model_fields_set & {"function", "options", "timeout"}:
            raise ValueError("`function`, `options` and `timeout` need a `module`")
        return self


class FolderSpec(Section):
    path: str
    """The folder."""
    write: bool = False
    """Whether tools may change what is in it."""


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
    """On the gateway, its key under `creatures` wins. Default: the folder's."""
    version: str | None = None
    """For your own use."""
    description: str | None = None
    """Shown by `/help`, and to a parent that has it as a sub-agent."""
    base_config: str | None = None
    """The creature that it inherits from: a folder or `@package/path`."""
    no_inherit: Many[str] = ()
    """Keys for which it takes nothing from its base."""
    prompt_mode: Literal["concat", "replace"] = "concat"
    """`replace` drops the base's prompt."""
    system_prompt: str | None = None
    """A Jinja template. It follows that of the file. Default: one line with its name."""
    system_prompt_file: str | None = None
    """The same, from a file."""
    prompt_context_files: dict[str, str] = Field(default_factory=dict)
    """Template variables, each with the file that holds its text."""
    controller: Controller = Controller()
    """The keys for its model. They may also stand at the top, but these win."""
    tools: _Modules = ()
    """Names, or a name with options."""
    subagents: Many[Annotated[SubagentSpec, BeforeValidator(_subagent)]] = ()
    """Built-in names, paths of creatures, or their keys."""
    require_approval: Many[str] = ()
    """Tools that ask before they run: names or globs, and `server.tool` for MCP."""
    folders: Many[Annotated[FolderSpec, _by_key("path")]] = ()
    """What file tools and the shell see beside the workspace. A path alone will do."""
    knowledge: Many[Annotated[SourceSettings, _by_key("path")]] = ()
    """Documents that it answers from: folders, files and sites. A path alone will do."""
    knowledge_only: bool | None = None
    """Whether it answers only what its documents cover. Default: `false`."""
    knowledge_characters: PositiveInt | None = None
    """How much of its documents comes with one message. Default: 4000."""
    mcp_servers: Many[ServerSettings] = ()
    """Joined to the gateway's. Its own wins over one of the same name."""
    skills: Many[str] = ()
    """More skills: folders, the names of packages' skills, or `"*"` for all of those."""
    commands: dict[str, CommandSpec] = Field(default_factory=dict)
    """Its own chat commands, by name. Each skill is one too."""
    skill_index_budget_bytes: PositiveInt = 20480
    """The size of the list of skills in the prompt. The model can ask for the rest."""
    plugins: _Plugins = ()
    """Hooks round its model and tool calls: built-in, a package's or its own."""
    default_plugins: _Packs = ()
    """No effect: compaction is on in any case."""
    triggers: Many[SourceSpec] = ()
    """What starts a turn with no message: a `timer`, `cron`, `startup` or its own module."""
    startup_trigger: SourceSpec | None = None
    """A turn at each start."""
    models: dict[str, ModelSettings] | None = None
    """Its own, beside the host's."""
    steps: Steps | None = None
    """A name from `models` for each kind of call."""
    compact: CompactSettings | None = None
    """When and how its history is summarised. Default: on."""
    memory: MemorySettings | None = None
    """What it may search, and how."""
    fork_enabled: bool | None = None
    """Whether it has side threads. Default: `true`, with no tool `fork` if it has few others."""
    awareness: AwarenessLevel | None = None
    """How much of a room it perceives. Default: `addressed`."""
    ambient: AmbientSetting | None = None
    """Whether it acts unasked: `true`, `false` or its keys. Default: `false`."""
    max_iterations: PositiveInt | None = None
    """Model calls in one turn, its sub-agents' included. Default: 40."""
    input: Annotated[SourceSpec, _by_key("type")] | None = None
    """A module that brings it messages. A terminal's, such as `cli`, is left to the host."""
    output: Annotated[OutputSpec, _by_key("type")] | None = None
    """A module that gets its answers. A terminal's, such as `stdout`, is left to the host."""
    termination: TerminationSettings | None = None
    """When a session ends for good."""
    output_wiring: list[object] | None = None
    """Only in a team: the members that get its answers, unless the recipe says otherwise."""

    # These change nothing here. See `unsupported.py`.
    session_key: str | None = None
    """No effect: sessions share no state."""
    disable_provider_tools: Many[str] = ()
    """No effect: no provider's tools are turned on."""
    framework_hint_overrides: dict[str, object] | None = None
    """No effect: the prompt has no generated sections."""
