"""Discord, through discord.py. Importing this package does not import the SDK."""

from kt_adapters.discord.settings import DiscordSettings
from kt_adapters.spec import AdapterSpec

SPEC = AdapterSpec(
    DiscordSettings,
    "kt_adapters.discord.adapter:DiscordAdapter",
    r"\d+",
    private_threads=True,
    menu_size=100,
)

__all__ = ["SPEC", "DiscordSettings"]
