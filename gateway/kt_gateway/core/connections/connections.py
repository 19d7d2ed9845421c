"""People's connections to MCP servers, and the one-time links by which they make them."""

import hashlib
import secrets
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from pydantic import TypeAdapter
from yarl import URL

from kt_adapters import UserId
from kt_adapters.web import OPERATOR
from kt_engine.creature.creature import Creature
from kt_engine.errors import ConflictError, NotFoundError
from kt_engine.session.outputs import Output
from kt_engine.session.parties import Principal, PrincipalId
from kt_engine.store.database import Statement
from kt_engine.store.store import Store
from kt_engine.store.vault import Vault, VaultKey
from kt_engine.store.waits import NotWaitingError
from kt_engine.tools.mcp.calls import MetaCall
from kt_engine.tools.mcp.server import Server
from kt_engine.tools.mcp.settings import SERVICE_PREFIX, ServerSettings, is_secure
from kt_engine.util.text import LINK_PREFIX
from kt_gateway.config.http import Http
from kt_gateway.config.load import Config
from kt_gateway.config.schema import WEB
from kt_gateway.db.addresses import dm_address
from kt_gateway.db.connections import consent, disconnect
from kt_gateway.db.data_folder import DataFolder
from kt_gateway.db.people import People, first_person_id

if TYPE_CHECKING:
    from kt_engine.tools.mcp.oauth import OAuthClient

SHARED = "(shared)"
"""The owner of the connections that the operator makes for everyone."""
LINK_MINUTES = 30
FLOW_SECONDS = 3600

# These are the kinds of the vault's entries. `TOKENS` is the SDK's, and the rest are ours.
TOKENS = "tokens"
_LINK = "link"
_FLOW = "flow"
AWAITS_LINK = "awaits link"
"""Named by the ticket of a call that waits for the owner to connect."""
AWAITS_CONSENT = "awaits consent"
"""Named by the ticket of a call that has asked for consent. Its value is the room."""

CONNECTED, YES, NO = "(connected)", "yes", "no"
_USED_UP = "that link has expired or has been used. Ask for another with /connections"


@dataclass(frozen=True, slots=True)
class ConnectionHolder:
    """Whose connection it is, and the chat account by which they have asked for it."""

    owner: str
    """A person, or `SHARED`."""
    account: str
    user: UserId
    name: str


@dataclass(frozen=True, slots=True)
class Link:
    """It is stored: add fields only with defaults."""

    holder: ConnectionHolder
    server: str
    url: str
    site: str
    challenge: dict[str, str] | None = None


@dataclass(frozen=True, slots=True)
class ConnectionStatus:
    owner: str
    server: str
    has_lapsed: bool
    """Whether its tokens can no longer be refreshed."""
    scopes: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Flow:
    """A sign-in that a browser has begun."""

    url: str
    state: str
    cookie: str
    """The secret by which that browser is known when it comes back."""


_LINKS = TypeAdapter(Link)


def servers_of(creature: Creature) -> Iterator[Server]:
    for tool in creature.current().tools.values():
        if isinstance(tool, MetaCall):
            yield from tool.servers.values()


def servers_with_auth(creatures: Iterable[Creature]) -> list[ServerSettings]:
    every = (s.settings for own in creatures for kin in own.family() for s in servers_of(kin))
    return list({(s.name, s.url, s.auth): s for s in every if s.auth}.values())


