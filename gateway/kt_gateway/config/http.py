"""`http:`."""

from typing import Annotated

from pydantic import AfterValidator, Field

from kt_engine.config.fields import Secret, Section, Url
from kt_gateway.config.destinations import SigningSecret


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
