"""The models and providers that the user has named, with their keys, for all their projects."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, PositiveInt

from kt_engine.config.document import Document
from kt_engine.config.fields import Secret, Section, Url
from kt_engine.config.files import read_text
from kt_engine.config.hints import nearest
from kt_engine.errors import ConfigError, ConflictError, LLMNotConfiguredError, StoreError
from kt_engine.models.catalog import models_from_environment
from kt_engine.models.keys import KEY_VARIABLES
from kt_engine.models.presets import PRESETS, Preset, provider_name
from kt_engine.models.settings import SUBSCRIPTIONS, ModelSettings
from kt_engine.util.atomic_write import write_whole
from kt_engine.util.home import home
from kt_engine.util.text import keep_secret


def _variable(name: str) -> str:
    if not re.fullmatch(r"[A-Z_][A-Z0-9_]*", name):
        raise ValueError("give the name of a variable, such as MY_API_KEY, and not the key itself")
    return name


_Variable = Annotated[str, AfterValidator(_variable)]
_BUILT_IN = PRESETS | {name: Preset(name, "") for name in SUBSCRIPTIONS}


class SavedProvider(Section):
    type: Literal["openai", "anthropic"] = "openai"
    base_url: Url
    api_key_env: _Variable | None = None


class SavedModel(Section):
    provider: Annotated[str, AfterValidator(lambda name: name.strip().lower())]
    model: Annotated[str, Field(min_length=1)]
    base_url: Url | None = None
    api_key_env: _Variable | None = None
    context_window: PositiveInt | None = None

    @property
    def takes_providers_key(self) -> bool:
        """That key is for the provider's own servers, so no other may see it."""
        is_local = self.provider in PRESETS and PRESETS[self.provider].is_local
        return not self.api_key_env and (not self.base_url or is_local)


class _File(Section):
    default: str | None = None
    models: dict[str, SavedModel] = Field(default_factory=dict)
    keys: dict[str, Secret] = Field(default_factory=dict)
    providers: dict[str, SavedProvider] = Field(default_factory=dict)


def saved_file() -> Path:
    return home() / "models.json"


def logins_folder() -> Path:
    """Where the sign-ins to subscriptions are kept."""
    return home() / "logins"


