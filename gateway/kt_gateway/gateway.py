"""Joins the parts, starts them in order, and stops them in the reverse."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import partial

from kt_engine.background import in_background
from kt_engine.clock import Clock
from kt_engine.creature.creature import Creature
from kt_engine.models.catalog import Models
from kt_gateway.accounts.account import Account, open_accounts
from kt_gateway.accounts.supervisor import Supervisor
from kt_gateway.budgets.check import require_prices
from kt_gateway.chores import own_modules, report_trouble, take_up_stored_work
from kt_gateway.commands.registry import MENU
from kt_gateway.config.load import Config
from kt_gateway.creatures import load_creatures, router_for
from kt_gateway.data_folder import DataFolder
from kt_gateway.housekeeping.chore import keep_house
from kt_gateway.http.app import build_hooks_app
from kt_gateway.http.listener import listening
from kt_gateway.http.site import browser_chat, build_site
from kt_gateway.inbound.reception import Reception
from kt_gateway.rooms.presence import keenest
from kt_gateway.schedules.configured import check_schedules
from kt_gateway.schedules.scheduler import keep_schedules
from kt_gateway.services import Later, Services
from kt_gateway.webhooks.routes import check_webhooks
from kt_gateway.wiring import join

_LAST_REPLIES_SECONDS = 1.5


@dataclass(frozen=True, slots=True)
class Gateway:
    url: str
    sign_in_url: str
    services: Services
    hooks_url: str


def check(config: Config, models: Models, later: Later | None = None) -> dict[str, Creature]:
    """All that can be known to be wrong without a network."""
    for index, route in enumerate(config.settings.routes):
        for name in route.commands:
            config.require(name, MENU, "command", "routes", index, "commands", name)
    creatures = load_creatures(config, models, later or Later())
    check_schedules(config, creatures)
    check_webhooks(config)
    require_prices(config, creatures, models)
    return creatures


@asynccontextmanager
async def running(config: Config, clock: Clock | None = None) -> AsyncIterator[Gateway]:
    """Serve for the length of the block. Leaving it lets running turns finish, for a while."""
    clock, settings, folder = clock or Clock(), config.settings, DataFolder(config.data_dir)
    models = Models(config.models, clock)
    creatures = check(config, models, later := Later())

    def perceives(account: str) -> bool:
        return any(keenest(route, creatures) for route in router_for(config).on(account))

    async with AsyncExitStack() as stack:
        stack.enter_context(folder.serving())
        store = await stack.enter_async_context(folder.store(clock))
        browser = browser_chat(store, folder)
        accounts = await open_accounts(config, store.database, browser, MENU, perceives)
        services = later.services = join(config, store, creatures, models, accounts)
        stopping = asyncio.Event()
        site = await build_site(services, browser, partial(_not_ready, accounts, stopping))
        url = hooks_url = await stack.enter_async_context(listening(site.app, settings.http))
        if apart := settings.http.hooks:
            hooks_url = await stack.enter_async_context(
                listening(build_hooks_app(site.hooks), apart, "http.hooks")
            )

        for account in accounts.values():
            stack.push_async_callback(account.adapter.close)
        stack.enter_context(services.engine.subscribed(services.dispatcher.follow))
        stack.push_async_callback(services.dispatcher.drain, _LAST_REPLIES_SECONDS)
        await stack.enter_async_context(services.engine.running(settings.turns.drain_seconds))
        stack.enter_context(services.engine.subscribed(services.runs.follow))
        stack.enter_context(services.engine.subscribed(services.budgets.follow))
        await stack.enter_async_context(
            in_background(
                take_up_stored_work(services),
                services.runs.starter.run(),
                keep_schedules(services),
                keep_house(services),
                services.budgets.warn_owners(services.dispatcher.check_mail),
                *await own_modules(services),
            )
        )
        for account in accounts.values():
            report = partial(report_trouble, services)
            supervisor = Supervisor(account, store, report, services.dispatcher.link_is_up)
            reception = Reception(account, services, supervisor.alive)
            stack.push_async_callback(reception.drain)
            await stack.enter_async_context(in_background(supervisor.run(reception)))
        stack.callback(stopping.set)
        public_url = (settings.http.public_url or url).rstrip("/")
        yield Gateway(url, public_url + site.sign_in_path, services, hooks_url)


def _not_ready(accounts: dict[str, Account], stopping: asyncio.Event) -> str | None:
    if stopping.is_set():
        return "stopping"
    return "starting" if any(a.health.state == "connecting" for a in accounts.values()) else None