class Connections:
    """Makes, lists and ends connections. All of its state is stored, so any process can go on."""

    def __init__(
        self, store: Store, config: Config, creatures: Callable[[], Iterable[Creature]]
    ) -> None:
        self.vault = Vault(store, DataFolder(config.data_dir).credentials_key)
        self._store = store
        self._creatures = creatures
        self._http = config.settings.http

    def listens_at(self, url: str) -> None:
        """With `port: 0`, the config does not say which port that is."""
        self._http = self._http.model_copy(update={"port": URL(url).port})

    @property
    def servers(self) -> list[ServerSettings]:
        return servers_with_auth(self._creatures())

    def client(self, owner: str, settings: ServerSettings, site: str = "") -> "OAuthClient":
        from kt_engine.tools.mcp.oauth import OAuthClient

        return OAuthClient(self.vault, owner, settings, site)

    async def operator(self, settings: ServerSettings | None = None) -> ConnectionHolder:
        """The operator connects a shared server for everyone, and any other for themselves."""
        if settings and settings.auth == "shared":
            return ConnectionHolder(SHARED, WEB, OPERATOR, "everyone")
        person = await People(self._store).person_of(WEB, OPERATOR)
        return ConnectionHolder(person or first_person_id(WEB, OPERATOR), WEB, OPERATOR, "Operator")

    async def listing(self, owner: str | None = None) -> list[ConnectionStatus]:
        """Lists one owner's connections, or with no owner, everyone's."""
        if not (stored := await self.vault.find(TOKENS, owner=owner)):
            return []
        from kt_engine.tools.mcp.oauth import status_of

        statuses = {
            k: status_of(v) for k, v in stored.items() if k.service.startswith(SERVICE_PREFIX)
        }
        return [
            ConnectionStatus(
                key.owner,
                key.service.removeprefix(SERVICE_PREFIX),
                status.state != "authorized",
                status.scopes,
            )
            for key, status in statuses.items()
        ]

    async def disconnecting(self, owner: str, server: str) -> list[Statement]:
        if all(connection.server != server for connection in await self.listing(owner)):
            raise NotFoundError(f"there is no connection to {server[:40]!r}")
        return disconnect(self._store, owner, SERVICE_PREFIX + server)

    def offer(
        self,
        holder: ConnectionHolder,
        settings: ServerSettings,
        challenge: dict[str, str] | None = None,
    ) -> tuple[str, Statement]:
        """Returns a link, and the row that makes it work. Raises `ConflictError` if none would."""
        site, code = site_for(self._http, holder.account), LINK_PREFIX + secrets.token_hex(16)
        link = Link(holder, settings.name, settings.url or "", site, challenge)
        key = VaultKey(holder.owner, settings.service, _LINK, _digest(code))
        row = self.vault.put(key, _LINKS.dump_json(link).decode(), LINK_MINUTES * 60)
        return f"{site}/connect/{code}", row

    async def link(self, code: str) -> Link:
        return (await self._find(_LINK, code))[2]

    async def begin(self, code: str) -> Flow:
        """Uses a link up, unless the server's sign-in cannot begin."""
        key, stored, link = await self._find(_LINK, code)
        cookie = secrets.token_urlsafe(32)
        url, state = await self._client_for(link).start(link.challenge, cookie)
        if not await self.vault.compare_and_set(key, stored, None):
            raise NotFoundError(_USED_UP)
        flow = VaultKey(key.owner, key.service, _FLOW, _digest(cookie))
        await self._store.database.commit(self.vault.put(flow, stored, FLOW_SECONDS))
        return Flow(url, state, cookie)

    async def finish(self, cookie: str, callback: str) -> Link:
        """Stores the tokens, and has the calls that wait for them go on. It can be repeated.

        `callback` is the path and query that the browser came back with.
        """
        key, _, link = await self._find(_FLOW, cookie)
        outcome, holder = NO, link.holder
        try:
            is_new = await self._client_for(link).finish(link.site + callback, cookie)
            if not await self.vault.get(key):  # They were erased or disconnected meanwhile.
                await self._store.database.commit(*disconnect(self._store, key.owner, key.service))
                raise NotFoundError(_USED_UP)
            outcome = CONNECTED
        finally:
            for waiting in await self.vault.find(AWAITS_LINK, owner=key.owner):
                if waiting.service == key.service:
                    await self.release(waiting.name, outcome, key.owner)
        if is_new and holder.account != WEB:  # No one else can use a link for the browser chat.
            text = (
                f"`{link.server}` is now connected. If that was not your doing, send"
                f" `!connections disconnect {link.server}`."
            )
            told = self._store.outbox.post(dm_address(holder.account, holder.user), Output(text))
            await self._store.database.commit(told)
        return link

    async def deciding(self, sender: Principal, ticket: str, *, agreed: bool) -> list[Statement]:
        """Records a person's answer to a request for consent, or their refusal to connect.

        Consent counts even when the call has stopped waiting, as a night's schedule will have.
        """
        kinds = (AWAITS_CONSENT,) if agreed else (AWAITS_CONSENT, AWAITS_LINK)
        for kind in kinds:
            for key, room in (await self.vault.find(kind, owner=sender.id, name=ticket)).items():
                rows = [self.vault.delete(key)]
                rows += [consent(key.owner, key.service, room)] if agreed else []
                if (wait := await self._store.waits.find(ticket)) and not wait.answer:
                    rows += self._store.waits.answering(wait, YES if agreed else NO, sender)
                return rows
        raise NotFoundError("that question is for someone else, or has been answered")

    async def release(self, ticket: str, text: str, owner: str) -> None:
        if wait := await self._store.waits.find(ticket):
            with suppress(NotWaitingError):
                await self._store.waits.answer(wait, text, Principal("person", PrincipalId(owner)))

    async def _find(self, kind: str, secret: str) -> tuple[VaultKey, str, Link]:
        for key, stored in (await self.vault.find(kind, name=_digest(secret))).items():
            return key, stored, _LINKS.validate_json(stored)
        raise NotFoundError(_USED_UP)

    def _client_for(self, link: Link) -> "OAuthClient":
        wanted = link.server, link.url, "shared" if link.holder.owner == SHARED else "per_person"
        for settings in self.servers:
            if (settings.name, settings.url, settings.auth) == wanted:
                return self.client(link.holder.owner, settings, link.site)
        raise NotFoundError(f"{link.server} has been changed or removed since that link was made")


def site_for(http: Http, account: str) -> str:
    """The address at which the browsers of an account's people reach the gateway."""
    host = f"[{http.host}]" if ":" in http.host else http.host
    site = http.public_url or (f"http://{host}:{http.port}" if account == WEB else "")
    if not is_secure(site):
        raise ConflictError(
            "the gateway has no address that a sign-in can come back to. Its operator must set"
            " `http.public_url` to an https address, or to http://localhost:PORT if every browser"
            " is on its machine"
        )
    return site.rstrip("/")


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
