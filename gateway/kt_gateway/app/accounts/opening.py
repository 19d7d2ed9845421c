"""Makes the accounts that a config names."""

from collections.abc import Mapping

from kt_adapters import Adapter, Setup
from kt_engine.creature.creature import Creature
from kt_engine.store.database import Database
from kt_gateway.app.creatures import router_for
from kt_gateway.chat.commands.registry import MENU
from kt_gateway.chat.rooms.presence import keenest
from kt_gateway.config.load import Config
from kt_gateway.config.schema import WEB, Policy
from kt_gateway.config.who import roles_in
from kt_gateway.core.account import Account
from kt_gateway.db.health import Health, read_health
from kt_gateway.db.moves import Moves


async def open_accounts(
    config: Config, creatures: Mapping[str, Creature], database: Database, browser: Adapter
) -> dict[str, Account]:
    """None of them has used the network yet."""
    healths, accounts = await read_health(database), {}

    async def add(name: str, adapter: Adapter, policy: Policy, wiring: object = None) -> None:
        moves, health = await Moves.load(database, name), healths.get(name, Health())
        roles = roles_named(config, name, policy)
        accounts[name] = Account(name, adapter, policy, roles, moves, health, wiring=wiring)

    for name, given in config.accounts.items():
        public_url, roles = config.settings.http.public_url, roles_named(config, name, given.policy)
        request_url = public_url and f"{public_url.rstrip('/')}/platforms/{name}"
        perceives = any(keenest(route, creatures) for route in router_for(config).on(name))
        adapter = given.spec.build(Setup(given.settings, MENU, roles, perceives, request_url))
        own = {key: getattr(given.settings, key) for key in given.spec.settings.model_fields}
        await add(
            name, adapter, given.policy, (given.spec, own, roles, perceives, given.policy.pacing)
        )
    await add(WEB, browser, config.policies[WEB])
    return accounts


def roles_named(config: Config, account: str, policy: Policy) -> frozenset[str]:
    rules = [policy.allow, policy.block, policy.owners, policy.who_approves]
    rules.append(config.settings.budgets.exempt or frozenset())
    for route in config.settings.routes:
        if not route.platform or account in route.platform:
            rules += [route.who or frozenset(), *route.commands.values()]
    return roles_in(frozenset().union(*rules))
