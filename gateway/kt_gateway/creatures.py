"""Loads the creatures that a config names, for life in a chat."""

from kt_engine.creature.creature import Creature
from kt_engine.creature.load import load_creature
from kt_engine.creature.locate import locate
from kt_engine.errors import ConfigError
from kt_engine.models.catalog import Models
from kt_gateway.config.load import Config
from kt_gateway.delivery.silence import MARKER

_CHAT_PROMPT = (
    "Each message starts with a line in brackets that gives its time and sender. Do not write such"
    f" lines yourself. Use Markdown. If no reply is called for, answer just {MARKER}."
)


def load_creatures(config: Config, models: Models) -> dict[str, Creature]:
    creatures = {}
    for name, reference in config.creatures.items():
        try:
            file = locate(reference, config.folder)
        except ConfigError as error:
            raise config.document.error(("creatures", name), error) from None
        creatures[name] = load_creature(file, models, name=name, host_prompt=_CHAT_PROMPT)
    try:
        models.check()
    except ConfigError as error:
        raise config.document.error(("models",), error) from None
    return creatures
