"""Waiting for things to happen, and skipping time so as not to."""

import asyncio
import inspect

from kt_engine.util.clock import Clock


async def until(condition, timeout=20):
    """Return the condition's first true value. It may be async."""
    deadline = asyncio.get_running_loop().time() + timeout
    while True:
        value = condition()
        if inspect.isawaitable(value):
            value = await value
        if value:
            return value
        if asyncio.get_running_loop().time() > deadline:
            raise AssertionError(f"never true: {inspect.getsource(condition).strip()}")
        await asyncio.sleep(0.005)


def tasks_running(*functions):
    """It takes the functions and not their names, so a rename fails the test that seeks them."""
    wanted = {function.__code__ for function in functions}
    return [t for t in asyncio.all_tasks() if getattr(t.get_coro(), "cr_code", None) in wanted]


class SkippingClock(Clock):
    """Runs like the real clock, and jumps ahead when told to."""

    def __init__(self):
        self.skipped = 0.0
        self._timers = set()

    def now(self):
        return super().now() + self.skipped

    def skip(self, seconds):
        self.skipped += seconds
        for timer in self._timers:
            if not timer.expired() and timer.when() is not None:
                timer.reschedule(timer.when() - seconds)

    async def skip_until(self, condition, step=1.0):
        """Let time fly until the condition holds."""

        def check():
            return condition() or self.skip(step)

        return await until(check)

    async def sleep(self, seconds):
        await self.wait(asyncio.Event(), seconds)

    async def wait(self, event, seconds):
        try:
            async with asyncio.timeout(seconds) as timer:
                self._timers.add(timer)
                try:
                    await event.wait()
                finally:
                    self._timers.discard(timer)
        except TimeoutError:
            pass
