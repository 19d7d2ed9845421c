"""Which model a creature uses. One that it defines or tunes for itself joins the catalog."""

from collections.abc import Collection, Mapping

from pydantic import SecretStr, TypeAdapter

from kt_engine.config.fields import Secret
from kt_engine.config.hints import nearest
from kt_engine.creature.steps import Steps
from kt_engine.errors import LLMNotConfiguredError
from kt_engine.loader.config_chain import ConfigChain
from kt_engine.models.catalog import Models, models_from_environment
from kt_engine.models.keys import KEY_VARIABLES
from kt_engine.models.model import Model
from kt_engine.models.settings import SUBSCRIPTIONS, ModelSettings, Retries

_TUNING = ("temperature", "max_tokens", "reasoning_effort", "extra_body", "lines")
_BY_HABIT = {
    "plan": "planner",
    "act": "worker",
    "vision": "vision",
    "answer": "planner",
    "compact": "worker",
}


def own_models(chain: ConfigChain, creature: str, models: Models) -> dict[str, str]:
    """Adds a creature's `models:` to the catalog, and returns their names there."""
    own: dict[str, ModelSettings] = chain.value("models") or {}
    names = {name: f"{creature}/{name}" for name in own}
    for name, settings in own.items():
        fallback = tuple(names.get(spare, spare) for spare in settings.fallback)
        for key, why in settings.unused.items():
            chain.skip("models", why, name, key)
        models.add(names[name], settings.model_copy(update={"fallback": fallback}))
    return names


def choose_steps(chain: ConfigChain, own: Mapping[str, str], models: Models) -> Steps:
    steps: Steps | None = chain.value("steps")
    chosen = steps.given if steps else {s: name for s, name in _BY_HABIT.items() if name in own}
    if (compact := chain.value("compact")) and compact.compact_model:
        chosen["compact"] = compact.compact_model
    for step, name in chosen.items():
        if name not in (known := [*own, *models.settings, "echo"]):
            key = "steps" if steps and step in steps.given else "compact"
            raise chain.error(key, f"there is no model `{name}`. {nearest(name, known)}")
    return Steps(**{step: own.get(name, name) for step, name in chosen.items()})


def model_id(model: str | Model, models: Models) -> str:
    """Returns the id by which the model's provider knows it."""
    settings = models.settings.get(model) if isinstance(model, str) else None
    return settings.model if settings else ""


def choose_model(
    chain: ConfigChain, creature: str, llm: str | None, models: Models, env: Mapping[str, str]
) -> str:
    own = own_models(chain, creature, models)
    known = {"echo": ModelSettings(provider="echo"), **models.settings}
    name, inline = (
        llm or _named(chain, {*known, *own}) or _of_codex(chain, known),
        chain.value("model"),
    )
    if not (name or inline) and "default" not in own:
        steps = choose_steps(chain, own, models)
        name = steps.plan or (steps.act if "default" not in known else None)
        name = name or (next(iter(own)) if len(own) == 1 and not steps.given else None)
    name = own.get(name or inline or "default", name)
    endpoint = chain.value("base_url") or chain.value("provider")
    if endpoint and not (name or inline):
        key = "base_url" if chain.value("base_url") else "provider"
        raise chain.error(key, "`model` is missing: give the id that the provider knows it by")
    if not name and inline and (endpoint or inline not in known):
        settings = _inline_model(chain, inline, known, env)
    elif (name := name or inline or "default") in known:
        settings = known[name]
    elif found := _by_provider_and_id(name, known):
        settings = found
    elif name == "default":
        if not models.settings:
            models_from_environment(env)  # if that is half set up, it says which half
        raise LLMNotConfiguredError(
            f"{creature} names no model, and none is called `default`. Add one under `models:`,"
            " set KT_MODEL and a provider's key, or use the offline model `echo`"
        )
    else:
        problem = f"there is no model `{name}`. {nearest(name, known)}"
        fix = " Or add it under `models:`"
        raise LLMNotConfiguredError(problem if llm else str(chain.error("llm", problem + fix)))
    changes = _tuning(chain, settings)
    if not llm and _url_wins(chain):  # the key that was meant for another server stays behind
        moved = {"base_url": chain.value("base_url"), "api_key": _key(chain, env)}
        changes |= moved | {"headers": {}, "api": None}
        if settings.is_subscription:
            changes["provider"] = "openai"
    elif name and not llm:
        _skip_endpoint(chain, name)
    if name in known and not changes:
        return str(name)
    own_name = f"{creature}/{name or settings.model}"
    models.add(own_name, settings.model_copy(update=changes))
    return own_name


