"""/api/creatures"""

from kt_engine.creature.creature import Creature
from kt_gateway.web.api.call import ApiCall
from kt_gateway.web.api.questions import creatures_of, require_creature
from kt_gateway.web.api.shapes import BY_NAME, Page, Paging, View


class CreatureView(View):
    name: str
    description: str
    model: str | None
    """Its name under `models`."""
    tools: list[str]
    require_approval: list[str]
    can_fork: bool


async def list_creatures(call: ApiCall, query: Paging) -> Page[CreatureView]:
    """List the creatures, by name."""
    creatures, after = call.services.engine.creatures, BY_NAME.read(query) or ""
    later = sorted(name for name in creatures_of(call.services, call.caller) if name > after)
    names, more = BY_NAME.cut(later, query, str)
    return Page(items=[_view(creatures[name]) for name in names], next=more)


async def get_creature(call: ApiCall, creature: str) -> CreatureView:
    """Show a creature."""
    require_creature(call.services, creature, call.caller)
    return _view(call.services.engine.creatures[creature])


def _view(creature: Creature) -> CreatureView:
    return CreatureView(
        name=creature.name,
        description=creature.description,
        model=creature.model if isinstance(creature.model, str) else None,
        tools=list(creature.current().tools),
        require_approval=list(creature.require_approval),
        can_fork=creature.fork_enabled,
    )
