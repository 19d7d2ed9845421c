"""A Matrix account's own keys."""

import re
from typing import Self

from pydantic import HttpUrl, SecretStr, field_validator, model_validator

from kt_adapters.spec import AdapterSettings

USER_ID = r"@[\w.=/+-]+:[A-Za-z0-9.-]*[A-Za-z0-9](?::\d+)?"


class MatrixSettings(AdapterSettings):
    homeserver: HttpUrl
    """The address that clients connect to, such as `https://matrix.example.org`."""
    user: str
    """The bot's id, such as `@bot:example.org`."""
    access_token: SecretStr | None = None
    """The token of a login that no other program has used. Give this or `password`."""
    password: SecretStr | None = None
    """The bot's password, with which the gateway logs in once."""

    @property
    def secret(self) -> str:
        return (self.access_token or self.password or SecretStr("")).get_secret_value()

    @field_validator("user")
    @classmethod
    def _is_an_id(cls, user: str) -> str:
        if not re.fullmatch(USER_ID, user):
            raise ValueError("write the bot's whole id, such as @bot:example.org")
        return user

    @model_validator(mode="after")
    def _has_one_secret(self) -> Self:
        if bool(self.access_token) == bool(self.password):
            raise ValueError("give exactly one of access_token and password")
        return self
