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
    provider: Literal["ddgs", "searxng", "brave", "off"] = "ddgs"
    """The search service. `ddgs` asks public engines with no key, and `off` offers no search."""
    url: Url | None = None
    """The SearXNG instance, which may be private, or a stand-in for Brave's own address."""
    api_key: Secret | None = None
    """For Brave only."""
    language: str | None = None
    """A code that the service knows, such as `de`. For `ddgs` it has a country first: `at-de`."""

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.provider == "ddgs" and (self.url or self.api_key):
            raise ValueError("`url` and `api_key` need `provider: searxng` or `provider: brave`")
        if self.provider == "ddgs" and not re.fullmatch(r"\w\w-\w+", self.language or "us-en"):
            raise ValueError("for ddgs, `language` is a country and a language, such as at-de")
        if self.provider == "searxng" and not self.url:
            raise ValueError("searxng needs `url`, the address of your instance")
        if self.provider == "searxng" and self.api_key:
            raise ValueError("searxng takes no `api_key`. A user and password can go in `url`")
        if self.provider == "brave" and not self.api_key:
            raise ValueError("brave needs `api_key`")
        return self


def named_alone(data: object) -> object:
    return {"provider": data} if isinstance(data, str) else data
