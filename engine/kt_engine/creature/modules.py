"""The tools that a creature brings in its own Python files."""

import hashlib
import importlib
import sys
import traceback
from dataclasses import replace
from pathlib import Path
from types import ModuleType

from kt_engine.config.hints import nearest
from kt_engine.creature.lineage import Layer, Lineage
from kt_engine.creature.spec import ToolSpec
from kt_engine.errors import ConfigError
from kt_engine.tools.function import Function, tool
from kt_engine.tools.tool import Tool


def load_tools(lineage: Lineage) -> dict[str, Tool]:
    """A child's entry takes the place of an inherited one of the same name."""
    entries = {
        spec.name: (layer, index, spec)
        for layer in lineage.giving("tools")
        for index, spec in enumerate(layer.spec.tools)
    }
    tools = {}
    for name, (layer, index, spec) in entries.items():
        try:
            tools[name] = _load(spec, layer)
        except ConfigError as error:
            raise layer.document.error(("tools", index), error) from None
    return tools


def as_tool(found: Tool | Function) -> Tool:
    return found if isinstance(found, Tool) else tool(found)


def _load(spec: ToolSpec, layer: Layer) -> Tool:
    if not spec.module:
        raise ConfigError(
            f"there is no built-in tool `{spec.name}`. For one of your own, write"
            f" {{name: {spec.name}, type: custom, module: tools.py}}"
        )
    members = vars(_import(layer.path(spec.module)))
    offered = {member.name: member for member in members.values() if isinstance(member, Tool)}
    wanted = spec.attribute or spec.name
    found = offered.get(wanted) or members.get(wanted)
    if not isinstance(found, Tool) and not callable(found):
        raise ConfigError(f"{spec.module} has no tool `{wanted}`. {nearest(wanted, offered)}")
    loaded = as_tool(found)
    return replace(
        loaded,
        schema=replace(loaded.schema, name=spec.name),
        timeout=spec.timeout or loaded.timeout,
        max_output=spec.max_output or loaded.max_output,
    )


def _import(file: Path) -> ModuleType:
    """Each folder is a package of its own, so two creatures may both have a `tools.py`."""
    file = file.resolve()
    if not file.is_file() or file.suffix != ".py":
        raise ConfigError(f"there is no Python file {file}")
    name = f"kt_creature_{hashlib.sha256(bytes(file.parent)).hexdigest()[:12]}"
    sys.modules.setdefault(name, ModuleType(name)).__path__ = [str(file.parent)]
    importlib.invalidate_caches()
    try:
        return importlib.import_module(f"{name}.{file.stem}")
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        line = next((f":{f.lineno}" for f in reversed(frames) if f.filename == str(file)), "")
        raise ConfigError(f"{file}{line}: {type(error).__name__}: {error}") from None
