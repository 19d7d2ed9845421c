from tests.emulators.discord.platform import Discord

__all__ = ["Discord"]
