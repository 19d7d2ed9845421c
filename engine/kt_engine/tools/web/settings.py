"""`web_search:` in a config."""

from typing import Literal, Self

from pydantic import model_validator

from kt_engine.config.fields import Secret, Section, Url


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
