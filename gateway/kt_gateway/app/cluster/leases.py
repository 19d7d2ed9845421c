"""Expiring leases in PostgreSQL. A lock would not do: a frozen process keeps its connection."""

import asyncio
import logging
import random
import time
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from dataclasses import dataclass

from kt_engine.errors import StoreError
from kt_engine.store.database import Database, Dialect, GuardError, Row, Statement, Value
from kt_engine.store.store import Store
from kt_engine.util.background import in_background
from kt_gateway.core.leases import Duty, Lease
from kt_gateway.db.leases import NOW, holders

log = logging.getLogger(__name__)

_LASTS = 8.0
_MARGIN = 1.0  # a holder gives up this long before anyone else may take over
_RENEW_EVERY = 1.5
_TAKE = f"""
INSERT INTO leases (name, node, url, epoch, expires_at) VALUES
    (?, ?, ?, 1, {NOW} + {_LASTS}) ON CONFLICT (name) DO UPDATE
SET node = excluded.node, url = excluded.url, epoch = leases.epoch + 1,
    expires_at = excluded.expires_at
WHERE leases.expires_at < {NOW} RETURNING epoch
"""
_OURS = "name = ? AND epoch = ?"


class LeaseLostError(StoreError):
    pass


@dataclass(slots=True)
class _Grant:
    name: str
    epoch: int
    sure_until: float

    def check(self) -> None:
        if time.monotonic() > self.sure_until:
            raise LeaseLostError(f"{self.name} may have passed to another node")


class PostgresLeases:
    """Takes and renews leases, and runs each one's duty for as long as this node holds it."""

    def __init__(self, store: Store, node: str) -> None:
        self.url = ""
        self.held: set[str] = set()
        self.last_contact: Callable[[str], float | None] = lambda name: None
        """Says when an account last heard its platform. Each renewal stores it for other nodes."""
        self._store = store
        self._database = store.database
        self._node = node

    async def whenever_held(self, name: str, duty: Duty) -> None:
        while True:
            if grant := await self._take(name):
                await self._run_duty(grant, duty)
            await asyncio.sleep(random.uniform(0.5, 1))

    async def _take(self, name: str) -> _Grant | None:
        began = time.monotonic()
        with suppress(StoreError):
            # Looking first takes no lock, which the holder's commits would have to wait for.
            if name not in await holders(self._database):
                [rows] = await self._database.commit(Statement(_TAKE, [name, self._node, self.url]))
                return _Grant(name, rows[0][0], began + _LASTS - _MARGIN) if rows else None
        return None

    async def _run_duty(self, grant: _Grant, duty: Duty) -> None:
        log.info("This node now holds %s", grant.name)
        self.held.add(grant.name)
        fenced = Store(_Fenced(self._database, grant), self._store.clock, self._store.wakeups)
        try:
            async with in_background(duty(Lease(fenced, grant.check))) as [task]:
                while not task.done() and (left := grant.sure_until - time.monotonic()) > 0:
                    with suppress(TimeoutError, StoreError):
                        await asyncio.wait_for(self._renew(grant), left)
                log.warning("This node has lost %s", grant.name)
        finally:
            self.held.discard(grant.name)
            release = f"UPDATE leases SET expires_at = 0 WHERE {_OURS}"
            with suppress(TimeoutError, StoreError):
                given_up = self._database.commit(Statement(release, [grant.name, grant.epoch]))
                await asyncio.wait_for(given_up, _MARGIN)

    async def _renew(self, grant: _Grant) -> None:
        await asyncio.sleep(_RENEW_EVERY)
        began = time.monotonic()
        values = (self.last_contact(grant.name), grant.name, grant.epoch)
        sql = f"UPDATE leases SET expires_at = {NOW} + {_LASTS}, last_contact = ? WHERE {_OURS}"
        [rows] = await self._database.commit(Statement(f"{sql} RETURNING epoch", values))
        grant.sure_until = began + _LASTS - _MARGIN if rows else 0


@dataclass(frozen=True, slots=True)
class _Fenced:
    """A Database whose commits hold only for as long as a lease's epoch does."""

    database: Database
    grant: _Grant

    @property
    def dialect(self) -> Dialect:
        return self.database.dialect

    async def commit(self, *batch: Statement) -> list[list[Row]]:
        # This lock holds up a takeover, which changes the epoch, but no renewal.
        sql = f"SELECT 1 FROM leases WHERE {_OURS} FOR KEY SHARE"
        fence = Statement(sql, [self.grant.name, self.grant.epoch], guard=True)
        try:
            return (await self.database.commit(fence, *batch))[1:]
        except GuardError as error:
            if error.statement is not fence:
                raise
            self.grant.sure_until = 0
            raise LeaseLostError(f"{self.grant.name} has passed to another node") from None

    async def query(self, sql: str, *values: Value) -> list[Row]:
        return await self.database.query(sql, *values)

    async def scan(self, sql: str, *values: Value) -> list[Row]:
        return await self.database.scan(sql, *values)

    async def purge(self) -> None:
        await self.database.purge()

    def outside_writes(self) -> AsyncIterator[None]:
        return self.database.outside_writes()

    async def close(self) -> None:
        pass
