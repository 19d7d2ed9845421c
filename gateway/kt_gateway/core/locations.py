"""Tells a creature's own code where a turn is answered."""

from collections.abc import Mapping

from kt_adapters import ChatId, OpensDms, Place
from kt_engine.session.parties import Address
from kt_engine.tools.context import Location
from kt_gateway.core.account import Account
from kt_gateway.db.addresses import target_of
from kt_gateway.db.hosts import TERMINAL


def locate(accounts: Mapping[str, Account], address: Address | None) -> Location:
    """Gives the ids that the platform knows today."""
    if not address or not (account := accounts.get(address.outlet)):
        return Location()
    name = "terminal" if account.name == TERMINAL else account.name
    platform = account.policy.type or name
    if not isinstance(place := target_of(address), Place):
        if isinstance(account.adapter, OpensDms):  # Only the platform knows this DM's id.
            return Location(platform, account=name)
        place = Place(ChatId(place))
    place = account.moves.theirs(place)
    return Location(platform, place.chat, place.thread, name)
