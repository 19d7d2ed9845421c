"""What the flags of `init` say, and what its steps share."""

import asyncio
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel

from kt_engine.config.document import Document
from kt_engine.errors import ConfigError
from kt_gateway.cli.doctor.checks import Check, Result, run_check
from kt_gateway.cli.wizard.prompter import Prompter
from kt_gateway.cli.wizard.secrets import Secrets

M = TypeVar("M", bound=BaseModel)


@dataclass(frozen=True, slots=True)
class Options:
    file: Path
    provider: str | None
    model: str | None
    base_url: str | None
    creature: str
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
    options: Options
    dialogue: Prompter
    secrets: Secrets

    def read(self, schema: type[M], keys: Mapping[str, object]) -> M:
        """Some keys of the config, as the gateway will read them once they are written."""
        filled = {key: self._filled(value) for key, value in keys.items()}
        try:
            return Document(self.options.file, filled).read(schema)
        except ConfigError as error:
            raise ConfigError(str(error).replace(f"{self.options.file}: ", "")) from None

    def run(self, check: Check) -> Result:
        self.dialogue.hint("Checking…")
        return asyncio.run(run_check(check, self.options.timeout))

    def _filled(self, value: object) -> object:
        if not (match := re.fullmatch(r"\$\{(\w+)\}", str(value))):
            return value
        if match[1] not in self.secrets.at_hand:
            raise ConfigError(f"the variable {match[1]} is not set")
        return self.secrets.at_hand[match[1]]
