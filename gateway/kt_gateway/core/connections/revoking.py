"""Revokes the tokens of connections that have ended, and ends those of people who are shut out."""

import asyncio
import logging
from collections.abc import Mapping
from importlib import import_module

from kt_adapters import UserId
from kt_engine.store.store import Store
from kt_engine.store.vault import VaultEntry
from kt_engine.tools.mcp.settings import SERVICE_PREFIX
from kt_gateway.config.schema import Policy
from kt_gateway.config.who import AccessSubject, users_in
from kt_gateway.core.access import is_allowed
from kt_gateway.core.connections.connections import TOKENS, Connections
from kt_gateway.db.connections import disconnect
from kt_gateway.db.people import People

log = logging.getLogger(__name__)

_RETRY_FOR_SECONDS = 86400


async def revoke_retired(store: Store, connections: Connections) -> None:
    """An entry is deleted once it is revoked, or its server has not taken that for a day."""
    for entry in await connections.vault.retired():
        problem = await _revoke(entry, connections)
        if problem and store.clock.now() < entry.retired_at + _RETRY_FOR_SECONDS:
            continue
        if problem:
            log.warning(
                "Tokens for %s are deleted, but not revoked: %s", entry.key.service, problem
            )
        await store.database.commit(connections.vault.delete(entry.key, entry.retired_at))


async def _revoke(entry: VaultEntry, connections: Connections) -> str | None:
    key = entry.key
    if not (entry.value and key.kind == TOKENS and key.service.startswith(SERVICE_PREFIX)):
        return None
    await asyncio.to_thread(import_module, "kt_engine.tools.mcp.oauth")
    from kt_engine.tools.mcp.oauth import SignInError, revoke

    try:
        await revoke(entry.value, connections.servers)
    except SignInError as error:
        return str(error)
    return None


async def disconnect_shut_out(
    store: Store, connections: Connections, policies: Mapping[str, Policy]
) -> None:
    """Ends the connections and links of each person whom the config lets in by no account."""
    people = People(store)
    for owner in await connections.vault.owners():
        users = [user.partition(":")[::2] for user in await people.users_of(owner)]
        ways_in = [
            await _may_be_let_in(policies.get(account), people, account, UserId(user))
            for account, user in users
        ]
        if ways_in and not any(ways_in):
            await store.database.commit(*disconnect(store, owner))


async def _may_be_let_in(policy: Policy | None, people: People, account: str, user: UserId) -> bool:
    """Whether a rule for a chat or a role covers them is known only when they write."""
    if not policy:  # The account may have been renamed.
        return True
    who, rules = AccessSubject(user, (), private=False), policy.allow | policy.owners
    if len(users_in(rules)) < len(rules):
        return not who.matches(policy.block)
    return await is_allowed(policy, people, account, who)
