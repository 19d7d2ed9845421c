"""Each creature's awareness and ambient setting on a route. The route's own wins."""

from collections.abc import Mapping
from dataclasses import dataclass

from kt_engine.creature.creature import Creature
from kt_engine.creature.presence import Ambient, Awareness
from kt_gateway.config.schema import Route


@dataclass(frozen=True, slots=True)
class Presence:
    awareness: Awareness
    ambient: Ambient | None


def presence_of(creature: Creature, route: Route) -> Presence:
    ambient = route.ambient or creature.ambient
    awareness = creature.awareness if route.awareness is None else route.awareness
    if ambient and ambient.enabled:  # it cannot join in without listening
        return Presence(max(awareness, Awareness.CONVERSATION), ambient)
    return Presence(awareness, None)


def keenest(route: Route, creatures: Mapping[str, Creature]) -> Awareness:
    return max(presence_of(creatures[name], route).awareness for name in route.creature)
