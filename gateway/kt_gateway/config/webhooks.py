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
    secret: Secret
    header: HeaderName | None = None
    prefix: str = ""
    timestamp_header: HeaderName | None = None
    when: str | None = None
    id: str | None = None
    dedupe_for: Duration = 7 * 86400
    max_body: Annotated[ByteSize, Field(gt=0)] = ByteSize(2**20)
    max_backlog: PositiveInt = 10_000
    max_concurrent: NonNegativeInt = 4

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
