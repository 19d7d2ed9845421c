"""A Discord account's keys under `platforms:`."""

from pydantic import Field, SecretStr, field_validator

from kt_adapters.spec import AdapterSettings


class DiscordSettings(AdapterSettings):
    token: SecretStr
    """The bot's token, without the word `Bot` before it."""
    api_url: str = Field("https://discord.com/api/v10", pattern=r"^https?://.+/api/v10$")
    """For a proxy or an emulator. It must end in `/api/v10`."""
    gateway_url: str | None = Field(None, pattern=r"^wss?://.+")
    """The socket's `ws://` or `wss://` address. Default: the one that the API names."""

    @field_validator("token")
    @classmethod
    def _is_one_word(cls, token: SecretStr) -> SecretStr:
        words = token.get_secret_value().split()
        if len(words) != 1:
            raise ValueError("give the bot's token alone, without 'Bot' before it")
        return SecretStr(words[0])
