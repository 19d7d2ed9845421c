"""`webhooks:`."""

import re
from typing import Annotated, Literal

from pydantic import (
    AfterValidator,
    ByteSize,
    Field,
    NonNegativeInt,
    PositiveInt,
    SecretStr,
    TypeAdapter,
    ValidationInfo,
    field_validator,
)

from kt_engine.config.fields import Duration, Secret
from kt_gateway.config.destinations import SigningSecret
from kt_gateway.config.runs import RunSettings

Scheme = Literal["github", "standard-webhooks", "stripe", "pagerduty", "grafana", "hmac", "bearer"]

_TAKEN_BY = {
    "header": ("hmac", "bearer", "grafana"),
    "prefix": ("hmac", "bearer"),
    "timestamp_header": ("grafana",),
}


def _header_name(name: str) -> str:
    if not re.fullmatch(r"[\w.-]+", name := name.strip().lower(), re.ASCII):
        raise ValueError("write the header's name alone, such as X-Signature")
    return name


HeaderName = Annotated[str, AfterValidator(_header_name)]


class WebhookSettings(RunSettings):
    verify: Scheme
    """The sender's way of signing."""
    secret: Secret
    """The secret that the sender shares."""
    header: HeaderName | None = None
    """Where the signature is, for `hmac`, `bearer` and `grafana`. Default: the scheme's."""
    prefix: str = ""
    """What precedes the signature, for `hmac` and `bearer`, such as `sha256=`."""
    timestamp_header: HeaderName | None = None
    """Where the signed time is, for `grafana`."""
    when: str | None = None
    """An expression, with no braces. If it is false, the delivery is ignored. Default: always."""
    id: str | None = None
    """A template for what a repeat is known by. Default: the sender's id."""
    correlate_by: str | None = None
    """A template for words, such as alerts' ids. Deliveries that share one share a session."""
    dedupe_for: Duration = 7 * 86400
    """How long an id counts."""
    max_body: Annotated[ByteSize, Field(gt=0)] = ByteSize(2**20)
    """The largest body, once decompressed."""
    max_backlog: PositiveInt = 10_000
    """Runs that may wait, or posts for one `deliver_to`. Beyond it the answer is 503."""
    max_concurrent: NonNegativeInt = 4
    """Runs at once. The rest wait in the database. With 0, all are held."""

    @field_validator("secret")
    @classmethod
    def _is_a_key(cls, secret: SecretStr, info: ValidationInfo) -> SecretStr:
        if not secret.get_secret_value():
            raise ValueError("it is empty, so anyone could sign. `openssl rand -hex 32` makes one")
        if info.data.get("verify") == "standard-webhooks":
            TypeAdapter(SigningSecret).validate_python(secret)
        return secret

    @field_validator(*_TAKEN_BY)
    @classmethod
    def _suits_the_scheme(cls, value: str, info: ValidationInfo) -> str:
        schemes = _TAKEN_BY[str(info.field_name)]
        if "verify" in info.data and info.data["verify"] not in schemes:
            raise ValueError(f"this key goes only with `verify: {' | '.join(schemes)}`")
        return value
