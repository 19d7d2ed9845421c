"""What a search may reach."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from kt_engine.session.parties import Audience, SessionId, family_of
from kt_engine.store.database import Statement, Value, placeholders
from kt_engine.store.log import NO_END
from kt_engine.store.sessions import IN_REACH

_IN_A_STRETCH = (
    "EXISTS (SELECT 1 FROM stretches t WHERE t.session = p.session AND t.fate = '{}'"
    " AND p.position BETWEEN t.first_position AND t.last_position)"
)
UNDONE = f"(p.undoable = 1 AND {_IN_A_STRETCH.format('undone')})"
_MERGED = _IN_A_STRETCH.format("merged")
_WAS_SAID = """
(SELECT kind FROM events WHERE id = p.id) IN ('message_heard', 'model_answered') AND NOT EXISTS (
    SELECT 1 FROM events WHERE session = p.session AND position = p.position + 1
    AND kind LIKE 'tool%'
)"""
_COUNTED = 1000  # sessions


@dataclass(frozen=True, slots=True)
class Stretch:
    sessions: tuple[SessionId, ...]
    """A session, with its parent if it is a fork."""
    first: int
    last: int = NO_END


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
    only_said: bool = False
    """Whether it has only messages and the answers to them, and nothing of tools."""
    in_view: Stretch | None = None
    """What the asker has before it, and need not find."""

    @classmethod
    def of_session(cls, session: SessionId) -> Self:
        """Its own events, and not those that a fork has from its parent."""
        return cls(None, session)

    @classmethod
    def of_conversation(
        cls, readable: tuple[Audience, ...] | None, creature: str, asker: SessionId | None
    ) -> Self:
        """What a creature, or someone talking to it, may find from there."""
        family = family_of(creature)
        return cls(readable, creature=family, whole_log=False, asker=asker)

    def condition(self) -> Statement:
        """On `passages p` and `sessions s`."""
        parts = [self._of_sessions()]
        if not self.whole_log:
            sql = f"(s.parent IS NULL OR s.id = ? OR {_MERGED}) AND NOT {UNDONE}"
            parts.append(Statement(sql, [self.asker]))
        if view := self.in_view:
            sql = f"p.session IN ({placeholders(view.sessions)}) AND p.position BETWEEN ? AND ?"
            parts.append(Statement(f"NOT ({sql})", [*view.sessions, view.first, view.last]))
        if self.only_said:
            parts.append(Statement(_WAS_SAID))
        return all_of(parts)

    def size(self) -> Statement:
        """A quick query for about how many events it has. It is 0 only if there are none."""
        within, events = self._of_sessions(), Statement("s.head")
        if view := self.in_view:
            ends_in_view = f"s.id IN ({placeholders(view.sessions)}) AND s.head <= ?"
            sql = f"CASE WHEN {ends_in_view} THEN ? ELSE s.head END"
            events = Statement(sql, [*view.sessions, view.last, view.first - 1])
        each = f"SELECT {events.sql} AS n FROM sessions s WHERE {within.sql} LIMIT {_COUNTED}"
        sql = f"SELECT COALESCE(SUM(n), 0) FROM ({each}) s"
        return Statement(sql, [*events.values, *within.values])

    def _of_sessions(self) -> Statement:
        parts = [of_audiences(self.audiences), Statement(f"s.{IN_REACH}")]
        if self.session is not None:
            parts.append(Statement("s.id = ?", [self.session]))
        if self.creature is not None:
            # "0" follows "/". Unlike a substring, a range is something that a planner can weigh.
            sql = "(s.creature = ? OR s.creature >= ? AND s.creature < ?)"
            parts.append(Statement(sql, [self.creature + end for end in ("", "/", "0")]))
        return all_of(parts)


def all_of(conditions: Sequence[Statement]) -> Statement:
    values = [value for condition in conditions for value in condition.values]
    return Statement(" AND ".join(condition.sql for condition in conditions), values)


def of_audiences(audiences: tuple[Audience, ...] | None) -> Statement:
    """A condition on any table that has an audience."""
    if audiences is None:
        return Statement("TRUE")
    values: list[Value] = [part for audience in audiences for part in (audience.kind, audience.id)]
    any_of = " OR ".join(["(audience_kind = ? AND audience_id = ?)"] * len(audiences))
    return Statement(f"({any_of or 'FALSE'})", values)
