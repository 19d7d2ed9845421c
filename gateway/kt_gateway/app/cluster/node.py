"""One process of a cluster. A request that needs an account's adapter goes to its lease holder."""

import asyncio
import logging
import os
import secrets
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import aiohttp
from aiohttp import web
from aiohttp.typedefs import Handler
from yarl import URL

from kt_engine.errors import StoreError
from kt_engine.runtime.cluster.runner import TemporalRunner
from kt_engine.runtime.cluster.settings import ClusterSettings
from kt_engine.runtime.cluster.signals import RemoteSignal
from kt_engine.runtime.cluster.sweep import sweep
from kt_engine.runtime.runner import Runner, Work
from kt_engine.session.parties import SessionId
from kt_engine.store.journal import Signal
from kt_engine.store.store import Store
from kt_engine.util.background import in_background
from kt_gateway.app.cluster.bus import Bus, Leaving, NewInput, NewOutput, News
from kt_gateway.app.cluster.leases import PostgresLeases
from kt_gateway.app.cluster.placement import Placement
from kt_gateway.app.node import Node
from kt_gateway.config.schema import WEB, Settings
from kt_gateway.core.leases import Lease
from kt_gateway.core.services import Services
from kt_gateway.db.health import read_health
from kt_gateway.db.leases import holders

log = logging.getLogger(__name__)


FORWARDED = "Kt-Forwarded"

_HOP_BY_HOP = ("connection", "content-length", "keep-alive", "transfer-encoding", "upgrade")
_TIMEOUT = aiohttp.ClientTimeout(sock_connect=3, sock_read=30)

_Socket = web.WebSocketResponse | aiohttp.ClientWebSocketResponse[bool]


