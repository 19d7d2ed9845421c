"""The adapter's keys under `platforms:`."""

import re
from dataclasses import dataclass
from typing import Literal
from urllib.parse import urlsplit

from pydantic import SecretStr, ValidationInfo, field_validator

from kt_adapters.spec import AdapterSettings

ADDRESS = r"[A-Za-z0-9_.+=&'#-]+@[A-Za-z0-9-]+(?:\.[A-Za-z0-9-]+)*"
"""The addresses that can be a user's id. Other scripts have letters that look like these."""

_PORTS = {"imaps": 993, "imap": 143, "smtps": 465, "smtp": 587}


@dataclass(frozen=True, slots=True)
class Endpoint:
    host: str
    port: int
    security: Literal["tls", "starttls", "none"]

    @classmethod
    def parse(cls, text: str, protocol: str) -> "Endpoint":
        url = urlsplit(text if "://" in text else f"//{text}")
        usual = protocol if url.port in (25, 143, 587) else f"{protocol}s"
        scheme, host = url.scheme or usual, url.hostname or ""
        is_host = re.fullmatch(r"[\w.:-]+", host) and not url.username and not url.path.strip("/")
        if scheme not in (protocol, f"{protocol}s") or not is_host:
            raise ValueError(f"write a host, such as {protocol}.example.org, with any port after :")
        port, is_local = url.port or _PORTS[scheme], host in ("127.0.0.1", "::1")
        return cls(host, port, "tls" if scheme != protocol else "none" if is_local else "starttls")


class EmailSettings(AdapterSettings):
    address: str
    """The bot's address, which people write to."""
    password: SecretStr
    """For both servers. Many providers call it an app password."""
    imap: str
    """The server that holds the mailbox: a host, or `imap://host:port` for STARTTLS."""
    smtp: str
    """The server that sends: a host, or `smtp://host:port` for STARTTLS."""
    authserv_id: str
    """The name under which the receiving server writes `Authentication-Results`."""
    username: str | None = None
    """For both servers. Default: the address."""
    folder: str = "INBOX"
    """The folder that is read."""

    @field_validator("address")
    @classmethod
    def _is_an_address(cls, address: str) -> str:
        if not re.fullmatch(ADDRESS, address):
            raise ValueError("write the address alone, such as bot@example.org")
        return address.lower()

    @field_validator("imap", "smtp")
    @classmethod
    def _is_a_server(cls, text: str, info: ValidationInfo) -> str:
        Endpoint.parse(text, str(info.field_name))
        return text

    @field_validator("authserv_id")
    @classmethod
    def _is_a_name(cls, name: str) -> str:
        if not re.fullmatch(r"(\*\.)?[\w.-]+", name := name.rstrip(";")):
            raise ValueError("write the first word of Authentication-Results, as mx.google.com")
        return name.lower()
