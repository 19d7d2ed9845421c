"""Loads a creature's `subagents` as tools. Each stays within its parent's rules and plugins."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from kt_engine.config.document import Document
from kt_engine.config.files import read_text
from kt_engine.config.hints import nearest
from kt_engine.creature.budget import budgets_of
from kt_engine.creature.creature import Creature
from kt_engine.creature.steps import Steps
from kt_engine.errors import ConfigError
from kt_engine.loader.compat.permgate import check_guarded
from kt_engine.loader.compat.sandbox import SandboxPlugin
from kt_engine.loader.compat.tool_names import our_names, skipped_tools, team_tools
from kt_engine.loader.compat.unsupported import skip_subagent_keys
from kt_engine.loader.config_chain import ConfigChain, ConfigItem, ConfigLayer, UnsupportedError
from kt_engine.loader.locate import in_package, locate
from kt_engine.loader.model_choice import model_id
from kt_engine.loader.own_code import find_code
from kt_engine.loader.plugins import LoadedPlugins
from kt_engine.loader.spec import ModuleSpec, SubagentSpec
from kt_engine.models.catalog import Models
from kt_engine.models.settings import ModelSettings
from kt_engine.tools.function import tool
from kt_engine.tools.mcp.credentials import Credentials
from kt_engine.tools.tool import ArgumentError, Delegate, Tool, ToolContext, ToolResult, Toolset

_FOR_THE_PARENT = ("ask_user", "react", "stop_task")  # a child has no conversation of its own

Load = Callable[[Path, str, Creature], Creature]
"""Loads a whole creature from a file, under a name, as a child of another."""
_BUILT_IN = "@builtin/subagents"
_LACKING = {
    "response": "a creature writes its own answers. See `steps.answer`",
    "memory_read": "memory is read with the tools `recall` and `search_memory`",
    "memory_write": "memory is written with the tool `remember`",
    "coordinator": "for several creatures that work together, make a team",
}
_FORK_SECONDS = 600


def with_subagents(parent: Creature, chain: ConfigChain, models: Models, load: Load) -> Creature:
    children, tools = [], dict(parent.tools)
    absent = (skipped_tools(chain) | team_tools(chain)) - parent.tools.keys()
    for entry in chain.joined("subagents", SubagentSpec):
        spec, name = entry.spec, f"{parent.name}/{entry.spec.name}"
        if spec.name == "fork" and spec.model_fields_set <= {"name", "type"}:  # it comes by itself
            continue
        with entry.loading():
            if spec.name in tools:
                raise ConfigError(f"a tool is named `{spec.name}` too")
            if spec.creature:
                child = load(locate(spec.creature, entry.layer.document.path.parent), name, parent)
            else:
                spec = completed(spec, entry.layer, parent)
                child = _inline(parent, name, spec.system_prompt)
            if spec.tools:
                kept = our_names(tool for tool in spec.tools if tool not in absent)
                spec = spec.model_copy(update={"tools": tuple(kept)})
            child = _as_child(_with_model(child, parent, spec, models), spec)
        if entry.is_skipped:
            continue
        child = replace(child, missing_tools={**child.missing_tools, **_withheld(entry, child)})
        skip_subagent_keys(entry := replace(entry, spec=spec))
        children.append(child := _with_plugins(child, entry, chain, parent))
        harmless = not child.toolsets and all(tool.read_only for tool in child.tools.values())
        read_only, seconds = child.read_only or harmless, spec.timeout or 1800
        about = f"{child.description} It sees only the task that you give it."
        with entry.blamed():
            made = _delegating_tool(spec.name, about, name, seconds)
        tools[spec.name] = replace(made, read_only=read_only, may_background=True)
    return replace(parent, tools=tools, subagents=tuple(children))


def _withheld(entry: ConfigItem[SubagentSpec], child: Creature) -> dict[str, str]:
    """Gives a warning for each tool that the entry lists and a sub-agent may not have."""
    warnings = {}
    for name in entry.spec.tools or ():
        if name in _FOR_THE_PARENT:
            why = "a sub-agent has no conversation of its own. Remove it"
        elif child.read_only and name not in child.current().tools:
            why = "with `can_modify: false`, it has only tools that read. Remove one of the two"
        else:
            continue
        problem = f"`{name}` is not offered: {why}"
        warnings[name] = str(entry.layer.document.error((*entry.keys, "tools"), problem))
    return warnings


def _inline(parent: Creature, name: str, prompt: str) -> Creature:
    model, rules = parent.steps.act or parent.model, budgets_of(parent)
    if parent.knowledge:
        from kt_engine.tools.knowledge.showing import search_tool

        search = search_tool(parent.knowledge, numbers=False)
        parent = replace(parent, tools={**parent.tools, search.name: search})
    return replace(parent, name=name, system_prompt=prompt, model=model, steps=Steps(), rules=rules)


def _with_model(child: Creature, parent: Creature, spec: SubagentSpec, models: Models) -> Creature:
    known = {"echo": ModelSettings(provider="echo"), **models.settings}
    if spec.model:
        name = own if (own := f"{parent.name}/{spec.model}") in known else spec.model
        if name not in known:
            raise ConfigError(f"there is no model `{name}`. {nearest(name, known)}")
        child = replace(child, model=name, steps=Steps())
    plugins = child.plugins.serving(model_id(child.model, models), spec.name)
    if spec.temperature is not None and isinstance(child.model, str):
        tuned = known[child.model].model_copy(update={"temperature": spec.temperature})
        models.add(name := f"{child.name}/{tuned.model or tuned.provider}", tuned)
        child = replace(child, model=name)
    return replace(child, plugins=plugins)


def _with_plugins(
    child: Creature, entry: ConfigItem[SubagentSpec], chain: ConfigChain, parent: Creature
) -> Creature:
    keys, specs = (*entry.keys, "plugins"), enumerate(entry.spec.plugins)
    loaded = LoadedPlugins.load(ConfigItem(spec, entry.layer, (*keys, n)) for n, spec in specs)
    with entry.blamed():
        if any(isinstance(plugin, SandboxPlugin) for plugin in loaded.plugins):
            raise ConfigError("`sandbox` must be among the plugins of a whole creature")
        if loaded != LoadedPlugins() and child.subagents:
            raise ConfigError("put `plugins` in the creature's own config, to bind its sub-agents")
    if loaded.context_files:
        entry.skip("`context_files` works among the plugins of a whole creature", "plugins")
    check_guarded(chain, replace(parent, subagents=(child,)), loaded.guarded)
    plugins = child.plugins.with_more(loaded.plugins)
    prompt = "\n\n".join([child.system_prompt, *plugins.prompts(loaded.plugins)])
    return loaded.applied_to(replace(child, plugins=plugins, system_prompt=prompt))


def _as_child(child: Creature, spec: SubagentSpec) -> Creature:
    if not (description := spec.description or child.description):
        raise ConfigError("give it a `description`: that is how the model knows when to use it")
    on_offer = child.current().tools
    for wanted in spec.tools or ():
        if wanted not in on_offer:
            owner = "it" if spec.creature else "its parent"
            raise ConfigError(f"{owner} has no tool `{wanted}`. {nearest(wanted, on_offer)}")
    names, read_only = spec.tools, child.read_only or spec.can_modify is False
    tools = {
        name: replace(tool, may_background=False)
        for name, tool in child.tools.items()
        if name not in _FOR_THE_PARENT
        and (names is None or name in names)
        and (tool.read_only or not read_only)
    }
    toolsets = tuple(
        group if names is None else _ToolSubset(group, names)
        for group in child.toolsets
        if names is None or any(tool.name in names for tool in group.tools())
    )
    caps = filter(None, [spec.max_turns, spec.budget_allocation])
    return replace(
        child,
        description=description,
        tools=tools,
        toolsets=toolsets,
        read_only=read_only,
        compact=spec.compact or child.compact,
        timers=(),
        max_steps=min(caps, default=child.max_steps),
        sources=(),
        output=None,
    )


@dataclass(frozen=True, slots=True)
class _ToolSubset:
    """Part of a toolset."""

    whole: Toolset
    names: Sequence[str]

    def tools(self) -> Sequence[Tool]:
        return [tool for tool in self.whole.tools() if tool.name in self.names]

    def namespaces(self) -> Sequence[str]:
        return self.whole.namespaces()

    async def start(self, credentials: Credentials | None = None) -> None:
        await self.whole.start(credentials)

    async def stop(self) -> None:
        await self.whole.stop()


def completed(spec: SubagentSpec, layer: ConfigLayer, parent: Creature) -> SubagentSpec:
    """It has some of its parent's tools, and no others."""
    spec = _from_module(spec, layer) if spec.module else spec
    prompt = read_text(layer.path(spec.prompt_file)) if spec.prompt_file else spec.system_prompt
    extra = read_text(layer.path(spec.extra_prompt_file)) if spec.extra_prompt_file else ""
    if not prompt and spec.type == "custom" and spec.name not in _built_in_files():
        prompt = f"You are {spec.name}. Carry out the task that you are given. {spec.description}"
    base = spec if prompt else _built_in(spec.name)
    tools = spec.tools
    if tools is None and base.tools is not None:
        tools = tuple(name for name in base.tools if name in parent.tools)
    # To list a tool by name is to allow it, unless `can_modify` says otherwise.
    by_default = spec.tools is not None or bool(base.can_modify)
    parts = (prompt or base.system_prompt, spec.extra_prompt, extra)
    changes = {
        "description": spec.description or base.description or f"The sub-agent {spec.name}.",
        "system_prompt": "\n\n".join(filter(None, parts)).strip(),
        "tools": tools,
        "can_modify": by_default if spec.can_modify is None else spec.can_modify,
    }
    return spec.model_copy(update=changes)


