"""APScheduler, as an alarm clock for one due time. It is imported when it is first set."""

import asyncio
from datetime import UTC, datetime, timedelta
from typing import Any


class Alarm:
    def __init__(self, bell: asyncio.Event) -> None:
        self._bell = bell
        self._scheduler: Any = None

    def ring_in(self, seconds: float) -> None:
        """This takes the place of whatever it was set for."""
        if not self._scheduler:
            from apscheduler.schedulers.asyncio import (  # type: ignore[import-untyped]
                AsyncIOScheduler,
            )

            self._scheduler = AsyncIOScheduler(timezone=UTC)
            self._scheduler.start()
        self._scheduler.add_job(
            self._ring,
            "date",
            run_date=datetime.now(UTC) + timedelta(seconds=seconds),
            id="alarm",
            replace_existing=True,
            misfire_grace_time=None,  # by default, it drops a job that is a second late
            max_instances=2,  # it may be set again before it has noted the last ring
        )

    def close(self) -> None:
        if self._scheduler:
            self._scheduler.shutdown(wait=False)

    async def _ring(self) -> None:
        self._bell.set()
