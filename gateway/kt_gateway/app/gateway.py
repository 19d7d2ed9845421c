"""The daemon: joins the parts, starts them in order, and on a signal stops them in the reverse."""

import asyncio
import logging
import signal
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from kt_adapters.web import WebAdapter
from kt_engine.config.files import Stamp, noting_files
from kt_engine.errors import ConfigError
from kt_engine.library.building import skipped_by
from kt_engine.models.catalog import Models
from kt_engine.store.store import Store
from kt_engine.util.background import in_background
from kt_engine.util.clock import Clock
from kt_gateway.app.accounts import AccountConnections, open_accounts
from kt_gateway.app.background_tasks import run_own_modules, take_up_stored_work
from kt_gateway.app.checking import check
from kt_gateway.app.heap import tend_heap
from kt_gateway.app.node import Node
from kt_gateway.app.reloading import Reloader
from kt_gateway.app.tracing.settings import tracing_settings
from kt_gateway.app.wiring import build_services
from kt_gateway.config.load import Config
from kt_gateway.core.account import Account
from kt_gateway.core.health.notifier import notify_of_problems
from kt_gateway.core.leases import Lease
from kt_gateway.core.outages.releaser import Releaser
from kt_gateway.core.services import Services
from kt_gateway.db.addresses import CALLBACKS
from kt_gateway.db.data_folder import DataFolder
from kt_gateway.db.storage import open_store
from kt_gateway.maintenance.background import run_maintenance
from kt_gateway.review.editing.versions import keep_live_versions
from kt_gateway.review.replays import run_replays
from kt_gateway.schedules.scheduler import run_scheduler
from kt_gateway.web.server.listener import listening
from kt_gateway.web.site import browser_chat, build_hooks_app, build_site

log = logging.getLogger(__name__)


_SIGNALS = (signal.SIGTERM, signal.SIGINT)


@dataclass(frozen=True, slots=True)
class Gateway:
    """A running gateway's addresses and parts."""

    url: str
    sign_in_url: str
    services: Services
    hooks_url: str
    reloader: Reloader


@dataclass(frozen=True, slots=True)
class _Parts:
    services: Services
    node: Node
    browser: WebAdapter
    files: Mapping[Path, Stamp]


@asynccontextmanager
async def running(
    config: Config, clock: Clock | None = None, store: Store | None = None
) -> AsyncIterator[Gateway]:
    """Serve for the length of the block. Leaving it lets running turns finish, for a while."""
    async with AsyncExitStack() as stack:
        parts = await _assemble(stack, config, clock or Clock(), store)
        services, node, http = parts.services, parts.node, config.settings.http
        engine, stopping = services.engine, asyncio.Event()
        connections = AccountConnections(services, node.leases)
        reloader = Reloader(services, connections, parts.files)
        await keep_live_versions(services)

        not_ready = partial(_not_ready, parts, stopping)
        site = await build_site(services, parts.browser, not_ready, reloader)
        node.takes_requests(site.app)
        url = hooks_url = await stack.enter_async_context(listening(site.app, http))
        if http.hooks:
            apart = listening(build_hooks_app(site.hooks), http.hooks, "http.hooks")
            hooks_url = await stack.enter_async_context(apart)
        node.listens_at(url)
        services.connections.listens_at(url)

        for follow in (services.dispatcher.follow, services.runs.follow):
            stack.enter_context(engine.subscribed(follow))
        await stack.enter_async_context(node.joined(services, serves=True))
        delivery = await stack.enter_async_context(AsyncExitStack())  # it outlasts the last turn
        await stack.enter_async_context(engine.running(config.settings.turns.drain_seconds))
        connections.open()
        delivery.push_async_callback(connections.close)
        callbacks = node.leases.whenever_held(CALLBACKS, services.dispatcher.call_back)
        await delivery.enter_async_context(in_background(callbacks))
        stack.push_async_callback(connections.stop_listening)

        jobs = in_background(
            take_up_stored_work(services, node.recover),
            services.runs.starter.run(),
            notify_of_problems(services),
            node.leases.whenever_held("(chores)", partial(_run_sole_tasks, services)),
            reloader.watch(),
        )
        await stack.enter_async_context(jobs)
        stack.callback(stopping.set)
        sign_in_url = (http.public_url or url).rstrip("/") + site.sign_in_path
        yield Gateway(url, sign_in_url, services, hooks_url, reloader)


