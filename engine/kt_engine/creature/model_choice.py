"""Which model a creature uses. One that it defines or tunes for itself joins the catalog."""

from collections.abc import Mapping

from kt_engine.config.hints import nearest
from kt_engine.creature.lineage import Lineage
from kt_engine.creature.steps import Steps
from kt_engine.errors import LLMNotConfiguredError
from kt_engine.models.catalog import Models, models_from_environment
from kt_engine.models.settings import ModelSettings

_TUNING = ("temperature", "max_tokens", "reasoning_effort", "extra_body", "lines")
_BY_HABIT = {
    "plan": "planner",
    "act": "worker",
    "vision": "vision",
    "answer": "planner",
    "compact": "worker",
}


def own_models(lineage: Lineage, creature: str, models: Models) -> dict[str, str]:
    """Adds a creature's `models:` to the catalog, and returns their names there."""
    own: dict[str, ModelSettings] = lineage.value("models") or {}
    names = {name: f"{creature}/{name}" for name in own}
    for name, settings in own.items():
        fallback = tuple(names.get(spare, spare) for spare in settings.fallback)
        models.add(names[name], settings.model_copy(update={"fallback": fallback}))
    return names


def choose_steps(lineage: Lineage, own: Mapping[str, str], models: Models) -> Steps:
    steps: Steps | None = lineage.value("steps")
    chosen = steps.given if steps else {s: name for s, name in _BY_HABIT.items() if name in own}
    if (compact := lineage.value("compact")) and compact.compact_model:
        chosen["compact"] = compact.compact_model
    for step, name in chosen.items():
        if name not in (known := [*own, *models.settings, "echo"]):
            key = "steps" if steps and step in steps.given else "compact"
            raise lineage.error(key, f"there is no model `{name}`. {nearest(name, known)}")
    return Steps(**{step: own.get(name, name) for step, name in chosen.items()})


def choose_model(
    lineage: Lineage, creature: str, llm: str | None, models: Models, env: Mapping[str, str]
) -> str:
    own = own_models(lineage, creature, models)
    known = {"echo": ModelSettings(provider="echo"), **models.settings}
    name, inline = llm or lineage.value("llm"), lineage.value("model")
    if not (name or inline) and "default" not in own:
        steps = choose_steps(lineage, own, models)
        name = steps.plan or (steps.act if "default" not in known else None)
        name = name or (next(iter(own)) if len(own) == 1 and not steps.given else None)
    name = own.get(name or inline or "default", name)
    endpoint = lineage.value("base_url") or lineage.value("provider")
    if endpoint and not (name or inline):
        key = "base_url" if lineage.value("base_url") else "provider"
        raise lineage.error(key, "`model` is missing: give the id that the provider knows it by")
    if not name and inline and (endpoint or inline not in known):
        settings = _inline_model(lineage, env)
    elif (name := name or inline or "default") in known:
        settings = known[name]
    elif name == "default":
        if not models.settings:
            models_from_environment(env)  # if that is half set up, it says which half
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
