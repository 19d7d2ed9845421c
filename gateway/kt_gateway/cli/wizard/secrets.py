"""The secrets that the wizard is given, finds or asks for, and those that it is to store."""

import io
import os
import re
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from dotenv.main import resolve_variables
from dotenv.parser import parse_stream

from kt_engine.config.files import read_text
from kt_engine.errors import ConfigError
from kt_engine.util.text import keep_secret
from kt_gateway.cli.wizard.prompter import Prompter
from kt_gateway.config.environment import load_dotenv

_WITHOUT_ASKING = ". Set that variable, or use --secrets-stdin"
HEADER = "# The secrets that the gateway's config refers to. Keep this out of version control.\n"


class Secrets:
    """Collects secrets from flags, the environment, `.env` and the user, for writing to `.env`."""

    def __init__(self, file: Path, assignments: Iterable[str], prompter: Prompter) -> None:
        self.file = file
        self.chosen: dict[str, str] = {}
        """The secrets that the config will refer to, by variable."""
        self._prompter = prompter
        self._given = dict(map(_assignment, filter(str.strip, assignments)))
        self._shell = dict(os.environ)
        load_dotenv(file)
        self.text = read_text(file) if file.is_file() else ""
        bindings = [(b.key, b.value) for b in parse_stream(io.StringIO(self.text)) if b.key]
        self._stored = resolve_variables(bindings, override=True)

    @property
    def at_hand(self) -> dict[str, str]:
        return {**os.environ, **self._given, **self.chosen}

    @property
    def unused(self) -> list[str]:
        return [name for name in self._given if name not in self.chosen]

    @property
    def changed(self) -> dict[str, str]:
        return {n: value for n, value in self.chosen.items() if self._stored.get(n) != value}

    @property
    def replaced(self) -> list[str]:
        """The variables for which the file holds another value."""
        return [name for name in self.changed if self._stored.get(name)]

    @property
    def shadowed(self) -> list[str]:
        """The variables that the shell sets to another value, which wins over the file's."""
        return [n for n, value in self.chosen.items() if self._shell.get(n, value).strip() != value]

    def known(self, variable: str) -> str:
        return (self._given.get(variable) or os.environ.get(variable, "")).strip()

    def obtain(self, variable: str, where: str, *, again: bool, optional: bool = False) -> str:
        """Unless it is wanted `again`, one that is known already is not asked for."""
        if not again and (value := self.known(variable)):
            source = "the environment" if self._shell.get(variable) else self.file.name
            source = "you" if variable in self._given else source
            self._prompter.say(f"Using {variable} from {source}.")
            return self.keep(variable, value)

        def read(value: str) -> str:
            if value:
                return self.keep(variable, value)
            if not optional:
                raise ConfigError(f"{variable} is needed: {where}{'' if asks else _WITHOUT_ASKING}")
            self.chosen.pop(variable, None)
            return ""

        asks = self._prompter.interactive
        self._prompter.hint(f"{variable}: {where}.")
        ask = partial(self._prompter.ask, "Paste it (it is not shown)", hidden=True)
        return self._prompter.settle(None, ask, read)

    def keep(self, variable: str, value: str) -> str:
        """Returns what the config is to say in its place."""
        value = _unquoted(value)
        if not value.isprintable():
            raise ConfigError(f"{variable} has a character that cannot be seen: copy it again")
        keep_secret(value)
        self.chosen[variable] = value
        return f"${{{variable}}}"

    def hide_password(self, variable: str, text: str) -> str:
        """An address with a password in it is a secret too."""
        try:
            password = urlsplit(text).password
        except ValueError:
            return text
        return self.keep(variable, text) if password and "${" not in password else text


def _assignment(line: str) -> tuple[str, str]:
    match = re.fullmatch(r"(?:export )?([A-Z_][A-Z0-9_]*) *=(.*)", line.strip(), re.DOTALL)
    if not match:
        raise ConfigError("give each secret as NAME=value, such as TELEGRAM_BOT_TOKEN=123:abc")
    return match[1], match[2]


def _unquoted(value: str) -> str:
    """Strip what comes along when a secret is copied from a page or a file."""
    value = value.strip().strip("\ufeff\u200b")
    value = re.sub(r"\x1b\[20[01]~", "", value)  # a terminal's marks round a paste
    return value[1:-1] if len(value) > 1 and value[0] == value[-1] in "'\"" else value


def with_values(text: str, values: Mapping[str, str]) -> str:
    """Set these variables in the text of a `.env` file, and keep every other line as it is."""
    left, pieces = dict(values), []
    for binding in parse_stream(io.StringIO(text)):
        piece = binding.original.string
        if binding.key is not None and binding.key in values:
            blank_lines = piece[: len(piece) - len(piece.lstrip())]
            piece = blank_lines + _line(binding.key, values[binding.key])
            left.pop(binding.key, None)
        pieces.append(piece)
    kept = "".join(pieces)
    ending = "\n" if kept and not kept.endswith("\n") else ""
    return kept + ending + "".join(_line(name, value) for name, value in left.items())


def _line(name: str, value: str) -> str:
    if re.fullmatch(r"[\w.,:/+=@%-]*", value, re.ASCII):
        return f"{name}={value}\n"
    # `${` is expanded even in quotes, and has no escape. A nameless variable's default is one.
    value = value.replace("\\", "\\\\").replace("${", "${:-$}{")
    if re.search("['\r\n]", value):
        escaped = value.replace('"', '\\"').replace("\r", "\\r").replace("\n", "\\n")
        return f'{name}="{escaped}"\n'
    return f"{name}='{value}'\n"