@asynccontextmanager
async def working(config: Config) -> AsyncIterator[Reloader]:
    """Take a cluster's turns for the length of the block, and do nothing else."""
    async with AsyncExitStack() as stack:
        parts = await _assemble(stack, config, Clock(), None)
        services = parts.services
        stack.push_async_callback(_close_adapters, services)
        await stack.enter_async_context(parts.node.joined(services, serves=False))
        drain_seconds = config.settings.turns.drain_seconds
        await stack.enter_async_context(services.engine.running(drain_seconds))
        reloader = Reloader(services, None, parts.files)
        async with in_background(reloader.watch()):
            yield reloader


async def _assemble(
    stack: AsyncExitStack, config: Config, clock: Clock, store: Store | None
) -> _Parts:
    folder, models = DataFolder(config.data_dir), Models(config.models, clock)
    accounts: dict[str, Account] = {}
    with noting_files() as files:
        creatures = check(config, models, accounts)
    if not config.settings.cluster:
        stack.enter_context(folder.serving())
    store = store or await stack.enter_async_context(open_store(config, clock))
    node, browser = _node_for(config, store), browser_chat(store)
    accounts |= await open_accounts(config, creatures, store.database, browser)
    services = build_services(
        config,
        store,
        creatures,
        models,
        accounts,
        runner=node.runner,
        node_trouble=lambda: node.trouble,
    )
    if traces := tracing_settings():
        from kt_gateway.app.tracing.tracer import tracing

        await stack.enter_async_context(tracing(services.engine, traces))
    return _Parts(services, node, browser, {**config.files, **files})


def _node_for(config: Config, store: Store) -> Node:
    if not (cluster := config.settings.cluster):
        return Node(store)
    try:
        from kt_gateway.app.cluster.node import ClusterNode
    except ModuleNotFoundError as error:
        raise ConfigError(
            f"`cluster:` needs {error.name}. Install kt-gateway with its `cluster` extra"
        ) from None
    return ClusterNode(cluster, config.settings, store)


async def _run_sole_tasks(services: Services, lease: Lease) -> None:
    jobs = (run(services) for run in (run_scheduler, run_maintenance, run_own_modules, run_replays))
    async with in_background(*jobs, Releaser(services.outages, services.engine).run()) as tasks:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_EXCEPTION)


async def _close_adapters(services: Services) -> None:
    await asyncio.gather(*(account.adapter.close() for account in services.accounts.values()))


def _not_ready(parts: _Parts, stopping: asyncio.Event) -> str | None:
    if stopping.is_set():
        return "stopping"
    states = (account.health.state for account in parts.services.accounts.values())
    return parts.node.trouble or ("starting" if "connecting" in states else None)


async def serve(config: Config) -> None:
    stop = _on_signals()
    async with running(config) as gateway:
        log.info("Serving %s, with data in %s", ", ".join(config.creatures), config.data_dir)
        creatures = gateway.services.engine.creatures.values()
        for warning in (*config.warnings, *skipped_by(*creatures)):
            log.warning("%s", warning)
        providers = [model.provider for model in config.models.values()]
        if not config.settings.models and providers == ["echo"]:
            log.info(
                "No model is set up, so the offline `echo` model answers. For a real one, set"
                " KT_MODEL and OPENAI_API_KEY or ANTHROPIC_API_KEY, or `models:` in gateway.yaml"
            )
        print(f"Chat in your browser: {gateway.sign_in_url}", flush=True)
        await _until(stop, gateway.reloader)
    log.info("Stopped")


async def work(config: Config) -> None:
    if not config.settings.cluster:
        raise ConfigError("a worker is part of a cluster: add `cluster:`, or use `serve`")
    stop = _on_signals()
    async with working(config) as reloader:
        print(f"Taking turns of {', '.join(config.creatures)}", flush=True)
        await _until(stop, reloader)
    log.info("Stopped")


def _on_signals() -> asyncio.Event:
    loop, stop = asyncio.get_running_loop(), asyncio.Event()
    for number in _SIGNALS:
        loop.add_signal_handler(number, stop.set)
    too_early = "Still starting, so there is nothing to reload"
    loop.add_signal_handler(signal.SIGHUP, log.info, too_early)
    return stop


async def _until(stop: asyncio.Event, reloader: Reloader) -> None:
    (loop := asyncio.get_running_loop()).add_signal_handler(signal.SIGHUP, reloader.ask)
    async with in_background(tend_heap()):
        await stop.wait()
    log.info("Finishing the turns in hand. A second signal stops at once, and loses nothing")
    for number in _SIGNALS:
        loop.remove_signal_handler(number)
        signal.signal(number, signal.SIG_DFL)
