"""The models that a config names, ready to call."""

from collections.abc import Mapping
from functools import cache
from importlib.metadata import EntryPoint, entry_points

from pydantic import ValidationError

from kt_engine.config.faults import reason_of
from kt_engine.config.hints import nearest
from kt_engine.errors import ConfigError, LLMNotConfiguredError
from kt_engine.models.facts import ModelFacts, facts_of
from kt_engine.models.failover import Failover, Metered
from kt_engine.models.keys import KEY_VARIABLES, api_key
from kt_engine.models.model import Model
from kt_engine.models.settings import ModelSettings
from kt_engine.models.text_calls import TextCalls
from kt_engine.util.clock import Clock

_ALWAYS_THERE = {"echo": ModelSettings(provider="echo")}


class Models:
    """Looks up models by name, and connects to each when it is first used."""

    def __init__(self, settings: Mapping[str, ModelSettings], clock: Clock | None = None) -> None:
        self.settings = dict(settings)
        self._clock = clock or Clock()
        self._chains: dict[str, Failover] = {}
        self._connected: dict[str, Metered] = {}
        self._replaced: list[Metered] = []
        self._facts: dict[str, ModelFacts] = {}

    def get(self, name: str) -> Model:
        """The model with its limits, retries and fallbacks. The first call imports their SDKs."""
        if name not in self._chains:
            links = [self._connect(link) for link in self.chain(name)]
            self._chains[name] = Failover(links, self._clock)
        return self._chains[name]

    def facts(self, name: str) -> ModelFacts:
        if name in self._connected:
            return self._connected[name].facts
        if name not in self._facts:
            self._facts[name] = facts_of(self._known[name])
        return self._facts[name]

    def add(self, name: str, settings: ModelSettings) -> None:
        """Define a model, or redefine it for every later `get`."""
        if self.settings.get(name) == settings:
            return
        self.settings[name] = settings
        self._chains.clear()
        self._facts.pop(name, None)
        if name in self._connected:
            self._replaced.append(self._connected.pop(name))  # it may be mid-answer

    def check(self) -> None:
        """Raise `ConfigError` for what would make `get` fail, without importing an SDK."""
        for name in self.settings:
            self.chain(name)
            self._provider(name)

    async def close(self) -> None:
        models = [*self._connected.values(), *self._replaced]
        self._chains, self._connected, self._replaced = {}, {}, []
        for model in models:
            await model.close()

    @property
    def _known(self) -> dict[str, ModelSettings]:
        return _ALWAYS_THERE | self.settings

    def chain(self, name: str) -> list[str]:
        """The name, its fallbacks, then theirs, each once."""
        known = self._known
        if name not in known:
            raise LLMNotConfiguredError(f"no model is named `{name}`. {nearest(name, known)}")
        chain = [name]
        for link in chain:
            for spare in known[link].fallback:
                if spare not in known:
                    raise LLMNotConfiguredError(
                        f"model `{link}`: unknown fallback `{spare}`. {nearest(spare, known)}"
                    )
                if spare not in chain:
                    chain.append(spare)
        return chain

    def reaches_subscription(self, name: str) -> bool:
        links = self.chain(name) if name in self.settings else ()
        return any(self._known[link].is_subscription for link in links)

    def _provider(self, name: str) -> EntryPoint:
        settings, providers = self._known[name], _providers()
        if settings.provider not in providers:
            hint = nearest(settings.provider, providers)
            raise ConfigError(f"model `{name}`: unknown provider `{settings.provider}`. {hint}")
        try:
            api_key(settings)
        except ConfigError as error:
            raise ConfigError(f"model `{name}`: {error}") from None
        return providers[settings.provider]

    def _connect(self, name: str) -> Metered:
        if name not in self._connected:
            settings = self._known[name]
            connect = self._provider(name).load()
            model = TextCalls(name, connect(settings), enabled=settings.text_tool_calls)
            self._connected[name] = Metered(name, model, settings, self.facts(name), self._clock)
        return self._connected[name]


def models_from_environment(env: Mapping[str, str]) -> dict[str, ModelSettings]:
    """The `default` model of a machine with no config file, if its variables describe one."""
    keys = {provider: env.get(name, "").strip() for provider, name in KEY_VARIABLES.items()}
    base_url = env.get("OPENAI_BASE_URL", "").strip()
    model = env.get("KT_MODEL", "").strip()
    if model == "echo":
        return {"default": _ALWAYS_THERE["echo"]}
    if not model:
        for variable in (*KEY_VARIABLES.values(), "OPENAI_BASE_URL"):
            if env.get(variable, "").strip():
                raise ConfigError(
                    f"{variable} is set but KT_MODEL is not: set it to the id of the model to use"
                )
        return {}

    usable = [p for p, key in keys.items() if key or (p == "openai" and base_url)]
    provider, model = _split(model, usable, routed=bool(base_url))
    if provider in keys and provider not in usable:
        raise ConfigError(
            f"KT_MODEL is set but {KEY_VARIABLES[provider]} is not: set it, "
            "or set OPENAI_BASE_URL for a local server"
        )
    entry = {"provider": provider, "model": model, "api_key": keys.get(provider) or None}
    if provider == "openai" and base_url:
        entry["base_url"] = base_url
    try:
        return {"default": ModelSettings.model_validate(entry)}
    except ValidationError as error:
        raise ConfigError(f"OPENAI_BASE_URL: {reason_of(error.errors()[0])}") from None


def _split(model: str, usable: list[str], *, routed: bool) -> tuple[str, str]:
    """Read KT_MODEL as a provider and an id, which may have slashes of its own."""
    prefix, _, rest = model.partition("/")
    # Routers have ids like `anthropic/x`, which is all it can mean without Anthropic's key.
    routers_id = routed and prefix in KEY_VARIABLES and prefix not in usable
    if rest and prefix in _providers() and not routers_id:
        return prefix, rest
    if len(usable) > 1:
        choices = " or ".join(f"{provider}/{model}" for provider in usable)
        raise ConfigError(f"more than one provider is set up: set KT_MODEL to {choices}")
    return (usable[0] if usable else "openai"), model


@cache
def _providers() -> dict[str, EntryPoint]:
    return {entry.name: entry for entry in entry_points(group="kt_engine.providers")}
