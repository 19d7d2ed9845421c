"""Who is in the terrarium, and what each is seen to do."""

from collections.abc import Iterable, Iterator, Mapping

from pydantic import BaseModel

from kt_engine.creature.creature import Creature
from kt_gateway.web.studio.scene.activity import State, foremost
from kt_gateway.web.studio.scene.watch import CreatureActivity


class Character(BaseModel):
    id: str
    """As the engine names it: `helper`, `desk/writer`, `helper/explore`."""
    name: str
    creature: str
    """Whom a chat with it reaches: for a team's member, the team."""
    state: State
    words: str
    turns: int
    to: list[str]
    """The ids of those whom it speaks to."""
    subagents: list["Character"]
    """Those at work."""


def characters(
    creatures: Iterable[Creature], doings: Mapping[str, CreatureActivity]
) -> list[Character]:
    found = []
    for creature in creatures:
        # A team's own session is its first member's.
        first, *others = creature.team or [creature]
        found.append(_character(first, doings, also=creature))
        found += [_character(member, doings) for member in others]
    return found


def _character(
    creature: Creature, doings: Mapping[str, CreatureActivity], also: Creature | None = None
) -> Character:
    # A background job is the work of whoever began it. A summariser's is no one's.
    names = {name for own in (creature, also or creature) for name in (own.name, own.job_name)}
    own = [doings[name] for name in sorted(names) if name in doings]
    turns = [activity for some in own for activity in some.turns]
    shown = foremost([*turns, *(activity for some in own for activity in some.moments)])
    spoken_to = shown.names if shown.state is State.SPEAKING else ()
    return Character(
        id=creature.name,
        name=creature.name.rpartition("/")[2],
        creature=creature.family_name,
        state=shown.state,
        words=str(shown),
        turns=len(turns),
        to=[_id_of(name, creature) for name in spoken_to],
        subagents=list(_at_work(creature, doings)),
    )


def _id_of(name: str, speaker: Creature) -> str:
    child = f"{speaker.name}/{name}"
    is_child = any(subagent.name == child for subagent in speaker.subagents)
    return child if is_child else f"{speaker.family_name}/{name}"


def _at_work(parent: Creature, doings: Mapping[str, CreatureActivity]) -> Iterator[Character]:
    """At any depth, as one list."""
    for subagent in parent.subagents:
        character = _character(subagent, doings)
        if character.turns:
            yield character.model_copy(update={"subagents": []})
        yield from character.subagents
