"""The questions of `init`: choosing the model and the chat platforms, and trying each."""

import asyncio
import re
from collections.abc import AsyncIterator, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, SecretStr, create_model

from kt_adapters import AdapterSettings, Credential, Finding, Guide, NeedsOperator, Setup
from kt_adapters.spec import find_spec, installed_types
from kt_engine.config.document import Document
from kt_engine.creature.creature import Creature
from kt_engine.errors import ConfigError
from kt_engine.models.keys import api_key
from kt_engine.models.presets import PRESETS, Preset
from kt_engine.models.saved import Saved
from kt_engine.models.servers import listed_models, served_window
from kt_engine.models.settings import ModelSettings
from kt_engine.util.proxies import proxy_for
from kt_gateway.cli.doctor.checks import Check, Result, run_check
from kt_gateway.cli.doctor.models import judge_window, try_model
from kt_gateway.cli.doctor.services import ask_platform
from kt_gateway.cli.wizard.prompter import Prompter, one_of
from kt_gateway.cli.wizard.secrets import Secrets
from kt_gateway.config.environment import platforms_from_environment
from kt_gateway.config.schema import Policy
from kt_gateway.config.who import users_in

M = TypeVar("M", bound=BaseModel)
_OTHER = Preset("openai", "MODEL_API_KEY", is_local=True)
_CHOICES = (*PRESETS, "other", "echo")
_MOST_SHOWN = 12
_NONE = "none"


@dataclass(frozen=True, slots=True)
class Options:
    file: Path
    provider: str | None
    model: str | None
    base_url: str | None
    creature: str | None
    knowledge: str | None
    platforms: Sequence[str]
    owners: Sequence[str]
    settings: Sequence[str]
    secrets: Sequence[str]
    port: int | None
    verify: bool
    timeout: float
    force: bool


@dataclass(frozen=True, slots=True)
class Wizard:
    """What the steps of `init` share."""

    options: Options
    prompter: Prompter
    secrets: Secrets

    def read(self, schema: type[M], keys: Mapping[str, object]) -> M:
        """Validate some keys of the config, as the gateway will read them once they are written."""
        filled = {key: self._filled(value) for key, value in keys.items()}
        try:
            return Document(self.options.file, filled).read(schema)
        except ConfigError as error:
            raise ConfigError(str(error).replace(f"{self.options.file}: ", "")) from None

    def run(self, check: Check) -> Result:
        self.prompter.hint("Checking…")
        return asyncio.run(run_check(check, self.options.timeout))

    def _filled(self, value: object) -> object:
        if not (match := re.fullmatch(r"\$\{(\w+)\}", str(value))):
            return value
        if match[1] not in self.secrets.at_hand:
            raise ConfigError(f"the variable {match[1]} is not set")
        return self.secrets.at_hand[match[1]]


def choose_model(wizard: Wizard, creature: Creature) -> dict[str, object]:
    """The entry for `models.default`."""
    options, prompter = wizard.options, wizard.prompter
    given = options.provider or ("other" if options.base_url else None)
    with_keys = (n for n, preset in PRESETS.items() if wizard.secrets.known(preset.key_variable))
    usual = next(with_keys, "openai" if prompter.interactive or options.model else "echo")

    def ask() -> str:
        prompter.hint(
            f"Models can come from: {', '.join(PRESETS)},",
            "  other (any server with OpenAI's API, such as llama.cpp or LM Studio),",
            "  or echo (offline; it only repeats you).",
        )
        return prompter.ask("Provider", usual)

    while True:
        name = prompter.settle(given, ask, lambda answer: one_of(answer, _CHOICES))
        if name == "echo":
            prompter.say("The offline `echo` model will answer, until `models` names a real one.")
            return {"provider": "echo"}
        step = _ModelStep(wizard, name, creature)
        if step.settle():
            return step.keys
        wizard.secrets.chosen.clear()
        given = None


