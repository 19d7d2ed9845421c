"""How the gateway tells its operators of its own trouble."""

from collections.abc import Mapping, Sequence

from kt_engine.session.parties import Address
from kt_gateway.config.destinations import Destination
from kt_gateway.config.who import users_in
from kt_gateway.core.account import Account
from kt_gateway.db.addresses import address_of, dm_address


def owner_addresses(account: Account) -> list[Address]:
    return [dm_address(account.name, user) for user in users_in(account.policy.owners)]


def operator_addresses(
    notify: Sequence[Destination], accounts: Mapping[str, Account]
) -> list[Address]:
    if notify:
        return [address_of(destination.account, destination.place) for destination in notify]
    return [address for account in accounts.values() for address in owner_addresses(account)]


def literal(text: str) -> str:
    """Someone's words as inline code, where they can be no link, ping or markup."""
    return "`" + (" ".join(text.replace("`", "'").split()) or " ") + "`"