class ClusterNode(Node):
    """Joins this process to the others, through leases, the bus and Temporal."""

    leases: PostgresLeases

    def __init__(self, cluster: ClusterSettings, settings: Settings, store: Store) -> None:
        name = f"{socket.gethostname()}-{os.getpid()}-{secrets.token_hex(2)}".replace(" ", "-")
        self.leases = PostgresLeases(store, name)
        self.runner = self._make_runner
        self._reaches_database = True
        self._name = name
        self._placement = Placement()
        self._cluster = cluster
        self._settings = settings
        self._store = store
        self._bus = Bus(cluster.database.get_secret_value(), store.database, name)
        self._is_relaying = False
        self._answering: dict[int, tuple[web.Request, str]] = {}

    @property
    def trouble(self) -> str | None:
        """Anyone may read this, so the details are only in the log."""
        if not self._reaches_database:
            return "PostgreSQL cannot be reached"
        return "Temporal cannot be used" if self._runner.trouble else None

    def _make_runner(self, work: Work) -> Runner:
        turns = self._settings.turns
        self._runner = TemporalRunner(
            self._cluster,
            work,
            self._store.clock,
            self._wake_elsewhere,
            turns.max_concurrent,
            turns.drain_seconds,
        )
        return self._runner

    @asynccontextmanager
    async def joined(self, services: Services, *, serves: bool) -> AsyncIterator[None]:
        self._services, self._serves = services, serves
        self.leases.last_contact = self._last_contact
        services.dispatcher.tell_others = lambda address: self._bus.tell(NewOutput(address))
        jobs = [self._bus.publish(), self._bus.listen(self._hear)]
        if serves:
            jobs += [self._watch(), self.leases.whenever_held("(sweep)", self._sweep)]
        with services.engine.subscribed(self._pass_on):
            async with in_background(*jobs):
                yield
                self._bus.tell(Leaving())
                await self._bus.flush()

    def takes_requests(self, app: web.Application) -> None:
        app.middlewares.append(self._to_holder)

    def listens_at(self, url: str) -> None:
        everywhere = self._settings.http.host in ("0.0.0.0", "::")
        own = str(URL(url).with_host(socket.gethostname())) if everywhere else url
        self.leases.url = self._cluster.node_url or own

    async def recover(self) -> None:
        """Do nothing: the sweep recovers. Waking every session each second would swamp Temporal."""

    async def _sweep(self, lease: Lease) -> None:
        await sweep(self._store, self._runner, self._services.engine.host.name)

    async def _watch(self) -> None:
        """Keeps up with the database's state, and with the accounts that other nodes hold."""
        while True:
            for request, account in list(self._answering.values()):
                if account not in self.leases.held and request.transport:
                    request.transport.abort()  # a page then connects anew, and finds the holder
            try:
                await self._follow_others()
                self._reaches_database = True
            except StoreError:
                self._reaches_database = False
            await asyncio.sleep(0.5)

    async def _follow_others(self) -> None:
        healths, held = await read_health(self._store.database), await holders(self._store.database)
        for name, account in self._services.accounts.items():
            if name not in self.leases.held:
                account.health = healths.get(name, account.health)
                account.last_contact = held[name].last_contact if name in held else None

    def _last_contact(self, name: str) -> float | None:
        return account.last_contact if (account := self._services.accounts.get(name)) else None

    def _pass_on(self, signal: Signal) -> None:
        if not self._is_relaying:
            self._bus.tell(RemoteSignal.of(signal))

    def _wake_elsewhere(self, session: SessionId) -> bool:
        self._bus.tell(NewInput(session, node := self._placement.node_of(session)))
        return node is not None

    def _hear(self, node: str, news: News) -> None:
        match news:
            case NewInput():
                if not self._runner.wake_here(news.session) and news.node == self._name:
                    self._runner.ensure(news.session, signal=True)
            case Leaving():
                self._placement.forget(node)
            case NewOutput():
                self._services.dispatcher.wake_local(news.address)
            case RemoteSignal():
                self._placement.saw(news.session, node)
                if self._serves:
                    self._relay(news.arrived())

    def _relay(self, signal: Signal) -> None:
        self._is_relaying = True
        try:
            self._services.engine.publish(signal)
        finally:
            self._is_relaying = False

    @web.middleware
    async def _to_holder(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if not (account := account_of(request)) or account not in self._services.accounts:
            return await handler(request)
        if account in self.leases.held:
            self._answering[id(request)] = request, account
            try:
                return await handler(request)
            finally:
                del self._answering[id(request)]
        try:
            holder = (await holders(self._store.database)).get(account)
        except StoreError:
            holder = None
        if not holder or FORWARDED in request.headers:
            return unavailable()
        return await forward(request, holder.url)


def account_of(request: web.Request) -> str | None:
    """The account whose adapter must be listening in order to answer this."""
    if request.path in ("/chat/socket", "/chat/files"):
        return WEB
    return request.match_info.get("account") if request.path.startswith("/platforms/") else None


def unavailable() -> web.Response:
    text = "The node that holds this account cannot be reached just now. Try again.\n"
    return web.Response(status=503, text=text, headers={"Retry-After": "5"})


async def forward(request: web.Request, node_url: str) -> web.StreamResponse:
    """Pass a request on with its Host, Origin and credentials, for the lease holder to judge."""
    url = URL(node_url.rstrip("/") + request.raw_path, encoded=True)
    headers = [
        (name, value)
        for name, value in request.headers.items()
        if name.lower() not in (*_HOP_BY_HOP, "content-encoding", "expect")
        and not name.lower().startswith("sec-websocket-")
    ]
    headers.append((FORWARDED, "1"))
    try:
        async with aiohttp.ClientSession(timeout=_TIMEOUT, auto_decompress=False) as http:
            if request.headers.get("Upgrade", "").lower() == "websocket":
                async with http.ws_connect(url, headers=headers, heartbeat=10) as theirs:
                    return await _join(request, theirs)
            body = request.content if request.can_read_body else None
            async with http.request(
                request.method, url, headers=headers, data=body, allow_redirects=False
            ) as answer:
                kept = [(n, v) for n, v in answer.headers.items() if n.lower() not in _HOP_BY_HOP]
                return web.Response(status=answer.status, headers=kept, body=await answer.read())
    except (aiohttp.ClientError, TimeoutError) as error:
        text = "Cannot pass a request on to %s (%r). Check its `cluster.node_url`"
        log.warning(text, node_url, type(error))
        return unavailable()


async def _join(request: web.Request, theirs: _Socket) -> web.StreamResponse:
    await (ours := web.WebSocketResponse(heartbeat=20)).prepare(request)
    await asyncio.gather(_pump(ours, theirs), _pump(theirs, ours))
    return ours


async def _pump(source: _Socket, sink: _Socket) -> None:
    try:
        async for message in source:
            if message.type is aiohttp.WSMsgType.TEXT:
                await sink.send_str(message.data)
            elif message.type is aiohttp.WSMsgType.BINARY:
                await sink.send_bytes(message.data)
    except ConnectionError:
        pass
    finally:
        await sink.close()
