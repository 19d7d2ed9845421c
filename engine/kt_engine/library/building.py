"""Builds a creature for a Python caller, and adds its plugins, sub-agents and triggers."""

import logging
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Literal, get_args

from pydantic import ValidationError

from kt_engine.config.document import Document
from kt_engine.config.faults import describe
from kt_engine.config.hints import nearest
from kt_engine.creature.creature import Creature
from kt_engine.creature.hooks import check_methods
from kt_engine.creature.io_modules import INPUT_METHOD, TRIGGER_METHOD, InputModule
from kt_engine.creature.timers import Timer
from kt_engine.errors import ConfigError, ConflictError, NotFoundError
from kt_engine.loader.config_chain import ConfigChain
from kt_engine.loader.io_modules import load_sources, load_timers
from kt_engine.loader.load import Loader
from kt_engine.loader.subagents import with_subagents
from kt_engine.models.catalog import Models
from kt_engine.models.saved import Saved
from kt_engine.models.settings import ModelSettings
from kt_engine.tools.setup import Containment, SandboxMode
from kt_engine.tools.tool import Tool
from kt_engine.tools.web.settings import SearchSettings, named_alone

log = logging.getLogger(__name__)

Io = Literal["config", "none", "headless"]
Subagent = str | Path | Mapping[str, object]
"""As an item of a config's `subagents`."""


def catalog_of(models: Mapping[str, ModelSettings] | None) -> Models:
    if models is None:
        saved = Saved.read()
        with suppress(ConfigError):  # it is raised again if the creature needs `default`
            models = saved.with_environment(os.environ)
    return Models(models or {})


def containment_of(
    sandbox: SandboxMode, web_search: SearchSettings | Mapping[str, object] | None
) -> Containment:
    _require_one_of("sandbox", sandbox, get_args(SandboxMode))
    try:
        search = SearchSettings.model_validate(named_alone(web_search or {}))
    except ValidationError as error:
        raise ConfigError(describe(error.errors(), "web_search")) from None
    return Containment(sandbox, web_search=search)


def with_io(creature: Creature, io: Io) -> Creature:
    """Removes the creature's own input, and if headless its output too. Its triggers stay."""
    _require_one_of("io", io, get_args(Io))
    if io == "config":
        return creature
    triggers = tuple(source for source in creature.sources if not source.is_input)
    return replace(creature, sources=triggers, output=creature.output if io == "none" else None)


def skipped_by(*creatures: Creature) -> list[str]:
    """What is skipped, and each tool that is missing. Each comes once, though bases are shared."""
    skipped = (warning for creature in creatures for warning in creature.skipped)
    family = (kin for creature in creatures for kin in creature.family())
    return list(dict.fromkeys([*skipped, *(w for k in family for w in k.missing_tools.values())]))


def report_skipped(creature: Creature, *, strict: bool = False) -> None:
    if strict and creature.skipped:
        raise ConfigError("\n".join(["With `strict`, nothing may be skipped:", *creature.skipped]))
    for warning in creature.skipped:
        _warn_once(warning)


@cache
def _warn_once(warning: str) -> None:
    """A pipeline may build its creature anew for every call."""
    log.warning("%s", warning)


def _require_one_of(name: str, given: str, valid: tuple[str, ...]) -> None:
    if given not in valid:
        raise ConfigError(f"`{name}` cannot be {given!r}. {nearest(str(given), valid)}")


def with_plugin(creature: Creature, plugin: object) -> Creature:
    """Its sub-agents get it too, or they would be a way round a guard."""
    subagents = tuple(with_plugin(child, plugin) for child in creature.subagents)
    return replace(creature, plugins=creature.plugins.with_more([plugin]), subagents=subagents)


def load_subagent(creature: Creature, item: Subagent, loader: Loader) -> tuple[Creature, Tool]:
    """The child, within the creature's rules and plugins, and the tool that calls it."""
    chain = _as_config("subagents", str(item.absolute()) if isinstance(item, Path) else item)
    own_tools = {name: tool for name, tool in creature.tools.items() if not tool.delegates}
    childless = replace(creature, tools=own_tools, subagents=())
    parent = with_subagents(childless, chain, loader.models, loader.load)
    if not parent.subagents:
        raise ConfigError("\n".join(chain.skipped) or "for `fork`, set `fork_enabled`")
    [child] = parent.subagents
    [tool] = (tool for tool in parent.tools.values() if tool.delegates)
    return replace(child, skipped=(*child.skipped, *chain.skipped)), tool


def with_subagent(creature: Creature, child: Creature, tool: Tool) -> Creature:
    """Adds a sub-agent, which replaces any of the same name."""
    others = (other for other in creature.subagents if other.name != child.name)
    return replace(creature, tools={**creature.tools, tool.name: tool}, subagents=(*others, child))


def triggers_of(creature: Creature) -> list[InputModule | Timer]:
    return [*(source for source in creature.sources if not source.is_input), *creature.timers]


def with_trigger(creature: Creature, trigger: object) -> tuple[Creature, str]:
    """Adds a trigger, given as a module or as a config item, and also returns its name."""
    if isinstance(trigger, Mapping):
        chain = _as_config("triggers", trigger)
        loaded: list[InputModule | Timer] = [*load_sources(chain), *load_timers(chain)]
        if not loaded:
            raise ConfigError("\n".join(chain.skipped))
        new, is_named = loaded[0], bool(trigger.get("name"))
    else:
        new, is_named = _source(trigger, TRIGGER_METHOD), False
    taken, name, number = {other.name for other in triggers_of(creature)}, new.name, 1
    if is_named and name in taken:
        raise ConflictError(f"there is a trigger `{name}` already")
    while name in taken:
        name = f"{new.name}-{(number := number + 1)}"
    if isinstance(new, Timer):
        return replace(creature, timers=(*creature.timers, replace(new, name=name))), name
    return replace(creature, sources=(*creature.sources, replace(new, name=name))), name


def without_trigger(creature: Creature, name: str) -> Creature:
    if name not in (names := [trigger.name for trigger in triggers_of(creature)]):
        raise NotFoundError(f"there is no trigger `{name}`. {nearest(name, names)}")
    sources = (s for s in creature.sources if s.name != name or s.is_input)
    timers = (timer for timer in creature.timers if timer.name != name)
    return replace(creature, sources=tuple(sources), timers=tuple(timers))


def with_modules(creature: Creature, input: object | None, output: object | None) -> Creature:
    """Each that is given takes the place of the config's."""
    if input is not None:
        triggers = (source for source in creature.sources if not source.is_input)
        creature = replace(creature, sources=(*triggers, _source(input, INPUT_METHOD)))
    if output is not None:
        check_methods(output, "write", "write_stream")
        creature = replace(creature, output=output)
    return creature


def _as_config(key: str, item: object) -> ConfigChain:
    """Paths in it are relative to the current folder."""
    data = {key: [dict(item) if isinstance(item, Mapping) else item]}
    return ConfigChain.load(Document(Path.cwd() / "<python>", data), {})


def _source(module: object, method: str) -> InputModule:
    check_methods(module, method)
    return InputModule(type(module).__name__, module, method, "", ())
