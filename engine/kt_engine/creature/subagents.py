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
        with entry.blamed():
            if spec.name in tools:
                raise ConfigError(f"a tool is named `{spec.name}` too")
            if spec.creature:
                file = locate(spec.creature, entry.layer.document.path.parent)
                child = load(file, name, parent)
            else:
                child = _from_parent(parent, name, spec, entry.layer)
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
    if spec.model and spec.model not in (names := [*models.settings, "echo"]):
        raise ConfigError(f"there is no model `{spec.model}`. {nearest(spec.model, names)}")
    if not (description := spec.description or child.description):
        raise ConfigError("give it a `description`: that is how the model knows when to use it")
    tools = {
        name: replace(tool, may_background=False)
        for name, tool in child.tools.items()
        if name not in _FOR_THE_PARENT
    }
    return replace(
        child,
        description=description,
        tools=tools,
        model=spec.model or child.model,
        max_steps=spec.max_turns or child.max_steps,
        sources=(),
        output=None,
    )


def _from_parent(parent: Creature, name: str, spec: SubagentSpec, layer: Layer) -> Creature:
    """A built-in or inline one, which has some of its parent's tools and no others."""
    prompt = read_text(layer.path(spec.prompt_file)) if spec.prompt_file else spec.system_prompt
    base = spec if prompt else _built_in(spec.name)
    on_offer = [*parent.tools, *(tool.name for group in parent.toolsets for tool in group.tools())]
    for wanted in spec.tools or ():
        if wanted not in on_offer:
            raise ConfigError(f"its parent has no tool `{wanted}`. {nearest(wanted, on_offer)}")
    names = base.tools if spec.tools is None else spec.tools
    # To list a tool by name is to allow it.
    read_only = spec.tools is None and not (spec.can_modify or base.can_modify)
    tools = {
        tool.name: tool
        for tool in parent.tools.values()
        if (names is None or tool.name in names) and (tool.read_only or not read_only)
    }
    return replace(
        parent,
        name=name,
        description=base.description or f"The sub-agent {spec.name}.",
        system_prompt=f"{prompt or base.system_prompt}\n\n{spec.extra_prompt}".strip(),
        tools=tools,
        read_only=read_only or parent.read_only,
        toolsets=tuple(
            group if names is None else _Some(group, names)
            for group in parent.toolsets
            if names is None or any(tool.name in names for tool in group.tools())
        ),
    )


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
    """Part of a toolset that the parent runs."""

    whole: Toolset
    names: Sequence[str]

    def tools(self) -> Sequence[Tool]:
        return [tool for tool in self.whole.tools() if tool.name in self.names]

    def namespaces(self) -> Sequence[str]:
        return self.whole.namespaces()

    async def start(self) -> None: ...

    async def stop(self) -> None: ...
