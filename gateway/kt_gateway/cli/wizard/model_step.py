"""Choosing the model, and trying it."""

import asyncio
from collections.abc import AsyncIterator

from kt_adapters import Finding
from kt_engine.creature.creature import Creature
from kt_engine.errors import ConfigError
from kt_engine.models.keys import api_key
from kt_engine.models.presets import PRESETS, Preset
from kt_engine.models.saved import Saved
from kt_engine.models.settings import ModelSettings
from kt_gateway.cli.doctor.checks import Check
from kt_gateway.cli.doctor.model_server import listed_models, served_window
from kt_gateway.cli.doctor.models import judge_window, try_model
from kt_gateway.cli.wizard.options import Wizard
from kt_gateway.cli.wizard.prompter import one_of

_OTHER = Preset("openai", "MODEL_API_KEY", is_local=True)
_CHOICES = (*PRESETS, "other", "echo")
_MOST_SHOWN = 12


def choose_model(wizard: Wizard, creature: Creature) -> dict[str, object]:
    """The entry for `models.default`."""
    options, dialogue = wizard.options, wizard.dialogue
    given = options.provider or ("other" if options.base_url else None)
    with_keys = (n for n, preset in PRESETS.items() if wizard.secrets.known(preset.key_variable))
    usual = next(with_keys, "openai" if dialogue.interactive or options.model else "echo")

    def ask() -> str:
        dialogue.hint(
            f"Models can come from: {', '.join(PRESETS)},",
            "  other (any server with OpenAI's API, such as llama.cpp or LM Studio),",
            "  or echo (offline; it only repeats you).",
        )
        return dialogue.ask("Provider", usual)

    while True:
        name = dialogue.settle(given, ask, lambda answer: one_of(answer, _CHOICES))
        if name == "echo":
            dialogue.say("The offline `echo` model will answer, until `models` names a real one.")
            return {"provider": "echo"}
        step = _ModelStep(wizard, name, creature)
        if step.settle():
            return step.keys
        wizard.secrets.chosen.clear()
        given = None


class _ModelStep:
    def __init__(self, wizard: Wizard, provider: str, creature: Creature) -> None:
        self._wizard, self._dialogue = wizard, wizard.dialogue
        self._provider, self._preset = provider, PRESETS.get(provider, _OTHER)
        self._creature = creature
        self._entry: dict[str, object] = {"provider": self._preset.provider, "model": "unknown"}

    @property
    def keys(self) -> dict[str, object]:
        return {key: value for key, value in self._entry.items() if value}

    def settle(self) -> bool:
        """False if another provider is wanted after all."""
        options = self._wizard.options
        self._take_address(options.base_url)
        self._take_key(again=False)
        self._take_model(options.model)
        while options.verify:
            result = self._wizard.run(Check("model", self._findings))
            if self._dialogue.accepts(result):
                break
            match result.faults[0].key:
                case "api_key":
                    self._take_key(again=True)
                case "model":
                    self._take_model(None)
                case "base_url" if self._preset.is_local:
                    self._take_address(None)
                case "base_url":
                    return False
        return True

    def _settings(self) -> ModelSettings:
        settings = self._wizard.read(ModelSettings, self.keys)
        if settings.api_key:
            api_key(settings)
        return settings

    def _take(self, key: str, value: object) -> None:
        self._entry[key] = value
        self._settings()

    def _take_address(self, given: str | None) -> None:
        def ask() -> str:
            usual = str(self._entry.get("base_url") or self._preset.base_url or "")
            question = "Its address, such as http://localhost:8080/v1"
            return self._dialogue.ask(question, usual) if self._preset.is_local else usual

        def read(url: str) -> None:
            if not url and self._preset.is_local:
                raise ConfigError("the server's address is needed (--base-url)")
            before = self._entry.get("base_url")
            try:
                self._take("base_url", self._wizard.secrets.hide_password("MODEL_BASE_URL", url))
            except ConfigError:
                self._entry["base_url"] = before
                raise

        self._dialogue.settle(given, ask, read)

    def _take_key(self, *, again: bool) -> None:
        secrets, preset = self._wizard.secrets, self._preset
        # A provider's key is for its own servers, so no other may see it.
        elsewhere = not preset.is_local and (self._entry["base_url"] or None) != preset.base_url
        variable = _OTHER.key_variable if elsewhere else preset.key_variable
        optional = preset.is_local or elsewhere
        where = (
            "the server's API key, if it has one" if optional else f"your key for {self._provider}"
        )

        def ask() -> str:
            return secrets.obtain(variable, where, again=True, optional=optional)

        if again:
            first = None
        elif secrets.known(variable):
            first = secrets.obtain(variable, where, again=False)
        elif not elsewhere and (saved := Saved.read().keys.get(self._provider)):
            self._dialogue.say(f"Using the key that `kt login {self._provider}` stored.")
            first = secrets.keep(variable, saved)
        else:
            first = "" if optional else None  # a server that wants one will say so
        self._dialogue.settle(first, ask, lambda reference: self._take("api_key", reference))

    def _take_model(self, given: str | None) -> None:
        def ask() -> str:
            verify = self._wizard.options.verify
            listed = asyncio.run(listed_models(self._settings())) if verify else []
            if shown := [name for name in listed[:_MOST_SHOWN] if name.isprintable()]:
                more = f", and {len(listed) - len(shown)} more" if len(listed) > len(shown) else ""
                self._dialogue.hint(f"It lists: {', '.join(shown)}{more}.")
            return self._dialogue.ask("Model", shown[0] if len(listed) == len(shown) == 1 else "")

        def read(model: str) -> None:
            if not model.strip():
                raise ConfigError("the id that the provider knows the model by is needed (--model)")
            self._take("model", model.strip())

        self._dialogue.settle(given, ask, read)

    async def _findings(self) -> AsyncIterator[Finding]:
        with_tools = bool(self._creature.current().tools)
        yield (tried := await try_model("default", self._settings(), with_tools=with_tools))
        if tried.level != "fault":
            served = self._entry["context_window"] = await served_window(self._settings())
            for finding in judge_window(self._settings(), served, [self._creature]):
                yield finding
