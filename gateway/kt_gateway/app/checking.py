"""All that can be known to be wrong with a config without a network."""

from collections.abc import Mapping

from kt_engine.creature.creature import Creature
from kt_engine.models.catalog import Models
from kt_gateway.app.creatures import load_creatures
from kt_gateway.chat.commands.registry import MENU
from kt_gateway.config.budgets import SCOPES
from kt_gateway.config.load import Config
from kt_gateway.schedules.configured import check_schedules
from kt_gateway.webhooks.routes import check_webhooks


def check(config: Config, models: Models) -> dict[str, Creature]:
    for index, route in enumerate(config.settings.routes):
        for name in route.commands:
            config.require(name, MENU, "command", "routes", index, "commands", name)
    creatures = load_creatures(config, models)
    check_schedules(config, creatures)
    check_webhooks(config)
    require_prices(config, creatures, models)
    return creatures


def require_prices(config: Config, creatures: Mapping[str, Creature], models: Models) -> None:
    """A cap on money would never be reached by a model whose cost is not known."""
    budgets = config.settings.budgets
    in_money = [s for s in SCOPES if any(cap.unit == "usd" for cap in budgets.caps(s))]
    used = {name for own in creatures.values() for kin in own.family() for name in kin.model_names}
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