def _from_module(spec: SubagentSpec, layer: ConfigLayer) -> SubagentSpec:
    members = find_code(ModuleSpec(module=spec.module), layer, "creatures").members()
    dicts = {key: it for key, it in members.items() if isinstance(it, dict) and key[0] != "_"}
    if (wanted := spec.config or spec.name) not in dicts:
        raise ConfigError(f"{spec.module} has no dict `{wanted}`. {nearest(wanted, dicts)}")
    base = SubagentSpec.model_validate({"name": spec.name} | dicts[wanted])
    return base.model_copy(update={key: getattr(spec, key) for key in spec.model_fields_set})


def _built_in_files() -> dict[str, Path]:
    return {file.stem: file for file in in_package(_BUILT_IN).glob("*.yaml")}


def _built_in(name: str) -> SubagentSpec:
    if name in _LACKING:
        raise UnsupportedError(_LACKING[name])
    if name not in (files := _built_in_files()):
        raise ConfigError(
            f"there is no built-in sub-agent `{name}`. {nearest(name, files)}"
            " For one of your own, give a `system_prompt` or a `creature`"
        )
    return Document.load(files[name], {}).read(SubagentSpec)


def fork_tool() -> Tool:
    """It does not count as read-only, so that a fork cannot fork."""
    about = "Have a copy of you, who knows this conversation, look into something. It only reads."
    return _delegating_tool("fork", about, None, _FORK_SECONDS)


def _delegating_tool(name: str, description: str, creature: str | None, seconds: float) -> Tool:
    @tool(name=name, description=description, repeatable=True)
    async def run(task: str, context: ToolContext) -> ToolResult | Delegate:
        if not task.strip():
            raise ArgumentError("the task is blank")
        if not (answer := context.waited and context.waited.answer):
            return Delegate(creature, task, seconds)
        return ToolResult(error=answer.text) if answer.failed else ToolResult(answer.text)

    return replace(run, delegates=True)
