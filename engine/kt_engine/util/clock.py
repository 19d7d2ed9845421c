"""Time, as something that is passed in, so that tests can move it."""

import asyncio
import time
from datetime import UTC, datetime, tzinfo


def local_time(at: float, zone: tzinfo | None = None) -> datetime:
    """Returns an instant in a time zone, which by default is the machine's."""
    return datetime.fromtimestamp(at, UTC).astimezone(zone)


class Clock:
    def now(self) -> float:
        """Seconds since the Unix epoch."""
        return time.time()

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def wait(self, event: asyncio.Event, seconds: float | None) -> None:
        """Sleep until the event is set, or at most `seconds`."""
        try:
            async with asyncio.timeout(seconds):
                await event.wait()
        except TimeoutError:
            pass
