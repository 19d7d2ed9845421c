"""`http:`."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field

from kt_engine.config.fields import Secret, Section, Url
from kt_gateway.config.destinations import SigningSecret

_OUR_HEADERS = ("authorization", "cookie", "idempotency-key", "x-admin-password", "x-session-id")


def _header_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_-]+", name):
        raise ValueError("give a header's name alone, such as `X-OpenWebUI-User-Id`")
    if name.lower() in _OUR_HEADERS:
        raise ValueError(f"`{name}` has another use here. Name the header with the user's id")
    return name


class Listener(Section):
    host: Annotated[str, AfterValidator(lambda host: host.strip() or "127.0.0.1")] = "127.0.0.1"
    """The address to listen on. There is no TLS, so put a proxy in front of a public one."""
    port: Annotated[int, Field(ge=0, le=65535)]
    """0 picks a free one."""


class Http(Listener):
    port: Annotated[int, Field(ge=0, le=65535)] = 8750
    """0 picks a free one."""
    token: Secret | None = None
    """Makes its holder the operator. Default: made once, and kept in the data folder."""
    user_header: Annotated[str, AfterValidator(_header_name)] | None = None
    """The header in which a front end that has the token names its user."""
    public_url: Url | None = None
    """The address behind a proxy, for links, origin checks and platforms that deliver by HTTP."""
    hooks: Listener | None = None
    """A second listener, for webhooks alone."""
    metrics_token: Secret | None = None
    """Opens `/metrics`, and nothing else."""
    mcp: bool = False
    """Whether to serve the creatures as tools at `/mcp`."""
    signing_secret: SigningSecret | None = None
    """Signs POSTs to URLs. Default: made once, and kept in the data folder."""
