"""Limits how often a secret can be guessed."""

import asyncio
import math
from collections.abc import Awaitable, Callable

from kt_adapters import Rate
from kt_engine.util.clock import Clock
from kt_gateway.core.rate_limiter import RateLimiter
from kt_gateway.web.server.errors import ApiError

_BY_GUESSER = Rate(10, 600)
_BY_TARGET = Rate(100, 3600)  # more than one guesser can use up


class TooManyAttemptsError(ApiError):
    def __init__(self, seconds: float) -> None:
        text = f"too many wrong attempts. Try again in {math.ceil(seconds / 60)} min"
        super().__init__(429, "too_many_attempts", text, wait=math.ceil(seconds))


class Attempts:
    """Those at one kind of secret. Only wrong ones count."""

    def __init__(self, clock: Clock) -> None:
        self._guessers = RateLimiter[str](_BY_GUESSER, clock)
        self._targets = RateLimiter[str](_BY_TARGET, clock)
        self._one_at_a_time = asyncio.Lock()  # or a burst would be tried before any counted

    async def make(self, guesser: str, target: str, check: Callable[[], Awaitable[bool]]) -> bool:
        """Over the limit, not even the right secret is looked at."""
        async with self._one_at_a_time:
            if seconds := max(self._guessers.wait(guesser), self._targets.wait(target)):
                raise TooManyAttemptsError(seconds)
            if await check():
                return True
            self._guessers.count(guesser)
            self._targets.count(target)
            return False

    def missed(self, guesser: str) -> None:
        """For a long random secret, which is let in whatever others at its address have tried."""
        if seconds := self._guessers.wait(guesser):
            raise TooManyAttemptsError(seconds)
        self._guessers.count(guesser)
