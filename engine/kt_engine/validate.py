"""Checks to run before going live. Each raises what `Agent.build` or a turn would."""

import asyncio
import os
from collections.abc import Iterable, Mapping
from contextlib import aclosing
from dataclasses import dataclass
from pathlib import Path

from kt_engine.config.document import Document
from kt_engine.config.hints import nearest
from kt_engine.creature.creature import Creature
from kt_engine.errors import LLMNotConfiguredError
from kt_engine.library.building import catalog_of
from kt_engine.loader.config_chain import ConfigChain
from kt_engine.loader.load import Loader
from kt_engine.loader.locate import locate
from kt_engine.loader.spec import CreatureSpec
from kt_engine.models.catalog import Models, models_from_environment
from kt_engine.models.messages import Context, UserMessage
from kt_engine.models.model import Completion, Fault, Model, ModelError, ModelRequest
from kt_engine.models.settings import ModelSettings
from kt_engine.teams.load import load_team
from kt_engine.tools.function import Function
from kt_engine.tools.tool import Tool

__all__ = ["Report", "config", "creature", "llm", "ping", "terrarium_config"]


@dataclass(frozen=True, slots=True)
class Report:
    name: str
    model: str
    tools: tuple[str, ...]
    """Without those of MCP servers, which are not started."""
    subagents: tuple[str, ...]
    plugins: tuple[str, ...]
    skipped: tuple[str, ...] = ()
    """A warning for each part of its config that has no effect."""
    missing_tools: tuple[str, ...] = ()
    """A warning for each tool that it lists and is not offered, with the cause and the fix."""


def config(path: str | Path) -> CreatureSpec:
    """Check the keys of a config and its bases, and return its own. None of its code is run."""
    return ConfigChain.load(locate(path, Path.cwd()), os.environ).own.spec


def creature(
    path: str | Path,
    *,
    llm: str | Model | None = None,
    models: Mapping[str, ModelSettings] | None = None,
    tools: Iterable[Tool | Function] = (),
) -> Report:
    """Load a creature whole, with its prompts and its Python files. Nothing is started."""
    catalog = catalog_of(models)
    loaded = Loader(catalog, pwd=Path.cwd()).load(locate(path, Path.cwd()), llm=llm, tools=tools)
    catalog.check()
    return _report(loaded)


def terrarium_config(
    path: str | Path,
    *,
    llm: str | Model | None = None,
    models: Mapping[str, ModelSettings] | None = None,
) -> list[Report]:
    """Load a recipe and each of its members. Nothing is started."""
    catalog, recipe = catalog_of(models), Document.load(locate(path, Path.cwd()), os.environ)
    _, members = load_team(Loader(catalog, pwd=Path.cwd()), recipe, llm=llm)
    catalog.check()
    return [_report(member) for member in members.values()]


def _report(loaded: Creature) -> Report:
    return Report(
        loaded.name,
        loaded.model if isinstance(loaded.model, str) else type(loaded.model).__name__,
        tuple(loaded.tools),
        tuple(child.name.rpartition("/")[2] for child in loaded.subagents),
        tuple(type(plugin).__name__ for plugin in loaded.plugins.members),
        loaded.skipped,
        tuple(loaded.missing_tools.values()),
    )


def llm(selector: str = "default", *, models: Mapping[str, ModelSettings] | None = None) -> str:
    """Check a model's name, provider, key and fallbacks, offline. Returns `provider/id`."""
    settings = _catalog_with(selector, models).settings[selector]
    return "/".join(filter(None, [settings.provider, settings.model]))


async def ping(
    selector: str = "default",
    *,
    models: Mapping[str, ModelSettings] | None = None,
    timeout: float = 30,
) -> str:
    """Have the model itself answer one short request, with no fallback. Returns what it said."""
    settings = _catalog_with(selector, models).settings[selector]
    alone = Models({selector: settings.model_copy(update={"fallback": ()})})
    request = ModelRequest(Context("Be brief."), [UserMessage("Say OK.")])
    try:
        model = await asyncio.to_thread(alone.get, selector)
        async with asyncio.timeout(timeout), aclosing(model.stream(request)) as deltas:
            return "".join([d.message.text async for d in deltas if isinstance(d, Completion)])
    except TimeoutError:
        raise ModelError(Fault.TIMEOUT, f"{selector}: no answer in {timeout} s") from None
    finally:
        await alone.close()


def _catalog_with(selector: str, models: Mapping[str, ModelSettings] | None) -> Models:
    if models is None and selector == "default":
        models_from_environment(os.environ)  # if that is half set up, it says which half
    catalog = Models({"echo": ModelSettings(provider="echo"), **catalog_of(models).settings})
    if selector not in catalog.settings:
        fix = "Give it in `models`, or set KT_MODEL and a provider's key."
        hint = fix if selector == "default" else nearest(selector, catalog.settings)
        raise LLMNotConfiguredError(f"no model is named `{selector}`. {hint}")
    catalog.check()
    return catalog
