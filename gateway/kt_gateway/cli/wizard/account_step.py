"""Choosing the chat platforms, and trying each bot's tokens."""

import re
from collections.abc import Collection, Iterable, Iterator
from functools import partial
from pkgutil import resolve_name

from pydantic import SecretStr, create_model

from kt_adapters import AdapterSettings, Guide, Setup
from kt_adapters.spec import find_spec, installed_types
from kt_engine.errors import ConfigError
from kt_gateway.cli.doctor.accounts import ask_platform
from kt_gateway.cli.doctor.checks import Check
from kt_gateway.cli.wizard.options import Wizard
from kt_gateway.cli.wizard.prompter import one_of
from kt_gateway.config.environment import platforms_from_environment
from kt_gateway.config.schema import Policy
from kt_gateway.config.who import users_in

_NONE = "none"


def choose_accounts(wizard: Wizard) -> dict[str, dict[str, object]]:
    """The entries for `platforms`."""
    options, dialogue, types = wizard.options, wizard.dialogue, installed_types()

    def ask() -> str:
        dialogue.hint("", f"The browser chat is always there. Bots can be on: {', '.join(types)}.")
        return dialogue.ask("Platforms", " ".join(_with_tokens(wizard)) or _NONE)

    def read(answer: str) -> list[str]:
        names = dict.fromkeys(one_of(word, [*types, _NONE]) for word in _words(answer))
        return [name for name in names if name != _NONE]

    names = dialogue.settle(" ".join(options.platforms) or None, ask, read)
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
    def __init__(self, wizard: Wizard, name: str) -> None:
        self._wizard, self._dialogue, self._name = wizard, wizard.dialogue, name
        self._spec = find_spec(name)
        self._schema = create_model("Account", __base__=(Policy, self._spec.settings))
        guide = getattr(resolve_name(self._spec.load), "guide", None)
        if not isinstance(guide, Guide):
            raise ConfigError(f"the {name} adapter has no guide. Add it to the config afterwards")
        self._guide = guide
        self._keys: dict[str, object] = {}

    def settle(self, owners: list[str], settings: list[str]) -> dict[str, object]:
        self._dialogue.hint("")
        self._take_credentials([each.key for each in self._guide.credentials], again=False)
        self._keys |= self._extras(settings)
        while wrong := self._wrong_credentials():
            self._take_credentials(wrong, again=True)
        question = f"Your user id on {self._name} ({self._guide.own_id}), or Enter to pair later"
        ask = partial(self._dialogue.ask, question)
        ids = self._dialogue.settle(" ".join(owners) or None, ask, self._user_ids)
        return self._keys | {"owners": ids, "allow": self._keys.get("allow", [])}

    def _take_credentials(self, keys: Collection[str], *, again: bool) -> None:
        for each in self._guide.credentials:
            if each.key in keys:
                obtain = self._wizard.secrets.obtain
                self._keys[each.key] = obtain(each.variable, each.where, again=again)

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
        keys = [each.key for each in self._guide.credentials]
        try:
            settings = self._wizard.read(self._schema, self._keys)
        except ConfigError as error:
            wrong = [key for key in keys if re.search(rf"(?m)^{key}:", str(error))]
            if not (wrong and self._dialogue.interactive):
                raise ConfigError(f"{self._name}: {error}") from None
            self._dialogue.say(f"  {error}")
            return wrong
        assert isinstance(settings, AdapterSettings) and isinstance(settings, Policy)
        self._user_ids(" ".join(users_in(settings.allow | settings.block | settings.who_approves)))
        check = Check(self._name, partial(ask_platform, self._spec, Setup(settings)))
        while self._wizard.options.verify:
            if self._dialogue.accepts(result := self._wizard.run(check)):
                break
            if wrong := [fault.key for fault in result.faults if fault.key]:
                return wrong
        return []

    def _user_ids(self, answer: str) -> list[str]:
        if not all(re.fullmatch(self._spec.user_id, word) for word in _words(answer)):
            raise ConfigError(f"that is not a user's id on {self._name}: {self._guide.own_id}")
        return _words(answer)
