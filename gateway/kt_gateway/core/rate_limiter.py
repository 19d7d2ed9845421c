"""Sliding windows, for rate limits. Keys that have gone quiet cost no memory."""

from collections import Counter, OrderedDict, deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Generic, TypeVar

from kt_adapters import Rate
from kt_engine.util.clock import Clock

K = TypeVar("K")


class RateLimiter(Generic[K]):
    """Counts events by key in a sliding window, and says how long the next must wait."""

    def __init__(self, rate: Rate | None, clock: Clock) -> None:
        self.rate = rate
        self._clock = clock
        self._times: OrderedDict[K, deque[float]] = OrderedDict()
        self._open: Counter[K] = Counter()
        self._last_now = 0.0

    def wait(self, key: K, share: float = 1.0, at: float | None = None) -> float:
        """Seconds until there is room for one more, within a share of the rate."""
        if not self.rate:
            return 0
        now, times = self._now(), self._times.get(key, ())
        if (allowed := max(int(self.rate.calls * share), 1) - self._open[key]) < 1:
            return self.rate.seconds
        if len(times) < allowed:
            return 0
        return max(times[-allowed] + self.rate.seconds - (at or now), 0)

    @contextmanager
    def reserved(self, key: K) -> Iterator[None]:
        """Takes up one slot during the block, and counts it when the block ends."""
        self._open[key] += 1
        try:
            yield
        finally:
            self._open[key] -= 1
            if not self._open[key]:
                del self._open[key]
            self.count(key)

    def count(self, key: K, at: float | None = None) -> None:
        if not self.rate:
            return
        now = self._now()
        self._times.setdefault(key, deque(maxlen=self.rate.calls)).append(at or now)
        self._times.move_to_end(key)
        expired = min(at or now, now) - self.rate.seconds  # `at` may book a later slot
        while next(iter(self._times.values()))[-1] < expired:
            self._times.popitem(last=False)

    def _now(self) -> float:
        """If the clock has been set back, what was counted would hold its key until that date."""
        if (now := self._clock.now()) < self._last_now - 1:
            self._times.clear()
        self._last_now = now
        return now
