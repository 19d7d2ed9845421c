"""An account as delivery sees it: its rules, and the pacing of its platform's calls."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Callable, Collection, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from kt_adapters import ChatId, Limits, OpensDms, Pings, Place, Rate
from kt_engine.session.parties import Address
from kt_engine.store.store import Store
from kt_engine.util.clock import Clock
from kt_gateway.config.destinations import Callback
from kt_gateway.config.who import roles_in
from kt_gateway.core.account import Account
from kt_gateway.core.delivery.speaker import Speaker
from kt_gateway.core.leases import Lease
from kt_gateway.core.rate_limiter import RateLimiter
from kt_gateway.core.routing import Router
from kt_gateway.db.addresses import Origin, target_of
from kt_gateway.db.parts import Parts
from kt_gateway.db.room_log import RoomLog

_SPARE = 0.7  # signs of work and runs' posts may use this much of a rate. Replies get the rest
_SIGNS = Rate(50, 1)  # even with no pacing: those of a thousand turns would take a whole core


@dataclass(frozen=True, slots=True)
class _Hold:
    since: float
    until: float

    def left(self, now: float) -> float:
        """Nothing is left if the clock has been set back to before it began."""
        return self.until - now if self.since <= now < self.until else 0


class Pacer:
    """Keeps an account's calls within its platform's rates, and honours a 429."""

    def __init__(self, limits: Limits, clock: Clock, *, enabled: bool) -> None:
        def windows(rate: Rate | None) -> RateLimiter[Place | None]:
            return RateLimiter(rate if enabled else None, clock)

        self._clock = clock
        self._chats = {True: windows(limits.per_dm), False: windows(limits.per_room)}
        self._overall = windows(limits.overall)
        self._chat_posts = {True: windows(limits.per_dm), False: windows(limits.per_room)}
        self._overall_posts = windows(limits.overall)
        self._post_queue = asyncio.Lock()
        self._signs = RateLimiter[None](_SIGNS, clock)
        self._per_thread = limits.rates_per_thread
        self._queue = asyncio.Lock()
        self._held: dict[Place, _Hold] = {}

    def hold(self, place: Place, seconds: float) -> None:
        chat, now = self._key(place), self._clock.now()
        self._held = {other: hold for other, hold in self._held.items() if hold.left(now)}
        self._held[chat] = _Hold(now, now + max(self.held_for(chat), seconds))

    def held_for(self, place: Place) -> float:
        hold = self._held.get(self._key(place))
        return hold.left(self._clock.now()) if hold else 0

    def allow_preview(self, place: Place, private: bool) -> bool:
        """Says whether a preview fits the rates. Its calls must still go through `call`."""
        return not self._chats[private].wait(self._key(place), _SPARE) and self._allow_sign(place)

    def allow_typing(self, place: Place) -> bool:
        """It counts against the account's rate, and not the chat's."""
        if allowed := self._allow_sign(place):
            self._overall.count(None)
        return allowed

    def spacing(self, private: bool) -> float:
        """The pause between previews that spreads them over a chat's whole window."""
        rate = self._chats[private].rate
        return rate.seconds / max(rate.calls * _SPARE, 1) if rate else 0

    async def room_for_post(self, place: Place, private: bool) -> None:
        """Waits until a call that no one waits for leaves room for replies. It goes on to `call`.

        Posts are also counted here, or all that wait would be let through to the same free slot.
        """
        chat, calls, posts = self._key(place), self._chats[private], self._chat_posts[private]
        while True:
            async with self._post_queue:
                while wait := self._overall_posts.wait(None, _SPARE):
                    await self._clock.sleep(wait)
                wait = max(self.held_for(chat), calls.wait(chat, _SPARE), posts.wait(chat, _SPARE))
                if not wait:
                    self._overall_posts.count(None)
                    return posts.count(chat)
            await self._clock.sleep(wait)

    @asynccontextmanager
    async def call(self, place: Place, private: bool) -> AsyncIterator[None]:
        """Wait for room, and keep it for the block: the platform may see the call at any point."""
        chat, windows = self._key(place), self._chats[private]
        while True:
            async with self._queue:
                while wait := self._overall.wait(None):
                    await self._clock.sleep(wait)
                if not (wait := max(self.held_for(chat), windows.wait(chat))):
                    break
            await self._clock.sleep(wait)
        with self._overall.reserved(None), windows.reserved(chat):
            yield

    def _allow_sign(self, place: Place) -> bool:
        if self.held_for(place) or self._overall.wait(None, _SPARE) or self._signs.wait(None):
            return False
        self._signs.count(None)
        return True

    def _key(self, place: Place) -> Place:
        return place if self._per_thread else Place(place.chat)


@dataclass(frozen=True, slots=True)
class DeliveryRules:
    router: Router
    accounts: Collection[str]
    callbacks: Mapping[Address, Callback]
    own_secret: Callable[[], str]
    retry_seconds: float
    config_lag: float = 0
    """For how many seconds an account that is unknown here may be known to another node."""
    speaker: Speaker | None = None


@dataclass(frozen=True, slots=True)
class Outlet:
    account: Account
    pacer: Pacer
    lease: Lease
    rules: Callable[[], DeliveryRules]
    unanswered: Counter[str] = field(default_factory=Counter)
    """By a part's key, how many of this process's sends of it got no answer."""

    @property
    def store(self) -> Store:
        return self.lease.store

    @property
    def parts(self) -> Parts:
        return Parts(self.store.database)

    @property
    def room_log(self) -> RoomLog:
        return RoomLog(self.store)

    async def place(self, address: Address) -> Place:
        """Returns an address's place, with the ids that the platform uses now."""
        target, adapter = target_of(address), self.account.adapter
        if isinstance(target, Place):
            return self.account.moves.theirs(target)
        return await adapter.dm(target) if isinstance(adapter, OpensDms) else Place(ChatId(target))

    def pings(self, origin: Origin | None) -> Pings:
        route = origin and self.rules().router.match(self.account.name, origin.standing)
        return Pings(roles_in(route.may_ping), "*" in route.may_ping) if route else Pings()
