"""Loads a creature's `tools`: built in, its own, or a package's."""

import inspect
import re
from collections.abc import Mapping
from dataclasses import replace
from difflib import get_close_matches

from pydantic import ValidationError

from kt_engine.config.faults import describe
from kt_engine.config.fields import Section, typed
from kt_engine.config.hints import nearest
from kt_engine.creature.creature import Creature
from kt_engine.errors import ConfigError
from kt_engine.loader.compat import tool_names
from kt_engine.loader.compat.tool_names import SHELLS, built_in_tools
from kt_engine.loader.compat.unsupported import without_unsupported_options
from kt_engine.loader.config_chain import ConfigChain, ConfigItem, UnsupportedError
from kt_engine.loader.controller import DocMode
from kt_engine.loader.own_code import LoadedCode, find_code
from kt_engine.loader.spec import ModuleSpec
from kt_engine.tools.function import Function, FunctionTool, tool
from kt_engine.tools.setup import ToolOptions, ToolSetup, ToolUnavailableError
from kt_engine.tools.tool import Tool

_TYPES = ("builtin", "trigger", "custom", "package")


class CustomOptions(ToolOptions):
    background: bool = False
    """Lets the model run it as a background job."""


class CommonOptions(Section):
    doc_mode: DocMode | None = None
    """How it is described to the model. Default: the creature's `tool_doc_mode`."""
    working_dir: str = "."
    """Any other is refused, since tools work in the workspace. See `folders`."""


_TAKEN = (*CustomOptions.model_fields, *CommonOptions.model_fields, "env")


def load_tools(chain: ConfigChain, setup: ToolSetup, *, offline: bool) -> dict[str, Tool]:
    tools: dict[str, Tool] = {}
    for entry in chain.joined("tools", ModuleSpec):
        with entry.loading():
            try:
                made = _load(entry, setup)
            except ToolUnavailableError as why:
                made, name = [], entry.spec.name
                warning = entry.layer.document.error(entry.keys, f"`{name}` is not offered: {why}")
                entry.layer.missing_tools[name] = str(warning)
            options = entry.spec.options
            if offline and entry.spec.name in SHELLS and typed(options.get("network")):
                raise ConfigError("it has `network`, which the `sandbox` plugin denies")
            mode = options.get("doc_mode") or chain.value("tool_doc_mode")
            tools |= {each.name: _documented(each, mode) for each in made}
    return tools


def missing_tools(chain: ConfigChain, creature: Creature) -> dict[str, str]:
    """Gives a warning for each tool that the config lists and the loaded creature lacks."""
    return {
        name: warning
        for layer in chain.layers
        for name, warning in layer.missing_tools.items()
        if name not in creature.tools and not (name.startswith("mcp_") and creature.toolsets)
    }


def as_tool(found: Tool | Function) -> Tool:
    """Makes a tool that no config lists. Any options that it has keep their defaults."""
    made = found if isinstance(found, Tool) else tool(found)
    try:
        if isinstance(made, FunctionTool) and made.option_parameters:
            return made.configured({})
    except ValidationError as error:
        raise ConfigError(
            f"tool {made.name!r} lacks options: {describe(error.errors())}."
            " List it in the config, or give them with `functools.partial`"
        ) from None
    return made


def own_tool(name: str, code: LoadedCode, options: Mapping[str, object]) -> Tool:
    """Loads a function from a creature's or a package's code, and gives it its own options."""
    members = code.members()
    offered = {member.name: member for member in members.values() if isinstance(member, Tool)}
    wanted = code.attribute or name
    found = offered.get(wanted) or members.get(wanted)
    if isinstance(found, type) or not (isinstance(found, Tool) or callable(found)):
        functions = (key for key, member in members.items() if inspect.isfunction(member))
        hint = nearest(wanted, offered or functions)
        raise ConfigError(f"{code.module} has no function `{wanted}`. {hint}")
    made = _configured(found if isinstance(found, Tool) else tool(found), options)
    return replace(made, schema=replace(made.schema, name=name))


