"""Loads a creature for life in a terminal, where it works in the user's own folder."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from kt_engine.creature.creature import Creature
from kt_engine.errors import ConfigError, LLMNotConfiguredError
from kt_engine.loader.load import Loader
from kt_engine.loader.locate import locate
from kt_engine.models.catalog import Models
from kt_engine.models.saved import Saved, saved_file
from kt_engine.teams.load import load_any
from kt_gateway.app.creatures import loader_for
from kt_gateway.cli.terminal.chats import Launch
from kt_gateway.config.load import Config

_PROMPT = "You are in a terminal, which shows Markdown. Your workspace is the user's folder {}."
_NO_MODEL = (
    "No model is set up, so the offline `echo` model answers. For a real one, run"
    " `kt login PROVIDER` and `kt config llm add NAME --provider PROVIDER --model ID`."
)


@dataclass(frozen=True, slots=True)
class Loaded:
    creature: Creature
    models: Models
    model_names: tuple[str, ...]
    warnings: tuple[str, ...]

    @property
    def model(self) -> str:
        name = str(self.creature.model)
        settings = self.models.settings.get(name)
        return settings.model or settings.provider if settings else name


def launch_of(config: Config, creature: str, pwd: Path, llm: str | None, sandbox: bool) -> Launch:
    """A name from the config comes before a folder of that name, which `./name` still means."""
    name = creature if creature in config.creatures else None
    reference, base = (config.creatures[name], config.folder) if name else (creature, Path.cwd())
    file = locate(reference, base)
    # A package's files move when it is updated.
    in_package = reference.startswith("@") and not reference.startswith("@/")
    folder = str(pwd.expanduser().resolve())
    return Launch(reference if in_package else str(file), folder, name, llm, sandbox)


def load(config: Config, launch: Launch, attended: bool) -> Loaded:
    if not (folder := Path(launch.folder)).is_dir():
        raise ConfigError(f"there is no folder {folder} to work in. Make it, or give `--pwd`")
    saved = Saved.read()
    named = {name: saved.settings(name, os.environ) for name in saved.models}
    models = Models({**named, **config.models})
    names = tuple(models.settings)
    usual = loader_for(config, models)
    # With no config file, the document's path is a mere word, which a user's folder may be too.
    hidden = set(usual.containment.hidden) - {Path("environment").resolve()}
    containment = replace(
        usual.containment,
        sandbox="required" if launch.sandbox or config.settings.sandbox == "required" else "off",
        hidden=(*hidden, saved_file()),
        tools={},  # a schedule needs a host that stays up
    )
    loader = _Loader(models, containment, usual.mcp_servers, pwd=folder, attended=attended)
    file = locate(launch.creature, folder)
    creature = load_any(loader, file, launch.name, _PROMPT.format(folder), launch.llm)
    _require_keys(creature, models, saved)
    warnings = creature.skipped
    by_default = not (config.settings.models or os.environ.get("KT_MODEL") or saved.default)
    if by_default and str(creature.model).rpartition("/")[2] == "default":
        warnings += (_NO_MODEL,)
    return Loaded(creature, models, names, warnings)


@dataclass(frozen=True, slots=True)
class _Loader(Loader):
    """Every creature passes through here: sub-agents, members, and those that a team adds later."""

    attended: bool = True

    def load(self, *arguments: Any, **options: Any) -> Creature:
        return self._fitted(Loader.load(self, *arguments, **options))

    def _fitted(self, creature: Creature) -> Creature:
        tools = dict(creature.tools)
        for name in tools.keys() & {"bash", "python"} if self.containment.sandbox == "off" else ():
            tools[name] = replace(tools[name], always_asks=True)
        if not self.attended:
            tools.pop("ask_user", None)
        subagents = tuple(map(self._fitted, creature.subagents))
        return replace(creature, tools=tools, subagents=subagents)


def _require_keys(creature: Creature, models: Models, saved: Saved) -> None:
    used = [models.settings.get(name) for kin in creature.family() for name in kin.model_names]
    for name in saved.models:
        if (lack := saved.lack(name, os.environ)) and saved.settings(name, os.environ) in used:
            raise LLMNotConfiguredError(f"the model `{name}` has no key: {lack}")
