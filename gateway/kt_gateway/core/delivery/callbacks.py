"""Delivery to a URL: a POST signed as Standard Webhooks says, in order, until it is taken."""

import asyncio
import hashlib
import logging
from collections.abc import Callable
from datetime import UTC, datetime

import aiohttp

from kt_engine.errors import StoreError
from kt_engine.session.parties import Address
from kt_engine.store.outbox import OutboxRow
from kt_engine.util.backoff import backoff
from kt_gateway.core.delivery.failures import GivenUp, give_up
from kt_gateway.core.delivery.outlet import DeliveryRules
from kt_gateway.core.leases import Lease
from kt_gateway.db.addresses import describe

log = logging.getLogger(__name__)

_TIMEOUT = aiohttp.ClientTimeout(total=20)
_LONGEST_PAUSE = 600
_GONE = 410


class CallbackWorker:
    """It exists only while there is something to deliver."""

    def __init__(
        self,
        lease: Lease,
        rules: Callable[[], DeliveryRules],
        address: Address,
    ) -> None:
        self._lease = lease
        self._rules = rules
        self._address = address
        self._store = lease.store
        self._has_pending = False
        self._closing = asyncio.Event()

    def wake(self) -> None:
        self._has_pending = True

    remind = wake

    def close(self) -> None:
        self._closing.set()

    async def run(self) -> None:
        async with aiohttp.ClientSession(timeout=_TIMEOUT) as http:
            while self._has_pending and not self._closing.is_set():
                self._has_pending = False
                try:
                    for row in await self._store.outbox.pending(self._address):
                        if not await self._deliver(http, row):
                            return
                except StoreError as error:
                    log.error("%s", error)
                    self._has_pending = True
                    await self._store.clock.wait(self._closing, 5)

    async def _deliver(self, http: aiohttp.ClientSession, row: OutboxRow) -> bool:
        """Returns False if the gateway stops first."""
        clock, failures = self._store.clock, 0
        while not self._closing.is_set():
            status, problem = await self._post(http, row)
            if 200 <= status < 300:
                await self._store.database.commit(self._store.outbox.remove(row.id))
                return True
            if status == _GONE or clock.now() - row.queued_at > self._rules().retry_seconds:
                state: GivenUp = "failed" if status == _GONE else "expired"
                await give_up(self._store, row, state, problem)
                return True
            if not failures:
                log.warning("A POST to %s must wait: %s", describe(self._address), problem)
            await clock.wait(self._closing, backoff(failures, 1, _LONGEST_PAUSE))
            failures += 1
        return False

    async def _post(self, http: aiohttp.ClientSession, row: OutboxRow) -> tuple[int, str]:
        from standardwebhooks import Webhook

        self._lease.check()
        if not (callback := self._rules().callbacks.get(self._address)):
            return _GONE, "the config no longer has this URL"
        body = row.output.text
        secret = callback.secret.get_secret_value() if callback.secret else None
        # The same at every try, so that the receiver can tell a repeat.
        id = "msg_" + hashlib.sha256(f"{row.id} {body}".encode()).hexdigest()[:24]
        now = datetime.fromtimestamp(int(self._store.clock.now()), UTC)
        headers = {
            "Content-Type": "application/json",
            "webhook-id": id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": Webhook(secret or self._rules().own_secret()).sign(id, now, body),
        }
        try:
            async with http.post(
                callback.url, data=body.encode(), headers=headers, allow_redirects=False
            ) as response:
                return response.status, f"it answered {response.status}"
        except (aiohttp.ClientError, TimeoutError) as error:
            return 0, f"it could not be reached ({type(error).__name__})"  # its text has the URL
