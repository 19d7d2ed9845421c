"""One bot account: its adapter, its rules and the state of its link."""

from collections.abc import Callable
from dataclasses import dataclass

from kt_adapters import Adapter, Setup
from kt_adapters.web import OPERATOR, WebAdapter
from kt_engine.store.database import Database
from kt_gateway.config.load import Config
from kt_gateway.config.schema import WEB, Policy
from kt_gateway.config.who import roles_in
from kt_gateway.tables.health import Health, read_health
from kt_gateway.tables.moves import Moves


@dataclass(slots=True)
class Account:
    name: str
    adapter: Adapter
    policy: Policy
    roles: frozenset[str]
    """Those that the config names."""
    moves: Moves
    health: Health
    last_contact: float | None = None


async def open_accounts(
    config: Config,
    database: Database,
    browser: WebAdapter,
    menu: dict[str, str],
    perceives: Callable[[str], bool],
) -> dict[str, Account]:
    healths = await read_health(database)

    async def account(name: str, adapter: Adapter, policy: Policy) -> Account:
        moves, health = await Moves.load(database, name), healths.get(name, Health())
        return Account(name, adapter, policy, _roles(config, name, policy), moves, health)

    accounts = {}
    for name, given in config.accounts.items():
        public_url = config.settings.http.public_url
        request_url = public_url and f"{public_url.rstrip('/')}/platforms/{name}"
        setup = Setup(
            given.settings, menu, _roles(config, name, given.policy), perceives(name), request_url
        )
        accounts[name] = await account(name, given.spec.build(setup), given.policy)
    operator_only = Policy(owners=frozenset([OPERATOR]), pacing=False)
    return accounts | {WEB: await account(WEB, browser, operator_only)}


def _roles(config: Config, account: str, policy: Policy) -> frozenset[str]:
    rules = [policy.allow, policy.block, policy.owners, policy.who_approves]
    rules.append(config.settings.budgets.exempt or frozenset())
    for route in config.settings.routes:
        if not route.platform or account in route.platform:
            rules += [route.who or frozenset(), *route.commands.values()]
    return roles_in(frozenset().union(*rules))
