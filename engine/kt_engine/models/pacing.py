"""Shares a rate-limited model fairly, by slowing the calls that no person waits for."""

import asyncio
from collections import deque

from kt_engine.util.clock import Clock

_WINDOW = 60  # Providers count requests and tokens by the minute.
_BACKGROUND_SHARE = 0.75
_WIDEST_GAP = 5  # A lone 429 at a quiet time says little about the real limit.
# Trying a higher rate uses up the room that is kept for people, so it is done seldom.
_HOLD = 900
_HALF_LIFE = 300
_AFTER_A_REFUSAL = 3  # For so many seconds, only people's calls use what room comes free.


class BackgroundPace:
    """Learns one model's rate from its 429s. Until the first of those, it delays nothing."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._answered: deque[float] = deque()
        self._limited_at = 0.0
        self._learnt_gap = 0.0
        self._next_at = 0.0
        self._queue = asyncio.Lock()

    async def take_turn(self, *, background: bool) -> None:
        """A person's call goes at once, and the next background call waits the longer for it."""
        if (gap := self._gap) < 0.001:
            return
        if not background:
            self._next_at = max(self._next_at, self._clock.now() + gap)
            return
        async with self._queue:
            while (wait := self._next_at - self._clock.now()) > 0:
                await self._clock.sleep(wait)
            self._next_at = self._clock.now() + self._gap

    def answered(self) -> None:
        self._answered.append(now := self._clock.now())
        self._forget_before(now - _WINDOW)

    def limited(self, retry_after: float | None) -> None:
        self._forget_before((now := self._clock.now()) - _WINDOW)
        rate = _BACKGROUND_SHARE * max(len(self._answered), 1) / _WINDOW
        self._limited_at, self._learnt_gap = now, min(1 / rate, _WIDEST_GAP)
        # A longer wait is the host's to keep, with the turn suspended.
        pause = min(retry_after or 0, _WINDOW / 2) + _AFTER_A_REFUSAL
        self._next_at = max(self._next_at, now + pause)

    @property
    def _gap(self) -> float:
        """The time between background calls. It shrinks once there has long been no 429."""
        quiet = max(self._clock.now() - self._limited_at - _HOLD, 0)
        return float(self._learnt_gap * 0.5 ** (quiet / _HALF_LIFE))

    def _forget_before(self, instant: float) -> None:
        while self._answered and self._answered[0] < instant:
            self._answered.popleft()
