"""Joins the parts, starts them in order, and stops them in the reverse."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import partial

from kt_adapters.web import WebAdapter
from kt_engine.background import in_background
from kt_engine.clock import Clock
from kt_engine.creature.creature import Creature
from kt_engine.engine import Engine
from kt_engine.models.catalog import Models
from kt_engine.store.store import Store
from kt_engine.turn.host import Approvals, Host
from kt_gateway.accounts.account import Account, open_accounts
from kt_gateway.accounts.supervisor import Supervisor
from kt_gateway.approvals import ask_approval
from kt_gateway.chores import own_modules, report_trouble, take_up_stored_work
from kt_gateway.commands.registry import MENU
from kt_gateway.config.load import Config
from kt_gateway.creatures import load_creatures, router_for
from kt_gateway.data_folder import DataFolder
from kt_gateway.delivery.dispatcher import Dispatcher
from kt_gateway.http.access import Access
from kt_gateway.http.app import build_app
from kt_gateway.http.listener import listening
from kt_gateway.inbound.arrival import HOST
from kt_gateway.inbound.reception import Reception
from kt_gateway.media.fetch import Fetcher
from kt_gateway.rooms.presence import keenest
from kt_gateway.rooms.tool import RoomActions
from kt_gateway.services import Services
from kt_gateway.tables.conversations import Conversations
from kt_gateway.tables.people import People
from kt_gateway.tables.side_threads import SideThreads
from kt_gateway.tables.transcript import StoredTranscript

_LAST_REPLIES_SECONDS = 1.5


@dataclass(frozen=True, slots=True)
class Gateway:
    url: str
    sign_in_url: str
    services: Services


def check(config: Config, models: Models, room: RoomActions | None = None) -> dict[str, Creature]:
    """All that can be known to be wrong without a network."""
    for index, route in enumerate(config.settings.routes):
        for name in route.commands:
            config.require(name, MENU, "command", "routes", index, "commands", name)
    return load_creatures(config, models, (room or RoomActions()).as_tool())


@asynccontextmanager
async def running(config: Config, clock: Clock | None = None) -> AsyncIterator[Gateway]:
    """Serve for the length of the block. Leaving it lets running turns finish, for a while."""
    clock, settings, folder = clock or Clock(), config.settings, DataFolder(config.data_dir)
    models = Models(config.models, clock)
    creatures = check(config, models, room := RoomActions())

    def perceives(account: str) -> bool:
        return any(keenest(route, creatures) for route in router_for(config).on(account))

    async with AsyncExitStack() as stack:
        stack.enter_context(folder.serving())
        store = await stack.enter_async_context(folder.store(clock))
        browser = WebAdapter(StoredTranscript(store.database), MENU)
        accounts = await open_accounts(config, store.database, browser, MENU, perceives)
        services = room.services = _join(config, store, creatures, models, accounts)
        token = settings.http.token and settings.http.token.get_secret_value()
        access = Access(token or folder.token(), settings.http.public_url, clock)
        stopping = asyncio.Event()
        app = build_app(access, accounts, partial(_not_ready, accounts, stopping), browser.routes())
        url = await stack.enter_async_context(listening(app, settings.http))

        for account in accounts.values():
            stack.push_async_callback(account.adapter.close)
        stack.enter_context(services.engine.subscribed(services.dispatcher.follow))
        stack.push_async_callback(services.dispatcher.drain, _LAST_REPLIES_SECONDS)
        await stack.enter_async_context(services.engine.running(settings.turns.drain_seconds))
        await stack.enter_async_context(in_background(take_up_stored_work(services)))
        await stack.enter_async_context(in_background(*await own_modules(services)))
        for account in accounts.values():
            report = partial(report_trouble, services)
            supervisor = Supervisor(account, store, report, services.dispatcher.link_is_up)
            reception = Reception(account, services, supervisor.alive)
            stack.push_async_callback(reception.drain)
            await stack.enter_async_context(in_background(supervisor.run(reception)))
        stack.callback(stopping.set)
        public_url = (settings.http.public_url or url).rstrip("/")
        yield Gateway(url, public_url + access.sign_in_path(), services)


def _join(
    config: Config,
    store: Store,
    creatures: dict[str, Creature],
    models: Models,
    accounts: dict[str, Account],
) -> Services:
    settings, folder = config.settings, DataFolder(config.data_dir)
    host = Host(
        name=HOST,
        workspace=folder.workspace,
        media=folder.media,
        fetch=Fetcher(accounts, folder, settings.transcription, store.clock),
        approvals=Approvals(
            ask=partial(ask_approval, accounts),
            wait_seconds=settings.approvals.wait_minutes * 60,
            grant_seconds=settings.approvals.grant_days * 86400,
        ),
        resume_attempts=settings.turns.resume_attempts,
        max_turns=settings.turns.max_concurrent,
    )
    router = router_for(config)
    return Services(
        settings=settings,
        model_names=tuple(config.models),
        store=store,
        engine=Engine(store, creatures, models, host),
        accounts=accounts,
        router=router,
        dispatcher=Dispatcher(store, accounts, router, settings.retry_delivery_hours * 3600),
        conversations=Conversations(store.database),
        people=People(store),
        side_threads=SideThreads(store.database),
    )


def _not_ready(accounts: dict[str, Account], stopping: asyncio.Event) -> str | None:
    if stopping.is_set():
        return "stopping"
    return "starting" if any(a.health.state == "connecting" for a in accounts.values()) else None
