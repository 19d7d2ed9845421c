"""Joins the parts, starts them in order, and stops them in the reverse."""

import asyncio
import logging
import os
from collections.abc import AsyncIterator, Coroutine
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import partial

from aiohttp import web

from kt_adapters.web import WebAdapter
from kt_engine.background import in_background
from kt_engine.clock import Clock
from kt_engine.creature.creature import Creature
from kt_engine.creature.surfaces import Source
from kt_engine.engine import Engine
from kt_engine.errors import KTError, StoreError
from kt_engine.models.catalog import Models
from kt_engine.session.outputs import Output
from kt_engine.session.parties import Address, Audience
from kt_engine.store.store import Store
from kt_engine.surfaces import run_surfaces
from kt_engine.turn.host import Approvals, Host
from kt_gateway.accounts.account import Account, open_accounts
from kt_gateway.accounts.supervisor import Supervisor
from kt_gateway.addresses import address_of
from kt_gateway.approvals import ask_approval
from kt_gateway.commands.registry import MENU
from kt_gateway.config.load import Config
from kt_gateway.config.schema import Http, parse_destination
from kt_gateway.creatures import load_creatures, router_for
from kt_gateway.data_folder import DataFolder
from kt_gateway.delivery.dispatcher import Dispatcher
from kt_gateway.http.access import Access
from kt_gateway.http.app import build_app
from kt_gateway.inbound.arrival import HOST
from kt_gateway.inbound.reception import Reception
from kt_gateway.media.fetch import Fetcher
from kt_gateway.notices import operator_addresses
from kt_gateway.rooms.presence import keenest
from kt_gateway.rooms.tool import RoomActions
from kt_gateway.services import Services
from kt_gateway.tables.conversations import Conversations
from kt_gateway.tables.people import People
from kt_gateway.tables.side_threads import SideThreads
from kt_gateway.tables.transcript import StoredTranscript

log = logging.getLogger(__name__)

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
        url = await stack.enter_async_context(_listening(app, settings.http))

        for account in accounts.values():
            stack.push_async_callback(account.adapter.close)
        stack.enter_context(services.engine.subscribed(services.dispatcher.follow))
        stack.push_async_callback(services.dispatcher.drain, _LAST_REPLIES_SECONDS)
        await stack.enter_async_context(services.engine.running(settings.turns.drain_seconds))
        await stack.enter_async_context(in_background(_take_up_stored_work(services)))
        await stack.enter_async_context(in_background(*await _own_modules(services)))
        for account in accounts.values():
            report = partial(_report, services)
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


async def _take_up_stored_work(services: Services) -> None:
    """What the last process left, and then whatever another one writes."""
    while True:
        try:
            async for _ in services.store.database.outside_writes():
                await services.engine.recover()
                await services.dispatcher.recover()
        except StoreError as error:
            log.error("%s", error)
            await services.store.clock.sleep(5)


async def _own_modules(services: Services) -> list[Coroutine[None, None, None]]:
    """A creature's own triggers, input and output run once, in a session of their own."""

    def address(source: Source) -> Address | None:
        to = parse_destination(source.deliver_to) if source.deliver_to else None
        return address_of(to.account, to.place) if to else None

    chores = []
    for name, creature in services.engine.creatures.items():
        if creature.sources:
            session = await services.store.sessions.sole(name, HOST, Audience("service", name))
            chores.append(run_surfaces(services.engine, creature, session, address))
        elif creature.output:
            log.warning(
                "%s's `output` hears only its own triggers and input, and it has none", name
            )
    return chores


async def _report(services: Services, account: Account, text: str) -> None:
    store = services.store
    everyone = operator_addresses(services.settings.notify, services.accounts)
    addresses = [address for address in everyone if address.outlet != account.name]
    await store.database.commit(*(store.outbox.post(to, Output(text)) for to in addresses))
    for address in addresses:
        services.dispatcher.check_mail(address)


def _not_ready(accounts: dict[str, Account], stopping: asyncio.Event) -> str | None:
    if stopping.is_set():
        return "stopping"
    return "starting" if any(a.health.state == "connecting" for a in accounts.values()) else None


@asynccontextmanager
async def _listening(app: web.Application, http: Http) -> AsyncIterator[str]:
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.5)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, http.host, http.port).start()
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error
            raise KTError(
                f"cannot listen on {http.host}:{http.port}: {cause}."
                " Set another `http.port` or `http.host` in gateway.yaml"
            ) from None
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(http.host, http.host)
        yield f"http://{f'[{host}]' if ':' in host else host}:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()
