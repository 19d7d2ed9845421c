"""A Slack account's own keys."""

from typing import Self

from pydantic import SecretStr, field_validator, model_validator

from kt_adapters.spec import AdapterSettings

FIND_BOT_TOKEN = "the Bot User OAuth Token (xoxb-…), under OAuth & Permissions"
FIND_APP_TOKEN = "an App-Level Token (xapp-…) with connections:write, under Basic Information"
FIND_SECRET = "the Signing Secret, under Basic Information"


class SlackSettings(AdapterSettings):
    bot_token: SecretStr
    """The Bot User OAuth Token, `xoxb-…`."""
    app_token: SecretStr | None = None
    """An app-level token, `xapp-…`, for Socket Mode. Give this or `signing_secret`."""
    signing_secret: SecretStr | None = None
    """The Signing Secret from Basic Information, for events over HTTP."""
    api_url: str = "https://slack.com/api/"
    """For a proxy or an emulator. It must end in `/api/`."""

    @field_validator("bot_token")
    @classmethod
    def _is_a_bot_token(cls, token: SecretStr) -> SecretStr:
        if token.get_secret_value().startswith("xapp-"):
            raise ValueError("this is the app token: are bot_token and app_token swapped?")
        if not token.get_secret_value().startswith("xoxb-"):
            raise ValueError(f"bot_token must be {FIND_BOT_TOKEN}")
        return token

    @field_validator("app_token")
    @classmethod
    def _is_an_app_token(cls, token: SecretStr | None) -> SecretStr | None:
        if token is not None and not token.get_secret_value().startswith("xapp-"):
            raise ValueError(f"app_token must be {FIND_APP_TOKEN}")
        return token

    @field_validator("signing_secret")
    @classmethod
    def _is_a_secret(cls, secret: SecretStr | None) -> SecretStr | None:
        if secret is not None and secret.get_secret_value()[:5] in ("", "xapp-", "xoxb-"):
            raise ValueError(f"signing_secret must be {FIND_SECRET}")
        return secret

    @field_validator("api_url")
    @classmethod
    def _is_the_api(cls, url: str) -> str:
        if not (url.startswith(("https://", "http://")) and url.endswith("/api/")):
            raise ValueError("api_url must be an http(s) URL that ends in /api/")
        return url

    @model_validator(mode="after")
    def _has_one_transport(self) -> Self:
        if (self.app_token is None) == (self.signing_secret is None):
            raise ValueError(
                "give exactly one of app_token (for Socket Mode) and signing_secret (for HTTP)"
            )
        return self
