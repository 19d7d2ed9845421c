"""Tells which of the variables in a module's options are secrets, and has those redacted."""

import os
import re
from collections.abc import Iterator, Mapping

from pydantic import BaseModel

from kt_engine.util.text import keep_secret

_NAMES_A_SECRET = re.compile(
    r"(?i)(key|token|secret|pass(word|wd|phrase)?|pwd|auth(orization)?|credential)s?(?![a-z])"
)
PASSWORD_IN_URL = re.compile(r"://[^/@:\s]*:([^/@\s]+)@")
# Hiding one of these would garble other text, and none of them can be a strong secret.
_ORDINARY = re.compile(
    r"""
      [A-Za-z][a-z]{,14}                                 # a word
    | -?\d{1,10}(\.\d{1,6})?                             # a number
    | \d{1,3}(\.\d{1,3}){3}(:\d+)?                       # an IP address
    | [a-z]{2,12}(-[a-z]{3,9}){1,2}-?\d[a-z]?            # a cloud's region
    | [A-Z][a-z]+(/[A-Z][a-z]+(_[A-Z][a-z]+)*){1,2}      # a time zone
    | ([a-z][a-z\d-]{,19}\.){1,4}[a-z]{2,8}(:\d+)?       # a host
    | https?://[\w.-]+(:\d+)?(/([a-z]{,12}|v?\d{1,2}))*  # an address with nothing random in it
    """,
    re.VERBOSE,
)


def keep_secrets_in(options: object, variables: Mapping[str, str]) -> None:
    """Has the value of each variable that the options use redacted, unless it is ordinary."""
    for key, text in leaves(options):
        for name, value in variables.items():
            if isinstance(text, str) and value in text and _is_secret(value, f"{key} {name}"):
                for secret in (value, *value.splitlines(), *PASSWORD_IN_URL.findall(value)):
                    keep_secret(secret.strip())


def leaves(value: object, key: str = "") -> Iterator[tuple[str, object]]:
    """Yields each single value in nested data, with the nearest key above it."""
    if isinstance(value, Mapping | BaseModel):
        for name, item in dict(value).items():
            yield from leaves(item, str(name))
    elif isinstance(value, list | tuple | set | frozenset):
        for item in value:
            yield from leaves(item, key)
    else:
        yield key, value


def _is_secret(value: str, names: str) -> bool:
    if os.path.isabs(value) and os.path.exists(value):  # noqa: PTH110, PTH117 (these never raise)
        return False
    return bool(_NAMES_A_SECRET.search(names)) or not _ORDINARY.fullmatch(value)
