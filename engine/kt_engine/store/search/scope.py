"""What a search may reach."""

from dataclasses import dataclass
from typing import Self

from kt_engine.session.parties import Audience, SessionId
from kt_engine.store.database import Statement, Value
from kt_engine.store.sessions import IN_REACH

_IN_A_STRETCH = (
    "EXISTS (SELECT 1 FROM stretches t WHERE t.session = p.session AND t.fate = '{}'"
    " AND p.position BETWEEN t.first_position AND t.last_position)"
)
UNDONE = f"(p.undoable = 1 AND {_IN_A_STRETCH.format('undone')})"
_MERGED = _IN_A_STRETCH.format("merged")


@dataclass(frozen=True, slots=True)
class SearchScope:
    audiences: tuple[Audience, ...] | None
    """None for everyone's."""
    session: SessionId | None = None
    creature: str | None = None
    """With its sub-agents."""
    whole_log: bool = True
    """Whether to include what was undone, unmerged forks, and the sessions of sub-agents."""
    asker: SessionId | None = None
    """The session that searches, which finds its own words even if it is a fork."""

    @classmethod
    def everything(cls) -> Self:
        return cls(None)

    @classmethod
    def of_audience(cls, audience: Audience) -> Self:
        return cls((audience,))

    @classmethod
    def of_session(cls, session: SessionId) -> Self:
        """Its own events, and not those that a fork has from its parent."""
        return cls(None, session)

    @classmethod
    def of_conversation(
        cls, readable: tuple[Audience, ...] | None, creature: str, asker: SessionId | None
    ) -> Self:
        """What a creature, or someone talking to it, may find from there."""
        family = creature.partition("/")[0]
        return cls(readable, creature=family, whole_log=False, asker=asker)

    def condition(self) -> Statement:
        """On `passages p` and `sessions s`."""
        parts = [of_audiences(self.audiences), Statement(f"s.{IN_REACH}")]
        if self.session is not None:
            parts.append(Statement("s.id = ?", [self.session]))
        if self.creature is not None:
            # "0" follows "/". Unlike a substring, a range is something that a planner can weigh.
            sql = "(s.creature = ? OR s.creature >= ? AND s.creature < ?)"
            parts.append(Statement(sql, [self.creature + end for end in ("", "/", "0")]))
        if not self.whole_log:
            sql = f"(s.parent IS NULL OR s.id = ? OR {_MERGED}) AND NOT {UNDONE}"
            parts.append(Statement(sql, [self.asker]))
        values = [value for part in parts for value in part.values]
        return Statement(" AND ".join(part.sql for part in parts), values)


def of_audiences(audiences: tuple[Audience, ...] | None) -> Statement:
    """A condition on any table that has an audience."""
    if audiences is None:
        return Statement("TRUE")
    values: list[Value] = [part for audience in audiences for part in (audience.kind, audience.id)]
    any_of = " OR ".join(["(audience_kind = ? AND audience_id = ?)"] * len(audiences))
    return Statement(f"({any_of or 'FALSE'})", values)
