"""The web tools' settings: `web_search:` in a config, and `allow_private`."""

import re
from ipaddress import IPv4Network, IPv6Network, ip_network
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, model_validator

from kt_engine.config.fields import Many, Secret, Section, Url

Allowed = str | IPv4Network | IPv6Network


def parse_allowed(entry: str) -> Allowed:
    try:
        return ip_network(entry)
    except ValueError:
        if re.fullmatch(r"([\w-]+\.)*[\w-]*[a-z][\w-]*\.?", entry, re.ASCII | re.IGNORECASE):
            return entry.lower().removesuffix(".")
        raise ValueError("write a host name, an address, or a network like 10.1.0.0/16") from None


def _checked(entry: str) -> str:
    parse_allowed(entry)
    return entry


AllowPrivate = Many[Annotated[str, AfterValidator(_checked)]]


class SearchSettings(Section):
    provider: Literal["searxng", "brave"]
    """The search service."""
    url: Url | None = None
    """The SearXNG instance, which may be private, or a stand-in for Brave's own address."""
    api_key: Secret | None = None
    """For Brave only."""
    language: str | None = None
    """A code that the service knows, such as `de`."""

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.provider == "searxng" and not self.url:
            raise ValueError("searxng needs `url`, the address of your instance")
        if self.provider == "searxng" and self.api_key:
            raise ValueError("searxng takes no `api_key`. A user and password can go in `url`")
        if self.provider == "brave" and not self.api_key:
            raise ValueError("brave needs `api_key`")
        return self
