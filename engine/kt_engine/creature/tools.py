"""Loads a creature's `tools`, built-in or its own."""

from dataclasses import replace
from functools import cache
from importlib.metadata import EntryPoint, entry_points

from kt_engine.config.hints import nearest
from kt_engine.creature.lineage import Layer, Lineage
from kt_engine.creature.own_code import import_file
from kt_engine.creature.spec import ModuleSpec
from kt_engine.errors import ConfigError
from kt_engine.tools.function import Function, tool
from kt_engine.tools.setup import ToolOptions, ToolSetup
from kt_engine.tools.tool import Tool

_COME_BY_THEMSELVES = ("skill", "mcp_list", "mcp_call", "mcp_connect", "mcp_disconnect")
_HOSTED = ("add_schedule", "list_schedules", "delete_schedule")  # they need a host that stays up


class _OwnOptions(ToolOptions):
    background: bool = False


def load_tools(lineage: Lineage, setup: ToolSetup) -> dict[str, Tool]:
    tools = {}
    for entry in lineage.joined("tools", ModuleSpec):
        spec = entry.spec
        with entry.blamed():
            if spec.module:
                tools[spec.name] = _own(spec, entry.layer)
            elif spec.name not in _COME_BY_THEMSELVES and (made := _built_in(spec, setup)):
                tools[spec.name] = made
    return tools


def as_tool(found: Tool | Function) -> Tool:
    return found if isinstance(found, Tool) else tool(found)


@cache
def built_in_tools() -> dict[str, EntryPoint]:
    return {entry.name: entry for entry in entry_points(group="kt_engine.tools")}


def _built_in(spec: ModuleSpec, setup: ToolSetup) -> Tool | None:
    if spec.name in _HOSTED:
        hosted = setup.containment.tools.get(spec.name)
        return ToolOptions.model_validate(spec.options).applied_to(hosted) if hosted else None
    if spec.name not in built_in_tools():
        hint = nearest(spec.name, [*built_in_tools(), *_HOSTED])
        raise ConfigError(
            f"there is no built-in tool `{spec.name}`. {hint}"
            " For one of your own, add `module: tools.py`"
        )
    made: Tool | None = built_in_tools()[spec.name].load()(replace(setup, options=spec.options))
    return made


def _own(spec: ModuleSpec, layer: Layer) -> Tool:
    options = _OwnOptions.model_validate(spec.options)
    members = vars(import_file(layer.path(spec.module or "")))
    offered = {member.name: member for member in members.values() if isinstance(member, Tool)}
    wanted = spec.attribute or spec.name
    found = offered.get(wanted) or members.get(wanted)
    if isinstance(found, type) or not (isinstance(found, Tool) or callable(found)):
        raise ConfigError(f"{spec.module} has no function `{wanted}`. {nearest(wanted, offered)}")
    loaded = options.applied_to(as_tool(found))
    schema = replace(loaded.schema, name=spec.name)
    return replace(loaded, schema=schema, may_background=options.background)
