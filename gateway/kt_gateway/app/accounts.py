"""Makes the accounts that a config names, and keeps each of them connected."""

import asyncio
import logging
import random
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any, Literal

from kt_adapters import Adapter, AdapterError, NeedsOperator, RateLimited, Setup, Sink
from kt_engine.creature.creature import Creature
from kt_engine.errors import ConfigError, StoreError
from kt_engine.store.database import Database
from kt_engine.store.store import Store
from kt_engine.util.background import in_background
from kt_engine.util.backoff import backoff
from kt_engine.util.proxies import proxy_for
from kt_engine.util.text import redact
from kt_gateway.app.creatures import router_for
from kt_gateway.chat.commands.registry import menu_of
from kt_gateway.chat.inbound.handler import InboundHandler
from kt_gateway.chat.rooms.presence import keenest
from kt_gateway.config.load import Config
from kt_gateway.config.schema import WEB, Policy
from kt_gateway.config.who import roles_in
from kt_gateway.core.account import Account
from kt_gateway.core.leases import Lease, Leases
from kt_gateway.core.services import Services
from kt_gateway.db import cursors
from kt_gateway.db.health import Health, health_changed, read_health, save_health
from kt_gateway.db.moves import Moves

log = logging.getLogger(__name__)


_LONGEST_PAUSE = 60
_BURST = 50  # connections that may be made ahead of their ration


async def open_accounts(
    config: Config, creatures: Mapping[str, Creature], database: Database, browser: Adapter
) -> dict[str, Account]:
    """Make the accounts that the config names. This does not use the network."""
    healths, accounts = await read_health(database), {}

    async def add(name: str, adapter: Adapter, policy: Policy, built_from: object = None) -> None:
        moves, health = await Moves.load(database, name), healths.get(name, Health())
        roles = roles_named(config, name, policy)
        accounts[name] = Account(name, adapter, policy, roles, moves, health, built_from=built_from)

    for name, given in config.accounts.items():
        stored = partial(cursors.read, database, name)
        setup = replace(setup_for(config, name, creatures), cursors=stored)
        own = {key: getattr(given.settings, key) for key in given.spec.settings.model_fields}
        built_from = (
            given.spec,
            own,
            setup.roles,
            setup.perceives,
            setup.commands,
            given.policy.pacing,
        )
        try:
            adapter = given.spec.build(setup)
        except NeedsOperator as error:
            raise ConfigError(f"platforms.{name}: {error}") from None
        await add(name, adapter, given.policy, built_from)
    await add(WEB, browser, config.policies[WEB])
    return accounts


def setup_for(config: Config, name: str, creatures: Mapping[str, Creature]) -> Setup[Any]:
    """Return what an account's adapter is built from. `doctor` may have no creatures to give."""
    account, public_url = config.accounts[name], config.settings.http.public_url
    routes = router_for(config).on(name) if creatures else ()
    menu = menu_of(creatures[name] for route in routes for name in route.creature)
    return Setup(
        account.settings,
        commands=dict(islice(menu.items(), account.spec.menu_size)),
        roles=roles_named(config, name, account.policy),
        perceives=any(keenest(route, creatures) for route in routes),
        request_url=public_url and f"{public_url.rstrip('/')}/platforms/{name}",
        proxy_for=proxy_for,
    )


def roles_named(config: Config, account: str, policy: Policy) -> frozenset[str]:
    rules = [policy.allow, policy.block, policy.owners, policy.who_approves]
    rules.append(config.settings.budgets.exempt or frozenset())
    for route in config.settings.routes:
        if not route.platform or account in route.platform:
            rules += [route.who or frozenset(), route.may_ping, *route.commands.values()]
    return roles_in(frozenset().union(*rules))


class AccountConnection:
    """Listens and delivers on one account, for as long as this process holds its lease."""

    def __init__(self, account: Account, services: Services, leases: Leases) -> None:
        self._account = account
        self._services = services
        self._stop_listening = asyncio.Event()
        self._listening = asyncio.Lock()
        account.health.state = "connecting"
        self._task = asyncio.create_task(leases.whenever_held(account.name, self._serve))

    async def stop_listening(self) -> None:
        """Take no more messages. Replies are still delivered."""
        self._stop_listening.set()
        async with self._listening:
            pass

    async def close(self) -> None:
        await self.stop_listening()
        self._task.cancel()
        await asyncio.wait([self._task])
        try:
            await self._account.adapter.close()
        except Exception:  # the other accounts must still be seen to
            log.exception("%s's adapter broke as it closed", self._account.name)

    async def _serve(self, lease: Lease) -> None:
        account, dispatcher = self._account, self._services.dispatcher
        with suppress(StoreError):  # its last holder may have learnt of some
            account.moves = await Moves.load(self._services.store.database, account.name)
        async with dispatcher.delivering(account, lease):
            async with self._listening:
                if not self._stop_listening.is_set():
                    await self._listen(lease)
            await asyncio.Event().wait()

    async def _listen(self, lease: Lease) -> None:
        account, services = self._account, self._services
        supervisor = Supervisor(account, lease.store, services.dispatcher.connection_is_up)
        handler = InboundHandler(account, services, supervisor.alive, lease)
        try:
            async with in_background(supervisor.run(handler)):
                await self._stop_listening.wait()
        finally:
            await handler.drain()


