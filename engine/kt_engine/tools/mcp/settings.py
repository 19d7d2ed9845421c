"""An entry under `mcp_servers:`."""

import re
from fnmatch import fnmatchcase
from typing import Literal, Self
from urllib.parse import parse_qsl, urlsplit

from pydantic import Field, PositiveFloat, SecretStr, field_validator, model_validator

from kt_engine.config.fields import Many, Secret, Section, Url
from kt_engine.config.secrets import PASSWORD_IN_URL
from kt_engine.util.text import keep_secret

SERVICE_PREFIX = "mcp:"
_NAMES_A_SECRET = re.compile(r"key|token|secret|pass|auth|credential", re.IGNORECASE)


class OAuthSettings(Section):
    scopes: Many[str] | None = None
    """The scopes to ask for. Default: those that the server suggests."""
    client_id: str | None = None
    """An app that you have registered, for a server that lets no client register itself."""
    client_secret: Secret | None = None
    """That app's secret, if it has one."""
    issuer: Url | None = None
    """The authorization server that the app is registered with. No other is given its secret."""
    metadata_url: Url | None = None
    """In place of `client_id`: the HTTPS address of a Client ID Metadata Document that you host."""
    check_issuer: bool = True
    """`false` accepts metadata that names another issuer than its own, which OAuth forbids."""

    @model_validator(mode="after")
    def _names_one_client(self) -> Self:
        if self.client_id and self.metadata_url:
            raise ValueError("give `client_id` or `metadata_url`, and not both")
        if self.client_id and not self.issuer:
            raise ValueError(
                "`client_id` needs `issuer`. Without `oauth`, `kt-gateway doctor` names it"
            )
        if self.client_secret and not self.client_id:
            raise ValueError("`client_secret` needs `client_id`")
        if self.metadata_url and not re.fullmatch(r"https://[^/@#]+/[^#\s]+", self.metadata_url):
            raise ValueError("`metadata_url` must begin with https:// and have a path")
        if not all(re.fullmatch(r"[!#-\[\]-~]+", scope) for scope in self.scopes or ()):
            raise ValueError("a scope has no spaces or quotes. Write several as [read, write]")
        return self


class ServerSettings(Section):
    never_blank = ("tools",)

    name: str
    """Up to 40 of `A-Z a-z 0-9 _ -`."""
    transport: Literal["stdio", "streamable_http", "sse", "http"] = "stdio"
    """`http` means `sse`. Default: `stdio`, or with only a `url`, `streamable_http`."""
    command: str = ""
    """For `stdio`: the program, which runs in the config's folder, with no shell."""
    args: Many[str] = ()
    """The program's arguments."""
    env: dict[str, SecretStr] = Field(default_factory=dict)
    """Variables for the program."""
    url: Url | None = None
    """For the HTTP transports: the server's address."""
    headers: dict[str, Secret] = Field(default_factory=dict)
    """For the HTTP transports. Their values are kept secret."""
    auth: Literal["per_person", "shared"] | None = None
    """OAuth, for the HTTP transports: each person signs in for themselves, or the operator once."""
    oauth: OAuthSettings = OAuthSettings()
    """The details of that sign-in. Most servers need none."""
    tools: Many[str] = ("*",)
    """Names or globs, case-sensitive. No other tool is listed or can be called."""
    expose: Literal["meta", "direct"] = "meta"
    """`direct` also offers each tool to the model by name."""
    connect_timeout: PositiveFloat = 20
    """Seconds to connect and list tools."""
    timeout: PositiveFloat = 120
    """Seconds for one call."""

    @property
    def service(self) -> str:
        """What its credentials are stored under."""
        return SERVICE_PREFIX + self.name

    def allows(self, tool: str) -> bool:
        return any(fnmatchcase(tool, pattern) for pattern in self.tools)

    @field_validator("name")
    @classmethod
    def _has_no_dot(cls, name: str) -> str:
        """With a dot in the name, `server.tool` could be read in two ways."""
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,40}", name):
            raise ValueError("name it with up to 40 of A-Z a-z 0-9 _ -")
        return name

    @model_validator(mode="before")
    @classmethod
    def _transport_of_a_url(cls, data: object) -> object:
        if isinstance(data, dict) and data.get("url") and not data.get("transport"):
            return {**data, "transport": "stdio" if data.get("command") else "streamable_http"}
        return data

    @model_validator(mode="after")
    def _fits_its_transport(self) -> Self:
        local, remote = ("command", "args", "env"), ("url", "headers", "auth")
        own, others = (local, remote) if self.transport == "stdio" else (remote, local)
        if not getattr(self, own[0]):
            raise ValueError(f"`{own[0]}` is missing, which transport `{self.transport}` needs")
        for key in others:
            if getattr(self, key):
                raise ValueError(f"`{key}` does not apply to transport `{self.transport}`")
        return self

    @model_validator(mode="after")
    def _fits_its_auth(self) -> Self:
        if not self.auth:
            if "oauth" in self.model_fields_set:
                raise ValueError("`oauth` needs `auth: per_person` or `auth: shared`")
            return self
        if not is_secure(self.url or ""):
            raise ValueError("with `auth`, the `url` must be https, unless it is on this machine")
        if "authorization" in map(str.lower, self.headers):
            raise ValueError("`auth` sets the header `Authorization`. Remove one of the two")
        if self.auth == "per_person" and self.expose == "direct":
            raise ValueError(
                "with `auth: per_person` each person has their own list of tools, which a shared"
                " prompt cannot hold. Remove `expose: direct`"
            )
        return self

    @model_validator(mode="after")
    def _keep_secrets(self) -> Self:
        for header in self.headers.values():
            keep_secret(header.get_secret_value().partition(" ")[2].strip())  # after "Bearer"
        # Not every variable: hiding a path or a host name would garble the server's results.
        variables = [(name, value.get_secret_value()) for name, value in self.env.items()]
        for name, value in variables + parse_qsl(urlsplit(self.url or "").query):
            if _NAMES_A_SECRET.search(name):
                for line in value.splitlines():  # stderr is logged line by line
                    keep_secret(line)
        for value in (*self.args, *(value for _, value in variables)):
            for password in PASSWORD_IN_URL.findall(value):
                keep_secret(password)
        return self


def is_secure(url: str) -> bool:
    """Whether OAuth may use an address: it is HTTPS, or on this machine."""
    parts = urlsplit(url)
    is_local = re.fullmatch(r"(.+\.)?localhost|127(\.\d+){3}|::1", parts.hostname or "")
    return parts.scheme == "https" or is_local is not None
