"""Loads a creature's `subagents`. Each stays within its parent's rules and plugins."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from kt_engine.config.hints import nearest
from kt_engine.creature.budget import budgets_of
from kt_engine.creature.creature import Creature
from kt_engine.creature.steps import Steps
from kt_engine.errors import ConfigError
from kt_engine.loader.compat.permgate import check_guarded
from kt_engine.loader.compat.sandbox import SandboxPlugin
from kt_engine.loader.compat.tool_names import our_names, skipped_tools, team_tools
from kt_engine.loader.compat.unsupported import skip_subagent_keys
from kt_engine.loader.config_chain import ConfigChain, ConfigItem
from kt_engine.loader.locate import locate
from kt_engine.loader.model_choice import model_id
from kt_engine.loader.plugins import LoadedPlugins
from kt_engine.loader.spec import SubagentSpec
from kt_engine.loader.subagent_specs import completed
from kt_engine.models.catalog import Models
from kt_engine.models.settings import ModelSettings
from kt_engine.tools.subagent import subagent_tool
from kt_engine.tools.tool import Tool, Toolset

_FOR_THE_PARENT = ("ask_user", "react", "stop_task")  # a child has no conversation of its own

Load = Callable[[Path, str, Creature], Creature]
"""Loads a whole creature from a file, under a name, as a child of another."""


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
        skip_subagent_keys(entry := replace(entry, spec=spec))
        children.append(child := _with_plugins(child, entry, chain, parent))
        harmless = not child.toolsets and all(tool.read_only for tool in child.tools.values())
        with entry.blamed():
            tools[spec.name] = subagent_tool(
                spec.name,
                name,
                child.description,
                read_only=child.read_only or harmless,
                seconds=spec.timeout or 1800,
            )
    return replace(parent, tools=tools, subagents=tuple(children))


def _inline(parent: Creature, name: str, prompt: str) -> Creature:
    model, rules = parent.steps.act or parent.model, budgets_of(parent)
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
    specs = enumerate(entry.spec.plugins)
    loaded = LoadedPlugins.load(
        ConfigItem(p, entry.layer, (*entry.keys, "plugins", n)) for n, p in specs
    )
    with entry.blamed():
        if any(isinstance(plugin, SandboxPlugin) for plugin in loaded.plugins):
            raise ConfigError("`sandbox` must be among the plugins of a whole creature")
        if loaded != LoadedPlugins() and child.subagents:
            raise ConfigError("put `plugins` in the creature's own config, to bind its sub-agents")
    check_guarded(chain, replace(parent, subagents=(child,)), loaded.guarded)
    plugins = child.plugins.with_more(loaded.plugins)
    prompt = "\n\n".join([child.system_prompt, *plugins.prompts(loaded.plugins)])
    return loaded.fitted(replace(child, plugins=plugins, system_prompt=prompt))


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
    return replace(
        child,
        description=description,
        tools=tools,
        toolsets=toolsets,
        read_only=read_only,
        compact=spec.compact or child.compact,
        timers=(),
        max_steps=min(
            filter(None, [spec.max_turns, spec.budget_allocation]), default=child.max_steps
        ),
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

    async def start(self) -> None:
        await self.whole.start()

    async def stop(self) -> None:
        await self.whole.stop()
