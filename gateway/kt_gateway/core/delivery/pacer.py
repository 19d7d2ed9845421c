"""Keeps an account's calls within its platform's rates, and honours a 429."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from kt_adapters import Limits, Place, Rate
from kt_engine.util.clock import Clock
from kt_gateway.core.rate_limiter import RateLimiter

_SPARE = 0.7  # signs of work may use this much of a rate. The rest is kept for replies
_SIGNS = Rate(50, 1)  # even with no pacing: those of a thousand turns would take a whole core


class Pacer:
    def __init__(self, limits: Limits, clock: Clock, *, enabled: bool) -> None:
        def windows(rate: Rate | None) -> RateLimiter[Place | None]:
            return RateLimiter(rate if enabled else None, clock)

        self._clock = clock
        self._chats = {True: windows(limits.per_dm), False: windows(limits.per_room)}
        self._overall = windows(limits.overall)
        self._signs = RateLimiter[None](_SIGNS, clock)
        self._per_thread = limits.rates_per_thread
        self._queue = asyncio.Lock()
        self._held: dict[Place, float] = {}

    def lease(self, place: Place, seconds: float) -> None:
        chat, now = self._key(place), self._clock.now()
        self._held = {other: until for other, until in self._held.items() if until > now}
        self._held[chat] = max(self._held.get(chat, 0), now + seconds)

    def held_for(self, place: Place) -> float:
        return max(self._held.get(self._key(place), 0) - self._clock.now(), 0)

    def allow_preview(self, place: Place, private: bool) -> bool:
        """Its calls are then made through `call`."""
        return not self._chats[private].wait(self._key(place), _SPARE) and self._allow_sign(place)

    def allow_typing(self, place: Place) -> bool:
        """It counts against the account's rate, and not the chat's."""
        if allowed := self._allow_sign(place):
            self._overall.count(None)
        return allowed

    def spacing(self, private: bool) -> float:
        """The pause between previews that spreads them over a chat's whole window."""
        rate = self._chats[private].rate
        return rate.seconds / max(rate.calls * _SPARE, 1) if rate else 0

    @asynccontextmanager
    async def call(self, place: Place, private: bool) -> AsyncIterator[None]:
        """Wait for room, and keep it for the block: the platform may see the call at any point."""
        chat, windows = self._key(place), self._chats[private]
        while True:
            async with self._queue:
                while wait := self._overall.wait(None):
                    await self._clock.sleep(wait)
                if not (wait := max(self.held_for(chat), windows.wait(chat))):
                    break
            await self._clock.sleep(wait)
        with self._overall.reserved(None), windows.reserved(chat):
            yield

    def _allow_sign(self, place: Place) -> bool:
        if self.held_for(place) or self._overall.wait(None, _SPARE) or self._signs.wait(None):
            return False
        self._signs.count(None)
        return True

    def _key(self, place: Place) -> Place:
        return place if self._per_thread else Place(place.chat)
