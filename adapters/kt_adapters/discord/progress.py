"""How far an account has read: a cursor for each channel, and one mark for them all."""

from collections.abc import Mapping

from kt_adapters.messages import Cursor

_DM, _CHANNEL, _MARK = "dm", "channel", "mark"


class Progress:
    """Every message up to the mark has been dealt with, so a channel with no cursor starts there.

    Names begin with the bot's id. Another bot's token thus makes a first start, and does not
    inherit DMs that it cannot read.
    """

    def __init__(self, bot: int, stored: Mapping[str, str], now: int) -> None:
        self._prefix = f"{bot}:"
        self._positions = {
            name.removeprefix(self._prefix): int(value)
            for name, value in stored.items()
            if name.startswith(self._prefix)
        }
        self.first_start = _MARK not in self._positions
        self._positions.setdefault(_MARK, now)

    @property
    def mark(self) -> int:
        return self._positions[_MARK]

    def dms(self) -> list[int]:
        """The latest first. Discord has no list of a bot's DMs, so the cursors are that list."""
        names = sorted(self._positions, key=self._positions.__getitem__, reverse=True)
        return [int(name.partition(":")[2]) for name in names if name.startswith(_DM)]

    def position(self, channel: int) -> int | None:
        return self._positions.get(f"{_DM}:{channel}") or self._positions.get(
            f"{_CHANNEL}:{channel}"
        )

    def start(self, channel: int) -> int:
        """The id after which a channel is unread."""
        return max(self.position(channel) or 0, self.mark)

    def read_to(self, channel: int, message: int, *, dm: bool) -> Cursor:
        return self._move(f"{_DM if dm else _CHANNEL}:{channel}", message)

    def all_read_to(self, message: int) -> Cursor:
        return self._move(_MARK, message)

    def _move(self, name: str, to: int) -> Cursor:
        self._positions[name] = max(to, self._positions.get(name, 0))
        return Cursor(self._prefix + name, str(self._positions[name]))