def _load(entry: ConfigItem[ModuleSpec], setup: ToolSetup) -> list[Tool]:
    spec = entry.spec
    if spec.type and spec.type not in _TYPES:
        raise ConfigError(f"there is no type `{spec.type}`. {nearest(spec.type, _TYPES)}")
    if spec.module or spec.type == "package":
        code = find_code(spec, entry.layer, "tools")
        return [_own(spec.name.rpartition("/")[2], code, _options(entry))]
    if spec.name in built_in_tools():
        factory = built_in_tools()[spec.name].load()
        if made := factory(replace(setup, options=_options(entry))):
            return [made]
        raise ToolUnavailableError("it is not set up here. See its manual, or remove it")
    if spec.name in (*tool_names.HOSTED, *tool_names.RENAMED):
        return _hosted(entry, setup.containment.tools)
    if tool_names.is_lacking(spec.name):
        raise UnsupportedError("there is no such tool here")
    if tool_names.is_known(spec.name):  # `missing_tools` leaves it out if it has come by then
        raise ToolUnavailableError(f"it comes with {_source_of(spec.name)}. Add that, or remove it")
    raise ConfigError(
        f"there is no built-in tool `{spec.name}`. {nearest(spec.name, tool_names.spelt_out())}"
        " For one of your own, add `module: tools.py`"
    )


def _source_of(name: str) -> str:
    if tool_names.is_of_a_team(name):
        return "a team"
    return "a skill" if name == "skill" else "an entry in `mcp_servers`"


def _hosted(entry: ConfigItem[ModuleSpec], on_offer: Mapping[str, Tool]) -> list[Tool]:
    spec, names = entry.spec, tool_names.our_names([entry.spec.name])
    found = [on_offer[name] for name in names if name in on_offer]
    if not found and "generate_image" in names:
        if _is_built_in(entry):  # It draws where it can, and its users cannot edit its list.
            return []
        kind = UnsupportedError if spec.name in tool_names.RENAMED else ToolUnavailableError
        raise kind("it needs a gateway whose config has `images`")
    # Under our own names they are meant for hosts that have them, as in `@builtin/assistant`.
    if not found and (spec.type == "trigger" or spec.name in tool_names.RENAMED):
        raise UnsupportedError("only the gateway keeps schedules")
    if not found:
        raise ToolUnavailableError("only the gateway has it. Run the creature there, or remove it")
    return list(map(ToolOptions.model_validate(_options(entry)).applied_to, found))


def _is_built_in(entry: ConfigItem[ModuleSpec]) -> bool:
    return "kt_creatures" in entry.layer.document.path.parts


def _options(entry: ConfigItem[ModuleSpec]) -> dict[str, object]:
    """Those that are for the tool itself to check."""
    options = without_unsupported_options(entry)
    common = {key: options.pop(key) for key in CommonOptions.model_fields if key in options}
    if CommonOptions.model_validate(common).working_dir.rstrip("/") not in (".", ""):
        raise ConfigError(
            "`working_dir` cannot be kept to, since tools work in their conversation's workspace."
            " Remove it, and list the folder under `folders`"
        )
    if (entry.spec.module or entry.spec.name not in SHELLS) and options.pop("env", None):
        raise ConfigError("`env` cannot be kept to: only `bash` and `python` start a process")
    for key in ("timeout", "max_output"):
        if typed(options.get(key)) in (0, "0"):
            entry.skip("there is always a limit, so the tool's usual one holds", key)
            del options[key]
    return options


def _own(name: str, code: LoadedCode, given: dict[str, object]) -> Tool:
    ours = {key: given.pop(key) for key in CustomOptions.model_fields if key in given}
    options = CustomOptions.model_validate(ours)
    loaded = options.applied_to(own_tool(name, code, given))
    return replace(loaded, may_background=options.background)


def _configured(made: Tool, options: Mapping[str, object]) -> Tool:
    if isinstance(made, FunctionTool) and made.option_parameters:
        fields = (key for kind in made.option_parameters.values() for key in kind.model_fields)
        if taken := next((key for key in fields if key in _TAKEN), None):
            raise ConfigError(f"every tool has a key `{taken}`. Give its own option another name")
        return made.configured(options)
    # With no class to check them, keys are taken only if it can read them, and they are no slips.
    takes_any = isinstance(made, FunctionTool) and made.context_parameter
    for key in options:
        if close := get_close_matches(key, _TAKEN, n=1, cutoff=0.8):
            raise ConfigError(f"`{key}` is an unknown key. Did you mean `{close[0]}`?")
        if not takes_any:
            raise ConfigError(
                f"`{key}` is an unknown key. For the function to take it, add a parameter whose"
                " type is a subclass of `kt.Options`"
            )
    return made.configured(options) if options and isinstance(made, FunctionTool) else made


def _documented(made: Tool, mode: object) -> Tool:
    text = made.schema.description
    if mode == "full":
        text = f"{text}\n\n{made.manual}".strip()
    elif mode == "brief":
        text = re.split(r"(?<=\.)\s+(?=[A-Z])|\n\n", text, maxsplit=1)[0]
    else:
        return made
    return replace(made, schema=replace(made.schema, description=text))