@dataclass(slots=True)
class Saved:
    default: str | None
    models: dict[str, SavedModel]
    keys: dict[str, str]
    providers: dict[str, SavedProvider]

    def __repr__(self) -> str:
        return f"Saved(default={self.default!r}, models={list(self.models)})"

    @classmethod
    def read(cls) -> Self:
        file = saved_file()
        try:
            data = json.loads(read_text(file).strip() or "{}") if os.path.lexists(file) else {}
        except json.JSONDecodeError as error:
            raise ConfigError(f"{file}:{error.lineno}: {error.msg}. Mend or delete it") from None
        found = (document := Document(file, data)).read(_File)
        keys = {provider: key.get_secret_value() for provider, key in found.keys.items()}
        default = found.default if found.default in found.models else None
        saved = cls(default, found.models, keys, found.providers)
        for name, entry in saved.models.items():
            try:
                saved._check(entry)
            except ConfigError as error:
                raise document.error(("models", name, "provider"), str(error)) from None
        return saved

    @classmethod
    @contextmanager
    def changing(cls) -> Iterator[Self]:
        """If the block ends well, what it has changed is written, whole or not at all."""
        from filelock import FileLock

        try:
            home().mkdir(mode=0o700, parents=True, exist_ok=True)
            with FileLock(f"{saved_file()}.lock"):
                yield (saved := cls.read())
                saved._write()
        except OSError as error:
            raise StoreError(f"cannot write {saved_file()}: {error.strerror}") from None

    @property
    def presets(self) -> dict[str, Preset]:
        """Every provider that a model may name."""
        own = self.providers.items()
        return _BUILT_IN | {n: Preset(p.type, p.api_key_env or "", p.base_url) for n, p in own}

    def add_provider(self, name: str, provider: SavedProvider) -> None:
        """A stored key is deleted if the address changes, since it was for the other server."""
        if name in _BUILT_IN or not re.fullmatch(r"[a-z0-9][a-z0-9_.-]{0,63}", name):
            raise ConfigError(
                f"name a provider with letters, digits and _ - . and none of {', '.join(_BUILT_IN)}"
            )
        if name not in self.providers or self.providers[name].base_url != provider.base_url:
            self.keys.pop(name, None)
        self.providers[name] = provider

    def remove_provider(self, name: str) -> None:
        if name not in self.providers:
            raise ConfigError(f"you have added no such provider. {nearest(name, self.providers)}")
        if users := self.models_of(name):
            raise ConflictError(
                f"`{name}` is used by {', '.join(users)}. Run `kt config llm remove` on each first"
            )
        del self.providers[name]
        self.keys.pop(name, None)

    def models_of(self, provider: str) -> list[str]:
        return [name for name, entry in self.models.items() if entry.provider == provider]

    def log_in(self, provider: str, key: str) -> None:
        keep_secret(key := key.strip())
        if not re.fullmatch(r"[!-~]+", key):
            raise ConfigError("a key is one word of plain letters, digits and signs: copy it again")
        self.keys[provider_name(provider, self.presets)] = key

    def add(self, name: str, model: SavedModel) -> None:
        if name in ("default", "echo") or not re.fullmatch(r"\w[\w.:-]{0,63}", name):
            raise ConfigError(
                "name a model with letters, digits and _ - . : and not `default` or `echo`"
            )
        self._check(model)
        if not self.models:
            self.default = name
        self.models[name] = model

    def remove(self, name: str) -> None:
        del self.models[self._known(name)]
        if name == self.default:
            self.default = None

    def choose_default(self, name: str) -> None:
        self.default = self._known(name)

    def settings(self, name: str, env: Mapping[str, str]) -> ModelSettings:
        entry = self.models[name]
        preset = self.presets[entry.provider]
        given = entry.model_dump(exclude={"api_key_env"}) | {
            "provider": preset.provider,
            "base_url": entry.base_url or preset.base_url,
            "api_key": self._key(entry, env) or None,
        }
        return ModelSettings.model_validate(given)

    def lack(self, name: str, env: Mapping[str, str]) -> str:
        """What to do about a model that has no key and needs one. Blank for any other."""
        entry = self.models[name]
        preset = self.presets[entry.provider]
        if self._key(entry, env):
            return ""
        if entry.api_key_env:
            return f"set {entry.api_key_env}"
        if preset.is_local or entry.base_url or not preset.key_variable:
            return ""
        return f"run `kt login {entry.provider}`, or set {preset.key_variable}"

    def usable(self, env: Mapping[str, str]) -> dict[str, ModelSettings]:
        """One that lacks its key is left out, or it would keep all the others from starting."""
        return {name: self.settings(name, env) for name in self.models if not self.lack(name, env)}

    def with_environment(self, env: Mapping[str, str]) -> dict[str, ModelSettings]:
        """The models where no config names any. `default` is KT_MODEL, or else the saved one."""
        if not env.get("KT_MODEL", "").strip():
            if self.default:
                return {"default": self.settings(self.default, env), **self.usable(env)}
        elif not any(env.get(name) for name in (*KEY_VARIABLES.values(), "OPENAI_BASE_URL")):
            env = {**env, **{name: self.keys.get(p, "") for p, name in KEY_VARIABLES.items()}}
        return models_from_environment(env) | self.usable(env)

    def _key(self, entry: SavedModel, env: Mapping[str, str]) -> str:
        if not entry.takes_providers_key:
            return env.get(entry.api_key_env or "", "").strip()
        variable = self.presets[entry.provider].key_variable
        return env.get(variable, "").strip() or self.keys.get(entry.provider, "")

    def _check(self, model: SavedModel) -> None:
        provider = provider_name(model.provider, self.presets)
        if provider in SUBSCRIPTIONS and (model.base_url or model.api_key_env):
            raise ConfigError(f"`{provider}` takes no address or key. Run `kt login {provider}`")

    def _known(self, name: str) -> str:
        if name not in self.models:
            raise LLMNotConfiguredError(f"no model is named `{name}`. {nearest(name, self.models)}")
        return name

    def _write(self) -> None:
        named = _File(models=self.models, providers=self.providers).model_dump(exclude_none=True)
        text = json.dumps({"default": self.default, **named, "keys": self.keys}, indent=2)
        write_whole(saved_file(), f"{text}\n".encode())
