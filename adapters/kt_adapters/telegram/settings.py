"""The adapter's keys under `platforms:`."""

import re
from typing import Literal

from pydantic import Field, HttpUrl, SecretStr, field_validator

from kt_adapters.spec import AdapterSettings

_TOKEN = re.compile(r"\d+:[\w-]+", re.ASCII)


class TelegramSettings(AdapterSettings):
    token: SecretStr
    """From @BotFather."""
    api_url: HttpUrl = HttpUrl("https://api.telegram.org")
    """What precedes `/bot<token>`, for a relay or a self-hosted Bot API server."""
    mode: Literal["polling", "webhook"] = "polling"
    """How updates arrive. `webhook` needs `http.public_url`."""
    poll_timeout: int = Field(default=20, ge=1, le=50)
    """Seconds that a poll is held open, from 1 to 50, or between checks of the webhook."""
    request_timeout: float = Field(default=30, gt=0)
    """Seconds to wait for the answer to a call. An upload gets 300."""

    @field_validator("token")
    @classmethod
    def _is_a_bot_token(cls, token: SecretStr) -> SecretStr:
        value = token.get_secret_value().strip()
        if not _TOKEN.fullmatch(value):
            raise ValueError(
                "this is not a bot token. Copy the whole of it from @BotFather: "
                "digits, a colon, then letters, with no 'bot' in front"
            )
        return SecretStr(value)

    @field_validator("api_url")
    @classmethod
    def _ends_before_bot(cls, url: HttpUrl) -> HttpUrl:
        if re.search(r"/bot(\d+:.*)?/?$", url.path or ""):
            raise ValueError("give only what precedes /bot<token>, as in https://api.telegram.org")
        return url
