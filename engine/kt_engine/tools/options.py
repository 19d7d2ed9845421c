"""`kt.Options`: the typed keys that a custom tool takes from its creature's config."""

from typing import Self

from pydantic import SecretStr, model_validator

from kt_engine.config.fields import Section
from kt_engine.config.secrets import leaves
from kt_engine.util.text import keep_secret


class Options(Section):
    """Subclass it, and annotate one of a tool's parameters with the subclass.

    The value of each `SecretStr` in it is redacted wherever it would be shown.
    """

    @model_validator(mode="after")
    def _keep_secrets(self) -> Self:
        for _, value in leaves(self):
            if isinstance(value, SecretStr):
                keep_secret(value.get_secret_value())
        return self
