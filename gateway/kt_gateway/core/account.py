"""One bot account: its adapter, its rules and the state of its link."""

from dataclasses import dataclass

from kt_adapters import Adapter
from kt_gateway.config.schema import Policy
from kt_gateway.db.health import Health
from kt_gateway.db.moves import Moves


@dataclass(slots=True)
class Account:
    name: str
    adapter: Adapter
    policy: Policy
    roles: frozenset[str]
    """The platform roles that the config names."""
    moves: Moves
    health: Health
    last_contact: float | None = None
    built_from: object = None
    """The settings that its adapter was made from. A reload reconnects only if they change."""
