"""From a folder to a `Creature`."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from kt_engine.config.hints import nearest
from kt_engine.creature.creature import Creature
from kt_engine.creature.lineage import Lineage
from kt_engine.creature.locate import locate
from kt_engine.creature.modules import as_tool, load_tools
from kt_engine.creature.prompt import render_prompt
from kt_engine.errors import LLMNotConfiguredError
from kt_engine.models.catalog import Models
from kt_engine.models.model import Model
from kt_engine.models.settings import ModelSettings
from kt_engine.tools.function import Function
from kt_engine.tools.tool import Tool

_MAX_STEPS = 40
_TUNING = ("temperature", "max_tokens", "reasoning_effort", "extra_body")


def load_creature(
    reference: str | Path,
    models: Models,
    *,
    name: str | None = None,
    llm: str | Model | None = None,
    tools: Iterable[Tool | Function] = (),
    pwd: Path | None = None,
    env: Mapping[str, str] = os.environ,
    host_prompt: str = "",
) -> Creature:
    """A model that the creature defines or tunes for itself is added to `models`."""
    file = locate(reference, Path.cwd())
    lineage = Lineage.load(file, env)
    name = name or lineage.own.spec.name or file.parent.name
    all_tools = load_tools(lineage) | {tool.name: tool for tool in map(as_tool, tools)}
    model = llm if isinstance(llm, Model) else _choose_model(lineage, name, llm, models, env)
    settings = models.settings.get(model) if isinstance(model, str) else None
    variables = {
        "agent_name": name,
        "creature_name": name,
        "pwd": str(pwd or "."),
        "model": settings.model if settings else "",
        "tools": [tool.schema for tool in all_tools.values()],
    }
    prompt = render_prompt(lineage, variables) or f"You are {name}, a helpful assistant."
    return Creature(
        name=name,
        description=lineage.value("description") or "",
        system_prompt=f"{prompt}\n\n{host_prompt}".strip(),
        tools=all_tools,
        model=model,
        max_steps=lineage.value("max_iterations") or _MAX_STEPS,
    )


def _choose_model(
    lineage: Lineage, creature: str, llm: str | None, models: Models, env: Mapping[str, str]
) -> str:
    known = {"echo": ModelSettings(provider="echo"), **models.settings}
    name, inline = llm or lineage.value("llm"), lineage.value("model")
    endpoint = lineage.value("base_url") or lineage.value("provider")
    if not name and inline and (endpoint or inline not in known):
        settings = _inline_model(lineage, env)
    elif (name := name or inline or "default") in known:
        settings = known[name]
    elif name == "default":
        raise LLMNotConfiguredError(
            f"{creature} names no model, and none is called `default`. Add one under `models:`,"
            " set KT_MODEL and a provider's key, or use the offline model `echo`"
        )
    else:
        problem = f"there is no model `{name}`. {nearest(name, known)}"
        raise LLMNotConfiguredError(problem if llm else str(lineage.error("llm", problem)))
    tuning = {key: value for key in _TUNING if (value := lineage.value(key)) is not None}
    if name and not tuning:
        return str(name)
    own_name = f"{creature}/{name or settings.model}"
    models.add(own_name, settings.model_copy(update=tuning))
    return own_name


def _inline_model(lineage: Lineage, env: Mapping[str, str]) -> ModelSettings:
    variable = lineage.value("api_key_env")
    if not (variable or lineage.value("base_url") or lineage.value("provider")):
        raise lineage.error(
            "model", "no configured model has this name. Add its `provider` or `base_url`"
        )
    if variable and variable not in env:
        raise lineage.error("api_key_env", "the variable that this names is not set")
    given = {key: lineage.value(key) for key in ("model", "provider", "base_url")}
    return ModelSettings.model_validate(given | {"api_key": env[variable] if variable else None})
