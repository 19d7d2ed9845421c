"""Loads a creature's `tools`: built in, its own, or a package's."""

import re
from collections.abc import Mapping
from dataclasses import replace

from kt_engine.config.fields import Section, typed
from kt_engine.config.hints import nearest
from kt_engine.errors import ConfigError
from kt_engine.loader.compat import tool_names
from kt_engine.loader.compat.tool_names import built_in_tools
from kt_engine.loader.compat.unsupported import without_unsupported_options
from kt_engine.loader.config_chain import ConfigChain, ConfigItem, UnsupportedError
from kt_engine.loader.controller import DocMode
from kt_engine.loader.own_code import LoadedCode, find_code
from kt_engine.loader.spec import ModuleSpec
from kt_engine.tools.function import Function, tool
from kt_engine.tools.setup import ToolOptions, ToolSetup
from kt_engine.tools.tool import Tool

_TYPES = ("builtin", "trigger", "custom", "package")
_SHELLS = ("bash", "python")


class CustomOptions(ToolOptions):
    background: bool = False
    """Lets the model run it as a background job."""


class CommonOptions(Section):
    doc_mode: DocMode | None = None
    """How it is described to the model. Default: the creature's `tool_doc_mode`."""
    working_dir: str = "."
    """Any other is refused, since tools work in the workspace. See `folders`."""


def load_tools(chain: ConfigChain, setup: ToolSetup, *, offline: bool) -> dict[str, Tool]:
    tools: dict[str, Tool] = {}
    for entry in chain.joined("tools", ModuleSpec):
        with entry.loading():
            made = _load(entry, setup)
            options = entry.spec.options
            if offline and entry.spec.name in _SHELLS and typed(options.get("network")):
                raise ConfigError("it has `network`, which the `sandbox` plugin denies")
            mode = options.get("doc_mode") or chain.value("tool_doc_mode")
            tools |= {each.name: _documented(each, mode) for each in made}
    return tools


def as_tool(found: Tool | Function) -> Tool:
    return found if isinstance(found, Tool) else tool(found)


def _load(entry: ConfigItem[ModuleSpec], setup: ToolSetup) -> list[Tool]:
    spec = entry.spec
    if spec.type and spec.type not in _TYPES:
        raise ConfigError(f"there is no type `{spec.type}`. {nearest(spec.type, _TYPES)}")
    if spec.module or spec.type == "package":
        code = find_code(spec, entry.layer, "tools")
        return [_own(spec.name.rpartition("/")[2], code, code.members(), _options(entry))]
    if spec.name in built_in_tools():
        factory = built_in_tools()[spec.name].load()
        return list(filter(None, [factory(replace(setup, options=_options(entry)))]))
    if spec.name in (*tool_names.HOSTED, *tool_names.RENAMED):
        return _hosted(entry, setup.containment.tools)
    if tool_names.is_lacking(spec.name):
        raise UnsupportedError("there is no such tool here")
    if tool_names.is_known(spec.name):  # it comes with skills, with MCP servers or with a team
        return []
    raise ConfigError(
        f"there is no built-in tool `{spec.name}`. {nearest(spec.name, tool_names.spelt_out())}"
        " For one of your own, add `module: tools.py`"
    )


def _hosted(entry: ConfigItem[ModuleSpec], on_offer: Mapping[str, Tool]) -> list[Tool]:
    spec = entry.spec
    found = [on_offer[name] for name in tool_names.our_names([spec.name]) if name in on_offer]
    # Under our own names they are meant for hosts that have them, as in `@builtin/assistant`.
    if not found and (spec.type == "trigger" or spec.name in tool_names.RENAMED):
        raise UnsupportedError("only the gateway keeps schedules")
    return list(map(ToolOptions.model_validate(_options(entry)).applied_to, found))


def _options(entry: ConfigItem[ModuleSpec]) -> dict[str, object]:
    """Those that are for the tool itself to check."""
    options = without_unsupported_options(entry)
    common = {key: options.pop(key) for key in CommonOptions.model_fields if key in options}
    if CommonOptions.model_validate(common).working_dir.rstrip("/") not in (".", ""):
        raise ConfigError(
            "`working_dir` cannot be kept to, since tools work in their conversation's workspace."
            " Remove it, and list the folder under `folders`"
        )
    if (entry.spec.module or entry.spec.name not in _SHELLS) and options.pop("env", None):
        raise ConfigError("`env` cannot be kept to: only `bash` and `python` start a process")
    for key in ("timeout", "max_output"):
        if typed(options.get(key)) in (0, "0"):
            entry.skip("there is always a limit, so the tool's usual one holds", key)
            del options[key]
    return options


def _own(
    name: str, code: LoadedCode, members: Mapping[str, object], given: dict[str, object]
) -> Tool:
    options = CustomOptions.model_validate(given)
    offered = {member.name: member for member in members.values() if isinstance(member, Tool)}
    wanted = code.attribute or name
    found = offered.get(wanted) or members.get(wanted)
    if isinstance(found, type) or not (isinstance(found, Tool) or callable(found)):
        raise ConfigError(f"{code.module} has no function `{wanted}`. {nearest(wanted, offered)}")
    loaded = options.applied_to(as_tool(found))
    schema = replace(loaded.schema, name=name)
    return replace(loaded, schema=schema, may_background=options.background)


def _documented(made: Tool, mode: object) -> Tool:
    text = made.schema.description
    if mode == "full":
        text = f"{text}\n\n{made.manual}".strip()
    elif mode == "brief":
        text = re.split(r"(?<=\.)\s+(?=[A-Z])|\n\n", text, maxsplit=1)[0]
    else:
        return made
    return replace(made, schema=replace(made.schema, description=text))