class _ModelStep:
    """Asks for one provider's address, key and model, until a trial call works."""

    def __init__(self, wizard: Wizard, provider: str, creature: Creature) -> None:
        self._wizard, self._prompter = wizard, wizard.prompter
        self._provider, self._preset = provider, PRESETS.get(provider, _OTHER)
        self._creature = creature
        self._entry: dict[str, object] = {"provider": self._preset.provider, "model": "unknown"}

    @property
    def keys(self) -> dict[str, object]:
        return {key: value for key, value in self._entry.items() if value}

    def settle(self) -> bool:
        """Returns False if another provider is wanted after all."""
        options = self._wizard.options
        self._take_address(options.base_url)
        self._take_key(again=False)
        self._take_model(options.model)
        while options.verify:
            result = self._wizard.run(Check("model", self._findings))
            if self._prompter.accepts(result):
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
            return self._prompter.ask(question, usual) if self._preset.is_local else usual

        def read(url: str) -> None:
            if not url and self._preset.is_local:
                raise ConfigError("the server's address is needed (--base-url)")
            before = self._entry.get("base_url")
            try:
                self._take("base_url", self._wizard.secrets.hide_password("MODEL_BASE_URL", url))
            except ConfigError:
                self._entry["base_url"] = before
                raise

        self._prompter.settle(given, ask, read)

    def _take_key(self, *, again: bool) -> None:
        secrets, preset = self._wizard.secrets, self._preset
        # A provider's key is for its own servers, so no other may see it.
        elsewhere = not preset.is_local and (self._entry["base_url"] or None) != preset.base_url
        variable = _OTHER.key_variable if elsewhere else preset.key_variable
        optional = preset.is_local or elsewhere
        own = f"your key for {self._provider}"
        where = "the server's API key, if it has one" if optional else own

        def ask() -> str:
            return secrets.obtain(variable, where, again=True, optional=optional)

        if again:
            first = None
        elif secrets.known(variable):
            first = secrets.obtain(variable, where, again=False)
        elif not elsewhere and (saved := Saved.read().keys.get(self._provider)):
            self._prompter.say(f"Using the key that `kt login {self._provider}` stored.")
            first = secrets.keep(variable, saved)
        else:
            first = "" if optional else None  # a server that wants one will say so
        self._prompter.settle(first, ask, lambda reference: self._take("api_key", reference))

    def _take_model(self, given: str | None) -> None:
        def ask() -> str:
            verify = self._wizard.options.verify
            listed = asyncio.run(listed_models(self._settings())) if verify else []
            if shown := [name for name in listed[:_MOST_SHOWN] if name.isprintable()]:
                more = f", and {len(listed) - len(shown)} more" if len(listed) > len(shown) else ""
                self._prompter.hint(f"It lists: {', '.join(shown)}{more}.")
            return self._prompter.ask("Model", shown[0] if len(listed) == len(shown) == 1 else "")

        def read(model: str) -> None:
            if not model.strip():
                raise ConfigError("the id that the provider knows the model by is needed (--model)")
            self._take("model", model.strip())

        self._prompter.settle(given, ask, read)

    async def _findings(self) -> AsyncIterator[Finding]:
        with_tools = bool(self._creature.current().tools)
        yield (tried := await try_model("default", self._settings(), with_tools=with_tools))
        if tried.level != "fault":
            served = self._entry["context_window"] = await served_window(self._settings())
            for finding in judge_window(self._settings(), served, [self._creature]):
                yield finding


def choose_accounts(wizard: Wizard) -> dict[str, dict[str, object]]:
    """The entries for `platforms`."""
    options, prompter, types = wizard.options, wizard.prompter, installed_types()

    def ask() -> str:
        prompter.hint("", f"The browser chat is always there. Bots can be on: {', '.join(types)}.")
        return prompter.ask("Platforms", " ".join(_with_tokens(wizard)) or _NONE)

    def read(answer: str) -> list[str]:
        names = dict.fromkeys(one_of(word, [*types, _NONE]) for word in _words(answer))
        return [name for name in names if name != _NONE]

    names = prompter.settle(" ".join(options.platforms) or None, ask, read)
    owners = _by_platform(options.owners, ":", names, "--owner PLATFORM:ID")
    settings = _by_platform(options.settings, ".", names, "--set PLATFORM.KEY=VALUE")
    return {name: _AccountStep(wizard, name).settle(owners[name], settings[name]) for name in names}


def _with_tokens(wizard: Wizard) -> list[str]:
    try:
        return list(platforms_from_environment(wizard.secrets.at_hand))
    except ConfigError:  # half of a pair
        return []


def _words(text: str) -> list[str]:
    return re.findall(r"[^\s,;]+", text)


def _by_platform(
    values: Iterable[str], separator: str, names: Collection[str], usage: str
) -> dict[str, list[str]]:
    """With just one platform, its name may be left out."""
    sorted_out: dict[str, list[str]] = {name: [] for name in names}
    for value in values:
        name, _, rest = value.partition(separator)
        if name not in names and len(names) == 1 and name not in installed_types():
            name, rest = next(iter(names)), value
        if name not in names:
            raise ConfigError(f"write {usage}, for a platform that --platform names")
        sorted_out[name].append(rest)
    return sorted_out


