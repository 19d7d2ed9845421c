"""Telegram, through python-telegram-bot. Importing this package does not import that SDK."""

import sys

from kt_adapters.spec import AdapterSpec
from kt_adapters.telegram.settings import TelegramSettings

# The SDK imports httpx, which imports its own command line if it can, and so rich and pygments.
sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]

SPEC = AdapterSpec(
    TelegramSettings,
    "kt_adapters.telegram.adapter:TelegramAdapter",
    r"\d+|-\d+/.+",
    ids_differ=True,
    menu_size=100,
)

__all__ = ["SPEC", "TelegramSettings"]
