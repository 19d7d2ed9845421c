"""All that can be known to be wrong with a config without a network."""

from kt_engine.creature.creature import Creature
from kt_engine.models.catalog import Models
from kt_gateway.app.creatures import load_creatures
from kt_gateway.chat.commands.registry import MENU
from kt_gateway.config.load import Config
from kt_gateway.core.budgets.check import require_prices
from kt_gateway.core.services import Later
from kt_gateway.schedules.configured import check_schedules
from kt_gateway.webhooks.routes import check_webhooks


def check(config: Config, models: Models, later: Later | None = None) -> dict[str, Creature]:
    for index, route in enumerate(config.settings.routes):
        for name in route.commands:
            config.require(name, MENU, "command", "routes", index, "commands", name)
    creatures = load_creatures(config, models, later or Later())
    check_schedules(config, creatures)
    check_webhooks(config)
    require_prices(config, creatures, models)
    return creatures
