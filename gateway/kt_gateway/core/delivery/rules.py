"""What delivery takes from the config."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

from kt_engine.session.parties import Address
from kt_gateway.config.destinations import Callback
from kt_gateway.core.routing import Router


@dataclass(frozen=True, slots=True)
class DeliveryRules:
    router: Router
    accounts: Collection[str]
    callbacks: Mapping[Address, Callback]
    own_secret: Callable[[], str]
    retry_seconds: float
    config_lag: float = 0
    """For how many seconds an account that is unknown here may be known to another node."""
