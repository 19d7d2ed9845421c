"""The environment: a `.env` file, and the config that variables alone describe."""

import io
import os
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from dotenv.parser import parse_stream
from dotenv.variables import Variable, parse_variables

from kt_engine.config.files import depend_on, read_text
from kt_engine.config.pasted import CURLY_QUOTES, is_in_curly_quotes, trimmed
from kt_engine.errors import ConfigError

_ACCOUNTS = {
    "telegram": {"token": "TELEGRAM_BOT_TOKEN"},
    "discord": {"token": "DISCORD_BOT_TOKEN"},
    "slack": {"bot_token": "SLACK_BOT_TOKEN", "app_token": "SLACK_APP_TOKEN"},
}
_added: dict[Path, dict[str, str]] = {}


def load_dotenv(file: Path) -> None:
    """Add the file's variables to this process's, where creatures' own tools also find them."""
    depend_on(file)
    assignments = list(_assignments(file)) if file.is_file() else []
    earlier = _added.get(file, {})
    outside = {name: value for name, value in os.environ.items() if earlier.get(name) != value}
    added: dict[str, str] = {}
    for place, name, text in assignments:
        if name not in outside:
            added[name] = _expanded(text, added | outside, place)
    _replace(file, added)


def _assignments(file: Path) -> Iterator[tuple[str, str, str]]:
    """Finds each assignment's place in the file, its name and its value."""
    for binding in parse_stream(io.StringIO(read_text(file))):
        if not (binding.key or binding.error):
            continue
        text, name = binding.original.string, trimmed(binding.key or "")
        line = binding.original.line + text[: len(text) - len(text.lstrip())].count("\n")
        if binding.error or binding.value is None or not re.fullmatch(r"[\w.-]+", name):
            raise ConfigError(f"{file}:{line}: write NAME=value, and close any quotes")
        value, written = binding.value, trimmed(text.partition("=")[2])
        if not written.startswith(("'", '"')) and is_in_curly_quotes(value := trimmed(value)):
            raise ConfigError(f"{file}:{line}: {CURLY_QUOTES}")
        yield f"{file}:{line}", name, value


def _expanded(text: str, known: Mapping[str, str], place: str) -> str:
    parts = list(parse_variables(text))
    if any(isinstance(p, Variable) and p.default is None and p.name not in known for p in parts):
        raise ConfigError(  # it is not named, since it may be part of a password
            f"{place}: this uses a variable that is not set. Set it above, or write ${{NAME:-}}."
            " For the characters ${ themselves, write ${:-$}{"
        )
    return "".join(part.resolve(known) for part in parts)


@contextmanager
def dotenv_kept_on_failure() -> Iterator[None]:
    before = dict(_added)
    try:
        yield
    except BaseException:
        for file in list(_added):
            _replace(file, before.get(file, {}))
        raise


def _replace(file: Path, added: dict[str, str]) -> None:
    """Swap in the file's variables. Turns may be running, so one that stays is never unset."""
    for name, value in _added.get(file, {}).items():
        if name not in added and os.environ.get(name) == value:
            del os.environ[name]
    os.environ.update(added)
    _added[file] = added


def unused_tokens(env: Mapping[str, str], types: Collection[str]) -> list[str]:
    """With a config file, only the file says which platforms there are."""
    keys = (keys for name, keys in _ACCOUNTS.items() if name not in types)
    return [variable for variables in keys for variable in variables.values() if env.get(variable)]


def platforms_from_environment(env: Mapping[str, str]) -> dict[str, dict[str, str]]:
    platforms = {}
    for name, variables in _ACCOUNTS.items():
        given = [variable for variable in variables.values() if env.get(variable)]
        if given and (missing := set(variables.values()) - set(given)):
            raise ConfigError(f"{given[0]} is set but {missing.pop()} is not: set both")
        if given:
            platforms[name] = {key: env[variable] for key, variable in variables.items()}
    return platforms