def _named(chain: ConfigChain, known: Collection[str]) -> str | None:
    name: str | None = chain.value("llm")
    if not name or (chain.value("model") and _url_wins(chain)):
        return None
    if chain.value("model") in known and _last_layer(chain, "model") > _last_layer(chain, "llm"):
        return None
    if name not in known and "@" in name:
        chain.skip("llm", "what follows `@`, since models have no variations")
        return name.partition("@")[0]
    return name


def _of_codex(chain: ConfigChain, known: Mapping[str, ModelSettings]) -> str | None:
    """The model that `auth_mode: codex-oauth` means, where the creature gives none of its own."""
    if chain.value("auth_mode") != "codex-oauth" or chain.value("model") or chain.value("base_url"):
        return None
    name = next((name for name, settings in known.items() if settings.provider == "codex"), None)
    if not name:
        chain.skip("auth_mode", "no model is of that subscription. Run `kt login codex`")
    return name


def _skip_endpoint(chain: ConfigChain, name: str) -> None:
    """A base's keys may well be meant to give way to a child's `llm`. Its own are not."""
    for key in ("provider", "api_key_env"):
        if any(entry.layer is chain.own for entry in chain.given(key)):
            chain.skip(key, f"it is for a model of the creature's own, and this uses `{name}`")


def _url_wins(chain: ConfigChain) -> bool:
    """Whether `base_url` wins over `llm`. It does unless `llm` was set in a later layer."""
    return _last_layer(chain, "base_url") >= _last_layer(chain, "llm") >= 0


def _last_layer(chain: ConfigChain, key: str) -> int:
    """The number of the last layer that gives the key, or -1."""
    return max((chain.layers.index(entry.layer) for entry in chain.given(key)), default=-1)


def _by_provider_and_id(name: str, known: Mapping[str, ModelSettings]) -> ModelSettings | None:
    provider, _, id = name.partition("/")
    for settings in known.values():
        if (settings.provider, settings.model) == (provider, id):
            return settings
    is_known = provider in (*KEY_VARIABLES, *SUBSCRIPTIONS)
    return ModelSettings(provider=provider, model=id) if id and is_known else None


def _inline_model(
    chain: ConfigChain, id: str, known: Mapping[str, ModelSettings], env: Mapping[str, str]
) -> ModelSettings:
    given = {key: chain.value(key) for key in ("provider", "base_url")}
    if (mode := chain.value("auth_mode")) == "anthropic":
        given["provider"] = "anthropic"
    elif mode == "codex-oauth" and given["base_url"]:
        chain.skip("auth_mode", "a subscription's sign-in is never sent to a `base_url`")
    elif mode == "codex-oauth":
        return ModelSettings(provider="codex", model=id)
    if given["provider"] in SUBSCRIPTIONS:
        for key in filter(chain.value, ("base_url", "api_key_env")):
            raise chain.error(key, "a subscription takes no address or key. Take this out")
    if any(given.values()) or chain.value("api_key_env"):
        return ModelSettings.model_validate(given | {"model": id, "api_key": _key(chain, env)})
    if found := next((settings for settings in known.values() if settings.model == id), None):
        return found
    problem = "no configured model has this name. Add its `provider` or `base_url`"
    raise chain.error("model", problem)


def _key(chain: ConfigChain, env: Mapping[str, str]) -> SecretStr | None:
    if not (variable := chain.value("api_key_env")):
        return None
    if variable not in env:
        raise chain.error("api_key_env", "the variable that this names is not set")
    return TypeAdapter(Secret).validate_python(env[variable])


def _tuning(chain: ConfigChain, settings: ModelSettings) -> dict[str, object]:
    changes = {key: value for key in _TUNING if (value := chain.value(key)) is not None}
    for key, why in settings.model_copy(update=changes).unused.items():
        if key in changes and key != "lines":  # Those are for whenever its model is `echo`.
            chain.skip(key, why)
    if (tier := chain.value("service_tier")) and settings.provider == "openai":
        body = changes.get("extra_body", settings.extra_body)
        changes["extra_body"] = body | {"service_tier": tier}
    elif tier:
        chain.skip("service_tier", f"it is OpenAI's, and the model is {settings.provider}'s")
    if policy := chain.value("retry_policy"):
        given = policy.model_dump(include=policy.model_fields_set & Retries.model_fields.keys())
        changes["retry_policy"] = settings.retry_policy.model_copy(update=given)
    if (form := chain.value("tool_format")) not in (None, "native"):
        changes["text_tool_calls"] = True
        if form == "custom":
            chain.skip("tool_format", "its own markers. Calls in the usual forms of text are run")
    return changes