class AccountConnections:
    """Keeps an `AccountConnection` for each account."""

    def __init__(self, services: Services, leases: Leases) -> None:
        self._services = services
        self._leases = leases
        self._connections: dict[str, AccountConnection] = {}

    def open(self) -> None:
        for name, account in self._services.accounts.items():
            self._connections[name] = AccountConnection(account, self._services, self._leases)

    async def stop_listening(self) -> None:
        await asyncio.gather(*(each.stop_listening() for each in self._connections.values()))

    async def close(self) -> None:
        await asyncio.gather(*(connection.close() for connection in self._connections.values()))

    async def replace(self, name: str, account: Account | None) -> None:
        if connection := self._connections.get(name):
            await connection.close()
            del self._connections[name]
        if account:
            self._connections[name] = AccountConnection(account, self._services, self._leases)


class Supervisor:
    """Keeps an account's adapter listening: it alone reconnects, and it stores the health."""

    def __init__(
        self,
        account: Account,
        store: Store,
        on_connected: Callable[[Account], None],
    ) -> None:
        self._account = account
        self._health = account.health
        self._store = store
        self._clock = store.clock
        self._on_connected = on_connected
        self._up = asyncio.Event()
        now = store.clock.now()
        if self._health.since > now:  # The clock was set back while the gateway was down.
            self._health.retry_at = 0
        self._health.state, self._health.since = "connecting", now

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
                return await self._set_state("stopped", str(error))
            except Exception as error:
                if not isinstance(error, AdapterError | StoreError):
                    log.exception("%s's adapter broke", name)
                cause = str(error) or type(error).__name__
                wait = error.retry_after if isinstance(error, RateLimited) else 0.0
            pause = backoff(health.failures, 1, _LONGEST_PAUSE) * random.uniform(0.5, 1)
            health.failures += 1
            health.retry_at = self._clock.now() + max(pause, wait)
            log.warning("%s will try again in %.0f s: %s", name, max(pause, wait), cause)
            await self._set_state("retrying", cause)

    async def _wait_for_our_turn(self) -> None:
        """Both waits are stored, so a process that restarts in a loop keeps to them too."""
        health, ration = self._health, self._account.adapter.limits.connects
        spacing = ration.seconds / ration.calls if ration else 0.0
        if health.since and health.since > (now := self._clock.now()):  # The clock was set back.
            health.since, health.retry_at = now, 0
        health.paid_until = min(health.paid_until, self._clock.now() + (_BURST + 1) * spacing)
        rationed_until = health.paid_until - _BURST * spacing
        if rationed_until > max(self._clock.now(), health.retry_at):
            await self._set_state("retrying", "it has connected too often lately, and must wait")
        if (wait := max(health.retry_at, rationed_until) - self._clock.now()) > 0:
            await self._set_state("retrying", health.detail)
            await self._clock.sleep(wait)
        health.paid_until = max(health.paid_until, self._clock.now()) + spacing
        await self._set_state(health.state, health.detail if health.state == "retrying" else "")

    async def _listen(self, sink: Sink) -> None:
        self._up.clear()
        watcher = asyncio.create_task(self._note_connected())
        try:
            await self._account.adapter.listen(sink)
        finally:
            watcher.cancel()

    async def _note_connected(self) -> None:
        await self._up.wait()
        log.info("%s is connected", self._account.name)
        self._health.failures = 0
        self._on_connected(self._account)
        await self._set_state("up", "")

    async def _set_state(
        self, state: Literal["connecting", "up", "retrying", "stopped"], detail: str
    ) -> None:
        is_still_trying = {state, self._health.state} <= {"connecting", "retrying"}
        if state != self._health.state and not is_still_trying:
            self._health.since = self._clock.now()
        self._health.state, self._health.detail = state, redact(detail)
        with suppress(StoreError):  # a full disk is reported elsewhere, and must not end us
            await self._store.database.commit(*save_health(self._account.name, self._health))
        if state == "stopped":
            health_changed(self._store).set()