class _AccountStep:
    """Asks for one platform's tokens and owners, until the platform accepts the tokens."""

    def __init__(self, wizard: Wizard, name: str) -> None:
        self._wizard, self._prompter, self._name = wizard, wizard.prompter, name
        self._spec = find_spec(name)
        self._schema = create_model("Account", __base__=(Policy, self._spec.settings))
        try:
            guide = getattr(self._spec.adapter_class(), "guide", None)
        except NeedsOperator as error:
            raise ConfigError(f"{name}: {error}") from None
        if not isinstance(guide, Guide):
            raise ConfigError(f"the {name} adapter has no guide. Add it to the config afterwards")
        self._guide = guide
        self._keys: dict[str, object] = {}

    def settle(self, owners: list[str], settings: list[str]) -> dict[str, object]:
        self._prompter.hint("")
        self._keys |= self._extras(settings)
        given = {*self._keys, *(c.key for c in self._guide.credentials if c.unless in self._keys)}
        missing = [each.key for each in self._guide.credentials if each.key not in given]
        self._take_credentials(missing, again=False)
        while wrong := self._wrong_credentials():
            self._take_credentials(wrong, again=True)
        question = f"Your user id on {self._name} ({self._guide.own_id}), or Enter to pair later"
        ask = partial(self._prompter.ask, question)
        ids = self._prompter.settle(" ".join(owners) or None, ask, self._user_ids)
        return self._keys | {"owners": ids, "allow": self._keys.get("allow", [])}

    def _take_credentials(self, keys: Collection[str], *, again: bool) -> None:
        for each in self._guide.credentials:
            if each.key in keys and each.secret:
                obtain = self._wizard.secrets.obtain
                self._keys[each.key] = obtain(each.variable, each.where, again=again)
            elif each.key in keys:
                known = None if again else self._wizard.secrets.known(each.variable) or None
                ask = partial(self._prompter.ask, f"`{each.key}` ({each.where})")
                self._keys[each.key] = self._prompter.settle(known, ask, partial(self._given, each))

    def _given(self, credential: Credential, answer: str) -> str:
        if not answer:
            flag = f"--set {self._name}.{credential.key}=VALUE"
            raise ConfigError(f"`{credential.key}` is needed: {credential.where} ({flag})")
        return self._wizard.secrets.hide_password(credential.variable, answer)

    def _extras(self, settings: list[str]) -> Iterator[tuple[str, str]]:
        for setting in settings:
            key, equals, value = (part.strip() for part in setting.partition("="))
            if not equals or key == "owners":
                raise ConfigError("write --set PLATFORM.KEY=VALUE, and give owners with --owner")
            field, variable = self._schema.model_fields.get(key), f"{self._name}_{key}".upper()
            is_secret = field and field.annotation in (SecretStr, SecretStr | None)
            if is_secret and not value.startswith("${"):
                yield key, self._wizard.secrets.keep(variable, value)
            else:
                yield key, self._wizard.secrets.hide_password(variable, value)

    def _wrong_credentials(self) -> list[str]:
        """The keys to ask for again, after as many checks as it takes to know."""
        keys = [each.key for each in self._guide.credentials if each.key in self._keys]
        try:
            settings = self._wizard.read(self._schema, self._keys)
        except ConfigError as error:
            wrong = [key for key in keys if re.search(rf"(?m)^{key}:", str(error))]
            if not (wrong and self._prompter.interactive):
                raise ConfigError(f"{self._name}: {error}") from None
            self._prompter.say(f"  {error}")
            return wrong
        assert isinstance(settings, AdapterSettings) and isinstance(settings, Policy)
        self._user_ids(" ".join(users_in(settings.allow | settings.block | settings.who_approves)))
        check = Check(
            self._name, partial(ask_platform, self._spec, Setup(settings, proxy_for=proxy_for))
        )
        while self._wizard.options.verify:
            if self._prompter.accepts(result := self._wizard.run(check)):
                break
            if wrong := [fault.key for fault in result.faults if fault.key]:
                return wrong
        return []

    def _user_ids(self, answer: str) -> list[str]:
        if not all(re.fullmatch(self._spec.user_id, word) for word in _words(answer)):
            raise ConfigError(f"that is not a user's id on {self._name}: {self._guide.own_id}")
        return _words(answer)
