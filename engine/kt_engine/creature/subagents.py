"""Loads a creature's `subagents`. Each stays within its parent's rules and plugins."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from kt_engine.config.document import Document
from kt_engine.config.files import read_text
from kt_engine.config.hints import nearest
from kt_engine.creature.creature import Creature
from kt_engine.creature.lineage import Layer, Lineage
from kt_engine.creature.locate import in_package, locate
from kt_engine.creature.spec import SubagentSpec
from kt_engine.creature.steps import Steps
from kt_engine.errors import ConfigError
from kt_engine.models.catalog import Models
from kt_engine.tools.subagent import subagent_tool
from kt_engine.tools.tool import Tool, Toolset

_BUILT_IN = "@builtin/subagents"
_FOR_THE_PARENT = ("ask_user", "react", "stop_task")  # a child has no conversation of its own

Load = Callable[[Path, str, Creature], Creature]
"""Loads a whole creature from a file, under a name, as a child of another."""


def with_subagents(parent: Creature, lineage: Lineage, models: Models, load: Load) -> Creature:
    children, tools = [], dict(parent.tools)
    for entry in lineage.joined("subagents", SubagentSpec):
        spec, name = entry.spec, f"{parent.name}/{entry.spec.name}"
        if spec == SubagentSpec(name="fork"):  # it comes by itself
            continue
        with entry.blamed():
            if spec.name in tools:
                raise ConfigError(f"a tool is named `{spec.name}` too")
            if spec.creature:
                file = locate(spec.creature, entry.layer.document.path.parent)
                child = load(file, name, parent)
            else:
                spec = _completed(spec, entry.layer, parent)
                child = replace(parent, name=name, system_prompt=spec.system_prompt)
                child = replace(child, model=parent.steps.act or parent.model, steps=Steps())
            if (parents_own := f"{parent.name}/{spec.model}") in models.settings:
                spec = spec.model_copy(update={"model": parents_own})
            child = _as_child(child, spec, models)
            children.append(child)
            harmless = not child.toolsets and all(tool.read_only for tool in child.tools.values())
            tools[spec.name] = subagent_tool(
                spec.name,
                name,
                child.description,
                read_only=child.read_only or harmless,
                seconds=spec.timeout or 1800,
            )
    return replace(parent, tools=tools, subagents=tuple(children))


def _as_child(child: Creature, spec: SubagentSpec, models: Models) -> Creature:
    if spec.model and spec.model not in (known := [*models.settings, "echo"]):
        raise ConfigError(f"there is no model `{spec.model}`. {nearest(spec.model, known)}")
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
        group if names is None else _Some(group, names)
        for group in child.toolsets
        if names is None or any(tool.name in names for tool in group.tools())
    )
    return replace(
        child,
        description=description,
        tools=tools,
        toolsets=toolsets,
        read_only=read_only,
        model=spec.model or child.model,
        steps=Steps() if spec.model else child.steps,
        timers=(),
        max_steps=spec.max_turns or child.max_steps,
        sources=(),
        output=None,
    )


def _completed(spec: SubagentSpec, layer: Layer, parent: Creature) -> SubagentSpec:
    """A built-in or inline one, which has some of its parent's tools and no others."""
    prompt = read_text(layer.path(spec.prompt_file)) if spec.prompt_file else spec.system_prompt
    base = spec if prompt else _built_in(spec.name)
    tools = spec.tools
    if tools is None and base.tools is not None:
        tools = tuple(name for name in base.tools if name in parent.tools)
    # To list a tool by name is to allow it, unless `can_modify` says otherwise.
    by_default = spec.tools is not None or bool(base.can_modify)
    changes = {
        "description": spec.description or base.description or f"The sub-agent {spec.name}.",
        "system_prompt": f"{prompt or base.system_prompt}\n\n{spec.extra_prompt}".strip(),
        "tools": tools,
        "can_modify": by_default if spec.can_modify is None else spec.can_modify,
    }
    return spec.model_copy(update=changes)


def _built_in(name: str) -> SubagentSpec:
    files = {file.stem: file for file in in_package(_BUILT_IN).glob("*.yaml")}
    if name not in files:
        raise ConfigError(
            f"there is no built-in sub-agent `{name}`. {nearest(name, files)}"
            " For one of your own, give a `system_prompt` or a `creature`"
        )
    return Document.load(files[name], {}).read(SubagentSpec)


@dataclass(frozen=True, slots=True)
class _Some:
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
