"""Which API key a model is called with."""

import os

from kt_engine.errors import ConfigError
from kt_engine.models.settings import ModelSettings
from kt_engine.util.text import keep_secret

KEY_VARIABLES = {"openai": "OPENAI_API_KEY", "anthropic": "ANTHROPIC_API_KEY"}


def api_key(settings: ModelSettings) -> str:
    """The key to send, or "" for a server that needs none."""
    key = settings.api_key.get_secret_value() if settings.api_key else ""
    variable = KEY_VARIABLES.get(settings.provider)
    # The environment's key is for the provider's own servers, so no other may see it.
    if not key and variable and not settings.base_url:
        key = os.environ.get(variable, "").strip()
        keep_secret(key)
        if not key:
            raise ConfigError(
                f"no API key: set {variable}, or give `api_key`, or `base_url` for a local server"
            )
    if not (key.isascii() and key.isprintable()):
        raise ConfigError("the API key has a character that no key has: copy it again")
    return key
