"""`studio:`."""

import re
from typing import Annotated

from pydantic import AfterValidator

from kt_engine.config.fields import Many, Section


def _host_name(text: str) -> str:
    if not (match := re.fullmatch(r"([\w-]+(?:\.[\w-]+)*)\.?(?::\d+)?", text.strip().lower())):
        raise ValueError("write a host's name alone, such as bot.example.com")
    return match[1]


class StudioSettings(Section):
    packs: str | None = None
    """A folder of more themes and gear for the terrarium. Default: `packs`."""
    hosts: Many[Annotated[str, AfterValidator(_host_name)]] = ()
    """More host names under which browsers may reach it."""
