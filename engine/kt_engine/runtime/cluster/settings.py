"""`cluster:`."""

import re
from typing import Annotated

from pydantic import AfterValidator, SecretStr

from kt_engine.config.fields import Secret, Section, Url
from kt_engine.util.text import keep_secret


def _postgres_url(url: SecretStr) -> SecretStr:
    if not re.match(r"postgres(ql)?://", text := url.get_secret_value()):
        raise ValueError("write a URL such as postgresql://user:password@host:5432/database")
    if password := re.match(r"[^/]*//[^:/]*:(.*)@", text):
        keep_secret(password[1])
    return url


def _host_and_port(text: str) -> str:
    if not re.fullmatch(r"[^\s/]+:\d{1,5}", text.strip()):
        raise ValueError("write host:port, such as 127.0.0.1:7233")
    return text.strip()


class ClusterSettings(Section):
    database: Annotated[Secret, AfterValidator(_postgres_url)]
    """PostgreSQL's URL."""
    temporal: Annotated[str, AfterValidator(_host_and_port)]
    """Temporal's `host:port`."""
    namespace: str = "default"
    """Temporal's namespace, which must exist."""
    task_queue: str = "kt-gateway"
    """Two clusters in one namespace each need their own."""
    temporal_api_key: Secret | None = None
    """For a Temporal that asks for one. It also turns TLS on."""
    temporal_tls: bool = False
    """Whether to speak TLS to Temporal."""
    node_url: Url | None = None
    """Where the other nodes reach this one's HTTP port. Default: where it listens."""
