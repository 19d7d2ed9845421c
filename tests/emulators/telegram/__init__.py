"""An emulator of the Telegram Bot API."""

from tests.emulators.telegram.people import Telegram
from tests.emulators.telegram.rules import Refusal

__all__ = ["Refusal", "Telegram"]
