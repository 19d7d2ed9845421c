"""All that can be known to be wrong with a config without a network."""

from collections.abc import Mapping
from dataclasses import replace

from kt_engine.creature.creature import Creature
from kt_engine.models.catalog import Models
from kt_gateway.app.creatures import load_creatures, router_for
from kt_gateway.app.tracing.settings import tracing_settings
from kt_gateway.chat.commands.registry import menu_of
from kt_gateway.config.load import Config
from kt_gateway.core.account import Account
from kt_gateway.db.data_folder import key_in_environment
from kt_gateway.schedules.configured import check_schedules
from kt_gateway.webhooks.routes import check_webhooks


def check(
    config: Config, models: Models, accounts: Mapping[str, Account] = {}
) -> dict[str, Creature]:
    creatures = load_creatures(config, models, accounts)
    menu = menu_of(creatures.values())
    for index, route in enumerate(config.settings.routes):
        for name in route.commands:
            config.require(name, menu, "command", "routes", index, "commands", name)
    check_schedules(config, creatures)
    check_webhooks(config)
    tracing_settings()
    key_in_environment()
    require_prices(config, creatures, models)
    for account in config.accounts:
        creatures |= _fitted_to_menu(config, account, creatures)
    return creatures


def _fitted_to_menu(
    config: Config, account: str, creatures: Mapping[str, Creature]
) -> dict[str, Creature]:
    """Returns, each with a warning, the creatures whose skills overflow the account's menu."""
    if not (size := config.accounts[account].spec.menu_size):
        return {}
    routed = [
        creatures[name] for route in router_for(config).on(account) for name in route.creature
    ]
    left_out, warned = list(menu_of(routed))[size:], {}
    for creature in routed:
        if not (names := [name for name in left_out if name in creature.commands]):
            continue
        full = f"its menu holds {size} commands, and has no room for {creature.name}'s"
        full += f" /{', /'.join(names)}"
        if not all(creature.commands[name].is_implied for name in names):
            fix = "Remove some, or give the creatures an account each"
            raise config.document.error(("platforms", account), f"{full}. {fix}")
        fix = "They work when typed. To choose which are listed, name those under `commands`"
        warning = str(config.document.error(("platforms", account), f"{full}. {fix}"))
        warned[creature.name] = replace(creature, skipped=(*creature.skipped, warning))
    return warned


def require_prices(config: Config, creatures: Mapping[str, Creature], models: Models) -> None:
    """A cap on money would never be reached by a model whose cost is not known."""
    in_money = config.settings.budgets.in_money
    used = {name for own in creatures.values() for kin in own.family() for name in kin.model_names}
    for key, service in (("speech", config.settings.speech), ("images", config.settings.images)):
        if in_money and service and not service.tariff.is_known:
            problem = f"`budgets` caps money, but no price is known for `{service.model}`"
            raise config.document.error((key,), f"{problem}. Give it a `price`, or 0 if it is free")
    # A chat may choose any model of the config's, and any may fall back on another.
    for name in sorted({*used, *config.models}) if in_money else ():
        for member in models.chain(name):
            if models.facts(member).cost is None:
                raise config.document.error(
                    ("budgets", in_money[0]),
                    f"this caps money, but no price is known for the model `{member}`. Give it"
                    " `price: {input: 2.5, output: 10}`, in US dollars per million tokens, or"
                    " `price: 0` if it is free",
                )
