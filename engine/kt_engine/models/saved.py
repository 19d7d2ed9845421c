"""The models that the user has named and the keys that they have stored, for all their projects."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, Field, PositiveInt

from kt_engine.config.document import Document
from kt_engine.config.fields import Secret, Section, Url
from kt_engine.config.files import read_text
from kt_engine.config.hints import nearest
from kt_engine.errors import ConfigError, LLMNotConfiguredError, StoreError
from kt_engine.models.catalog import models_from_environment
from kt_engine.models.keys import KEY_VARIABLES
from kt_engine.models.presets import PRESETS, preset_name
from kt_engine.models.settings import ModelSettings
from kt_engine.util.atomic_write import write_whole
from kt_engine.util.home import home
from kt_engine.util.text import keep_secret


def _variable(name: str) -> str:
    if not re.fullmatch(r"[A-Z_][A-Z0-9_]*", name):
        raise ValueError("give the name of a variable, such as MY_API_KEY, and not the key itself")
    return name


class SavedModel(Section):
    provider: Annotated[str, AfterValidator(preset_name)]
    model: Annotated[str, Field(min_length=1)]
    base_url: Url | None = None
    api_key_env: Annotated[str, AfterValidator(_variable)] | None = None
    context_window: PositiveInt | None = None

    @property
    def takes_providers_key(self) -> bool:
        """That key is for the provider's own servers, so no other may see it."""
        return not self.api_key_env and (not self.base_url or PRESETS[self.provider].is_local)


class _File(Section):
    default: str | None = None
    models: dict[str, SavedModel] = Field(default_factory=dict)
    keys: dict[str, Secret] = Field(default_factory=dict)


def saved_file() -> Path:
    return home() / "models.json"


@dataclass(slots=True)
class Saved:
    default: str | None
    models: dict[str, SavedModel]
    keys: dict[str, str]

    def __repr__(self) -> str:
        return f"Saved(default={self.default!r}, models={list(self.models)})"

    @classmethod
    def read(cls) -> Self:
        file = saved_file()
        try:
            data = json.loads(read_text(file).strip() or "{}") if os.path.lexists(file) else {}
        except json.JSONDecodeError as error:
            raise ConfigError(f"{file}:{error.lineno}: {error.msg}. Mend or delete it") from None
        found = Document(file, data).read(_File)
        keys = {provider: key.get_secret_value() for provider, key in found.keys.items()}
        return cls(found.default if found.default in found.models else None, found.models, keys)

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

    def log_in(self, provider: str, key: str) -> None:
        keep_secret(key := key.strip())
        if not re.fullmatch(r"[!-~]+", key):
            raise ConfigError("a key is one word of plain letters, digits and signs: copy it again")
        self.keys[preset_name(provider)] = key

    def add(self, name: str, model: SavedModel) -> None:
        if name in ("default", "echo") or not re.fullmatch(r"\w[\w.:-]{0,63}", name):
            raise ConfigError(
                "name a model with letters, digits and _ - . : and not `default` or `echo`"
            )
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
        preset = PRESETS[entry.provider]
        given = entry.model_dump(exclude={"api_key_env"}) | {
            "provider": preset.provider,
            "base_url": entry.base_url or preset.base_url,
            "api_key": self._key(entry, env) or None,
        }
        return ModelSettings.model_validate(given)

    def lack(self, name: str, env: Mapping[str, str]) -> str:
        """What to do about a model that has no key and needs one. Blank for any other."""
        entry = self.models[name]
        preset = PRESETS[entry.provider]
        if self._key(entry, env):
            return ""
        if entry.api_key_env:
            return f"set {entry.api_key_env}"
        if preset.is_local or entry.base_url:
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
        variable = PRESETS[entry.provider].key_variable
        return env.get(variable, "").strip() or self.keys.get(entry.provider, "")

    def _known(self, name: str) -> str:
        if name not in self.models:
            raise LLMNotConfiguredError(f"no model is named `{name}`. {nearest(name, self.models)}")
        return name

    def _write(self) -> None:
        models = {name: entry.model_dump(exclude_none=True) for name, entry in self.models.items()}
        text = json.dumps({"default": self.default, "models": models, "keys": self.keys}, indent=2)
        write_whole(saved_file(), f"{text}\n".encode())
