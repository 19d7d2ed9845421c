"""Reads and checks the config. Nothing here uses the network or imports an SDK."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from pydantic import SecretStr

from kt_adapters import AdapterSettings, AdapterSpec
from kt_adapters.spec import find_spec, installed_types
from kt_adapters.web import OPERATOR
from kt_engine.config.document import Document
from kt_engine.config.files import Stamp, noting_files, relative
from kt_engine.config.hints import nearest
from kt_engine.config.yaml_text import Keys
from kt_engine.errors import ConfigError
from kt_engine.models.saved import Saved
from kt_engine.models.settings import ModelSettings
from kt_engine.util.home import home
from kt_engine.util.text import keep_secret
from kt_gateway.config.destinations import Destination
from kt_gateway.config.environment import load_dotenv, platforms_from_environment, unused_tokens
from kt_gateway.config.runs import RunSettings
from kt_gateway.config.schema import WEB, Policy, Settings
from kt_gateway.config.who import users_in

_DEFAULT_FILES = (Path("gateway.yaml"), Path("gateway.yml"))
DEFAULT_CREATURES = {"assistant": "@builtin/assistant"}
_SECRET_NAME = re.compile(r"(TOKEN|SECRET|PASSWORD|(API|ACCESS|PRIVATE|SECRET)_?KEY)$")


# The limit is named, so that it holds for members although sends are not paced.
_BROWSER = Policy.model_validate({"owners": OPERATOR, "pacing": False, "rate_limit": "30/minute"})


@dataclass(frozen=True, slots=True)
class AccountConfig:
    spec: AdapterSpec
    policy: Policy
    settings: AdapterSettings


@dataclass(frozen=True, slots=True)
class Config:
    """A loaded and checked config, with its defaults filled in."""

    document: Document
    settings: Settings
    folder: Path
    """What relative paths start from."""
    data_dir: Path
    models: Mapping[str, ModelSettings]
    creatures: Mapping[str, str]
    accounts: Mapping[str, AccountConfig]
    file: Path | None = None
    files: Mapping[Path, Stamp] = field(default_factory=dict)
    """The files that it was read from, which a reload watches."""

    @property
    def policies(self) -> dict[str, Policy]:
        """The policy of every account, the browser chat included."""
        return {name: account.policy for name, account in self.accounts.items()} | {WEB: _BROWSER}

    @property
    def warnings(self) -> list[str]:
        types = [account.policy.type or name for name, account in self.accounts.items()]
        unused = [
            f"{variable} is set, but {self.document.path} has no such entry under `platforms`"
            for variable in unused_tokens(os.environ, types)
        ]
        unused += [
            str(self.document.error(("models", name, key), f"skipped: {why}"))
            for name, model in self.settings.models.items()
            for key, why in model.unused.items()
        ]
        service = self.settings.transcription
        if service and self.settings.budgets.in_money and not service.tariff.is_known:
            problem = f"no price is known for `{service.model}`, so it counts as free. Set `price`"
            unused.append(str(self.document.error(("transcription",), problem)))
        budgets = self.settings.budgets  # The default cap on each person does not bound a crowd.
        chosen = budgets.model_fields_set
        capped = any(budgets.caps(s) for s in ("per_user", "per_chat", "total") if s in chosen)
        return unused + [
            f"{name} is open to all ({who}), and there is no budget for them together."
            " Set `budgets.total`"
            for name, account in self.accounts.items()
            for who in sorted(account.policy.allow)
            if not capped and (who == "*" or who.startswith("server:"))
        ]

    def runs(self) -> list[tuple[str, str, RunSettings]]:
        """Lists each schedule and webhook, with its section and its name."""
        return [
            *(("schedules", name, run) for name, run in self.settings.schedules.items()),
            *(("webhooks", name, run) for name, run in self.settings.webhooks.items()),
        ]

    def creature_of(self, run: RunSettings) -> str:
        return run.creature or next(iter(self.creatures))

    def require(self, name: str, valid: Iterable[str], what: str, *keys: str | int) -> None:
        if name not in valid:
            raise self.document.error(keys, f"there is no {what} `{name}`. {nearest(name, valid)}")

    def require_destination(self, to: Destination, *keys: str) -> None:
        self.require(to.account, [*self.accounts, WEB], "platform", *keys)
        if to.account == WEB and (creature := to.place.chat.partition("@")[2]):
            self.require(creature, self.creatures, "creature", *keys)


def load_config(file: Path | None = None) -> Config:
    """Load the file. The default is `gateway.yaml` here or, failing that, the environment alone."""
    with noting_files() as files:
        config = _load(file)
    return replace(config, files=files)


def _load(file: Path | None) -> Config:
    file = file or next((path for path in _DEFAULT_FILES if path.exists()), None)
    folder = (file.parent if file else Path()).absolute()
    load_dotenv(folder / ".env")
    env = os.environ
    for name, value in env.items():
        if _SECRET_NAME.search(name):
            keep_secret(value)
    if file:
        document = Document.load(file, env)
    else:
        document = Document(Path("environment"), {"platforms": platforms_from_environment(env)})
    settings = document.read(Settings)
    config = Config(
        document=document,
        settings=settings,
        folder=folder,
        data_dir=folder / relative(settings.data_dir) if settings.data_dir else home(),
        models=settings.models or _default_models(env),
        creatures=settings.creatures or DEFAULT_CREATURES,
        accounts={
            name: _account(name, keys, document) for name, keys in settings.platforms.items()
        },
        file=file,
    )
    _check_names(config)
    return config


def _default_models(env: Mapping[str, str]) -> Mapping[str, ModelSettings]:
    saved = Saved.read()
    try:
        return saved.with_environment(env) or {"default": ModelSettings(provider="echo")}
    except ConfigError:  # it is raised again for a creature that needs `default`
        return {}


def _account(name: str, keys: Mapping[str, object], document: Document) -> AccountConfig:
    at: Keys = ("platforms", name)
    if name == WEB or not re.fullmatch(r"[\w-]+", name):
        raise document.error(at, f"name an account with letters, digits, _ and -, and not `{WEB}`")
    try:
        spec = find_spec(type_name := str(keys.get("type") or name))
    except KeyError:
        if type_name in (types := installed_types()):  # it is the adapter's own bug
            raise
        raise document.error(
            (*at, "type") if keys.get("type") else at,
            f"no adapter is named `{type_name}`, so give a `type`. {nearest(type_name, types)}",
        ) from None
    # As one schema, a misspelt key gets its nearest name from among both sets.
    schema: type[Policy] = type("Account", (Policy, spec.settings), {})
    both = document.read(schema, "platforms", name)
    for _, value in both:
        if isinstance(value, SecretStr):
            keep_secret(value.get_secret_value())
    for key in ("allow", "block", "owners", "approvers"):
        for user in users_in(getattr(both, key) or frozenset()):
            if not re.fullmatch(spec.user_id, user):
                problem = f"`{user}` is not a user's id on {type_name}. For a chat, write chat:ID"
                raise document.error((*at, key), problem)
    assert isinstance(both, AdapterSettings)
    return AccountConfig(spec, policy=both, settings=both)


def _check_names(config: Config) -> None:
    accounts = [*config.accounts, WEB]
    for index, route in enumerate(config.settings.routes):
        for name in route.creature:
            config.require(name, config.creatures, "creature", "routes", index, "creature")
        for name in route.platform:
            config.require(name, accounts, "platform", "routes", index, "platform")
        own = route.platform or accounts  # A post goes through the account that was asked.
        for place in route.may_post:
            config.require(place.account, own, "platform", "routes", index, "may_post")
    for destination in config.settings.notify:
        config.require_destination(destination, "notify")
    for section, name, run in config.runs():
        if not re.fullmatch(r"[\w-]{1,64}", name):
            raise config.document.error((section, name), "name it with letters, digits, _ and -")
        creature = config.creature_of(run)
        config.require(creature, config.creatures, "creature", section, name, "creature")
        for to in run.deliver_to:
            if isinstance(to, Destination):
                config.require_destination(to, section, name, "deliver_to")
    for name, model in config.settings.models.items():
        for spare in model.fallback:
            config.require(spare, [*config.models, "echo"], "model", "models", name, "fallback")
