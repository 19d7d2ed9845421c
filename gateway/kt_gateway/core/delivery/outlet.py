"""An account and the config, as delivery sees them."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field

from kt_adapters import ChatId, OpensDms, Pings, Place
from kt_engine.session.parties import Address
from kt_engine.store.store import Store
from kt_gateway.config.destinations import Callback
from kt_gateway.config.who import roles_in
from kt_gateway.core.account import Account
from kt_gateway.core.delivery.pacer import Pacer
from kt_gateway.core.leases import Lease
from kt_gateway.core.routing import Router
from kt_gateway.db.addresses import Origin, target_of
from kt_gateway.db.parts import Parts
from kt_gateway.db.room_log import RoomLog


@dataclass(frozen=True, slots=True)
class DeliveryRules:
    router: Router
    accounts: Collection[str]
    callbacks: Mapping[Address, Callback]
    own_secret: Callable[[], str]
    retry_seconds: float
    config_lag: float = 0
    """For how many seconds an account that is unknown here may be known to another node."""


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
        """By the ids that the platform knows now."""
        target, adapter = target_of(address), self.account.adapter
        if isinstance(target, Place):
            return self.account.moves.theirs(target)
        return await adapter.dm(target) if isinstance(adapter, OpensDms) else Place(ChatId(target))

    def pings(self, origin: Origin | None) -> Pings:
        route = origin and self.rules().router.match(self.account.name, origin.standing)
        return Pings(roles_in(route.may_ping), "*" in route.may_ping) if route else Pings()
