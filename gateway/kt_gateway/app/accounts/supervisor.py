"""The one owner of an account's reconnection."""

import asyncio
import logging
import random
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Literal

from kt_adapters import AdapterError, NeedsOperator, RateLimited, Sink
from kt_engine.errors import StoreError
from kt_engine.store.store import Store
from kt_engine.util.backoff import backoff
from kt_engine.util.text import redact
from kt_gateway.core.account import Account
from kt_gateway.db.health import save_health

log = logging.getLogger(__name__)

_LONGEST_PAUSE = 60
_REPORT_AFTER = 8  # failures in a row, which is about two minutes
_BURST = 50  # connections that may be made ahead of their ration


class Supervisor:
    def __init__(
        self,
        account: Account,
        store: Store,
        report: Callable[[Account, str], Awaitable[None]],
        on_link: Callable[[Account], None],
    ) -> None:
        self._account = account
        self._health = account.health
        self._store = store
        self._clock = store.clock
        self._report = report
        self._on_link = on_link
        self._up = asyncio.Event()
        self._health.state = "connecting"

    def alive(self) -> None:
        self._account.last_contact = self._clock.now()
        self._up.set()

    async def run(self, sink: Sink) -> None:
        """Returns only when the account cannot work until a person acts."""
        name, health = self._account.name, self._health
        while True:
            await self._wait_for_our_turn()
            try:
                await self._listen(sink)
                cause, wait = "the link was closed", 0.0
            except NeedsOperator as error:
                log.error("%s has stopped: %s", name, error)
                await self._become("stopped", str(error))
                return await self._tell(f"{name} has stopped: {health.detail}")
            except Exception as error:
                if not isinstance(error, AdapterError | StoreError):
                    log.exception("%s's adapter broke", name)
                cause = str(error) or type(error).__name__
                wait = error.retry_after if isinstance(error, RateLimited) else 0.0
            pause = backoff(health.failures, 1, _LONGEST_PAUSE) * random.uniform(0.5, 1)
            health.failures += 1
            health.retry_at = self._clock.now() + max(pause, wait)
            log.warning("%s will try again in %.0f s: %s", name, max(pause, wait), cause)
            await self._become("retrying", cause)
            if health.failures == _REPORT_AFTER:
                await self._tell(f"{name} cannot connect, and keeps trying: {health.detail}")

    async def _wait_for_our_turn(self) -> None:
        """Both waits are stored, so a process that restarts in a loop keeps to them too."""
        health, ration = self._health, self._account.adapter.limits.connects
        spacing = ration.seconds / ration.calls if ration else 0.0
        rationed_until = health.paid_until - _BURST * spacing
        if rationed_until > max(self._clock.now(), health.retry_at):
            await self._become("retrying", "it has connected too often lately, and must wait")
        if (wait := max(health.retry_at, rationed_until) - self._clock.now()) > 0:
            await self._become("retrying", health.detail)
            await self._clock.sleep(wait)
        health.paid_until = max(health.paid_until, self._clock.now()) + spacing
        await self._become(health.state, health.detail if health.state == "retrying" else "")

    async def _listen(self, sink: Sink) -> None:
        self._up.clear()
        greeter = asyncio.create_task(self._greet())
        try:
            await self._account.adapter.listen(sink)
        finally:
            greeter.cancel()

    async def _greet(self) -> None:
        await self._up.wait()
        log.info("%s is connected", self._account.name)
        self._health.failures = 0
        self._on_link(self._account)
        await self._become("up", "")

    async def _become(
        self, state: Literal["connecting", "up", "retrying", "stopped"], detail: str
    ) -> None:
        if state != self._health.state or not self._health.since:
            self._health.since = self._clock.now()
        self._health.state, self._health.detail = state, redact(detail)
        with suppress(StoreError):  # a full disk is reported elsewhere, and must not end us
            await self._store.database.commit(*save_health(self._account.name, self._health))

    async def _tell(self, text: str) -> None:
        with suppress(StoreError):
            await self._report(self._account, text)
