"""An entry of a creature's `knowledge:`."""

from typing import Self

from pydantic import model_validator

from kt_engine.config.fields import Section, Url
from kt_engine.config.timing import Interval
from kt_engine.tools.web.settings import AllowPrivate


class SourceSettings(Section):
    path: str | None = None
    """A folder or a file."""
    url: Url | None = None
    """Where the files of `path` are published, which makes citations links. `{path}` is a file's
    path within the folder, and `{stem}` the same without its extension."""
    site: Url | None = None
    """In place of `path`: the address of a sitemap, or of an `llms.txt`."""
    allow_private: AllowPrivate = ()
    """For `site`: hosts, addresses and networks that need not be public, as for `web_fetch`."""
    refresh: Interval | None = None
    """How often it is checked for changes. Default: 30s for `path`, and 1d for `site`."""

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if bool(self.path) == bool(self.site):
            raise ValueError("give either `path` or `site`")
        if self.site and self.url:
            raise ValueError("`url` is for a `path`: a site's pages have their own addresses")
        rest = (self.url or "").replace("{path}", "").replace("{stem}", "")
        if "{" in rest or "}" in rest:
            raise ValueError("`url` can have only `{path}` and `{stem}` in braces")
        return self
