"""A gateway and any number of terminals share one database, and each keeps to its own work."""

import copy
from collections.abc import Callable
from dataclasses import dataclass

from kt_engine.session.parties import Address
from kt_engine.store.database import Value
from kt_engine.store.store import Store
from kt_engine.store.waits import WaitingCall, Waits
from kt_engine.turn.host import Host

HOST = "gateway"
TERMINAL = "(terminal)"
"""The account of all terminals. No platform's can have this name."""
TERMINAL_HOST = "terminal"

Owns = Callable[[Address | None], bool]


def is_gateways(address: Address | None) -> bool:
    return not address or address.outlet != TERMINAL


@dataclass(frozen=True, slots=True)
class Hosting:
    """How a process differs from the gateway."""

    owns: Owns = is_gateways
    adapt: Callable[[Host], Host] = lambda host: host

    def share_of(self, store: Store) -> Store:
        """Whoever answers a waiting call runs its turn, so a host must see only its own."""
        share = copy.copy(store)
        share.waits = _OwnWaits(store, self.owns)
        return share


class _OwnWaits(Waits):
    def __init__(self, store: Store, owns: Owns) -> None:
        super().__init__(store.database, store.clock, store.inbox)
        self._owns = owns

    async def _select(self, condition: str, *values: Value) -> list[WaitingCall]:
        waits = await super()._select(condition, *values)
        return [wait for wait in waits if self._owns(wait.address)]
