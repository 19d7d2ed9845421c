"""A config file: read, filled in from the environment, and checked with errors that name lines."""

import json
import re
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from typing import Self, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from kt_engine.config.faults import reason_of
from kt_engine.config.files import read_text
from kt_engine.config.yaml_text import DEEPEST, TOO_DEEP, Keys, parse_yaml
from kt_engine.errors import ConfigError
from kt_engine.util.text import redact, well_formed

M = TypeVar("M", bound=BaseModel)

_VARIABLE = re.compile(r"\$(\$?)\{\s*([A-Za-z_]\w*)\s*(?::?\?[^}]*|:-?([^}]*))?\}")
_PLAIN_WORDS = {
    "missing": "this key is required",
    "model_type": "expected keys and values here. Check the indentation, and the space after `:`",
    "dict_type": "expected keys and values here. Check the indentation, and the space after `:`",
    "string_type": "expected one piece of text here",
    "int_parsing": "write an integer in plain digits, with no unit and no thousands mark",
    "float_parsing": "write a number such as 30 or 0.5, with no unit and no comma",
    "bool_parsing": "write true or false",
}


@dataclass(frozen=True)
class Document:
    path: Path
    data: object = field(repr=False)  # it has secrets as plain text
    lines: Mapping[Keys, int] = field(default_factory=dict)
    variables: dict[str, str] = field(default_factory=dict, repr=False)
    """The environment's variables that were filled in, with their values."""
    empty: dict[int, str] = field(default_factory=dict)
    """By line, a variable that was filled in with nothing, which may explain a fault there."""

    @classmethod
    def as_written(cls, path: Path) -> Self:
        """Its variables are not filled in."""
        text = read_text(path)
        if not (parse := {".json": json.loads, ".toml": tomllib.loads}.get(path.suffix.lower())):
            return cls(path, *parse_yaml(text, path, wary=True))
        try:
            return cls(path, parse(text))
        except ValueError as error:
            raise ConfigError(f"{path}: {error}") from None
        except RecursionError:
            raise ConfigError(f"{path}: {TOO_DEEP}") from None

    @classmethod
    def load(cls, path: Path, env: Mapping[str, str]) -> Self:
        raw = cls.as_written(path)
        data = raw._fill({} if raw.data is None else raw.data, (), env)
        return cls(path, data, raw.lines, raw.variables, raw.empty)

    def part(self, keys: Keys, data: object) -> "Document":
        """What stands under some keys, as a document whose errors still name the right lines."""
        lines = {at[len(keys) :]: n for at, n in self.lines.items() if at[: len(keys)] == keys}
        return Document(self.path, data, lines, self.variables, self.empty)

    def read(self, schema: type[M], *keys: str) -> M:
        """Check the whole file, or the part under some keys."""
        data = self.data
        for key in keys:
            data = data.get(key) if isinstance(data, dict) else None
        with self.blamed(*keys):
            return schema.model_validate(data)

    @contextmanager
    def blamed(self, *keys: str | int) -> Iterator[None]:
        """Whatever is found wrong in the block is put down to these keys."""
        try:
            yield
        except ValidationError as error:
            problems = (self._describe(detail, keys) for detail in error.errors())
            raise ConfigError("\n".join(dict.fromkeys(problems))) from None
        except ConfigError as error:
            raise self.error(keys, error) from None

    def error(self, keys: Keys, problem: object) -> ConfigError:
        line, name = self._line_of(keys), ".".join(map(str, keys))
        place = f"{self.path}:{line}" if line else self.path
        if line in self.empty:
            problem = f"the variable {self.empty[line]} is empty: {problem}"
        return ConfigError(redact(f"{place}: {name}{': ' if name else ''}{problem}"))

    def _line_of(self, keys: Keys) -> int:
        """That of the nearest key that is written, or 0."""
        known = (keys[:size] for size in range(len(keys), -1, -1))
        return next((self.lines[part] for part in known if part in self.lines), 0)

    def _describe(self, detail: ErrorDetails, under: Keys) -> str:
        keys = (*under, *detail["loc"])
        if detail["type"] in ("unknown_key", "blank_key"):
            key, colon, _ = str(detail["ctx"]["key"]).partition(":")  # what follows may be a secret
            keys += (key,)
            if colon:
                return str(self.error(keys, "put a space after the colon"))
        problem = _PLAIN_WORDS.get(detail["type"], reason_of(detail))
        return str(self.error(keys, problem))

    def _fill_text(self, text: str, keys: Keys, env: Mapping[str, str]) -> str:
        def replace(match: re.Match[str]) -> str:
            escaped, name, default = match.groups()
            if escaped:
                return match[0][1:]
            if name == "env" and default:  # as editors' MCP settings have it
                raise self.error(keys, "write a variable as ${NAME}, with no `env:`")
            if default and "${" in default:
                raise self.error(keys, f"the default of {name} cannot hold another variable")
            if env.get(name):
                self.variables[name] = env[name]
            if default is not None:
                return env.get(name) or default
            if name not in env:
                close = get_close_matches(name, env, n=1, cutoff=0.75)
                fix = f"Did you mean {close[0]}?" if close else "Set it, or add it to .env"
                raise self.error(keys, f"the variable {name} is not set. {fix}")
            if not env[name] and (line := self._line_of(keys)):
                self.empty[line] = name
            return env[name]

        if "\0" in text:
            raise self.error(keys, "in double quotes \\0 is an escape. Use single quotes")
        bare = re.fullmatch(r"\$([A-Z_][A-Z0-9_]*)(/.*)?", text)  # several lines are no path
        if bare and bare[1] in env:
            raise self.error(keys, f"to use a variable, write it with braces: ${{{bare[1]}}}")
        # Beyond the last brace, each `${` would be followed to the end in vain.
        head, brace, tail = well_formed(text).rpartition("}")
        return _VARIABLE.sub(replace, head + brace) + tail

    def _fill(self, value: object, keys: Keys, env: Mapping[str, str]) -> object:
        if len(keys) > DEEPEST:
            raise self.error(keys[:1], TOO_DEEP)
        match value:
            case dict():
                named = ((well_formed(key), item) for key, item in value.items())
                return {key: self._fill(item, (*keys, key), env) for key, item in named}
            case list():
                return [self._fill(item, (*keys, at), env) for at, item in enumerate(value)]
            case str():
                return type(value)(self._fill_text(value, keys, env))
        return value
