"""Telegram, through python-telegram-bot. Importing this package does not import that SDK."""

from kt_adapters.spec import AdapterSpec
from kt_adapters.telegram.settings import TelegramSettings

SPEC = AdapterSpec(
    TelegramSettings,
    "kt_adapters.telegram.adapter:TelegramAdapter",
    r"\d+|-\d+/.+",
    ids_differ=True,
)

__all__ = ["SPEC", "TelegramSettings"]
