"""Fills in a sub-agent that is no whole creature: a built-in, an inline one, or a module's."""

from pathlib import Path

from kt_engine.config.document import Document
from kt_engine.config.files import read_text
from kt_engine.config.hints import nearest
from kt_engine.creature.creature import Creature
from kt_engine.errors import ConfigError
from kt_engine.loader.config_chain import ConfigLayer, UnsupportedError
from kt_engine.loader.locate import in_package
from kt_engine.loader.own_code import find_code
from kt_engine.loader.spec import ModuleSpec, SubagentSpec

_BUILT_IN = "@builtin/subagents"
_LACKING = {
    "response": "a creature writes its own answers. See `steps.answer`",
    "memory_read": "memory is read with the tools `recall` and `search_memory`",
    "memory_write": "memory is written with the tool `remember`",
    "coordinator": "for several creatures that work together, make a team",
}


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
