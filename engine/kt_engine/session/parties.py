"""Who a session is for, who acts in it, and where its replies go."""

from typing import Literal, NewType

from pydantic.dataclasses import dataclass

from kt_engine.util.text import Text

SessionId = NewType("SessionId", str)
PrincipalId = NewType("PrincipalId", str)


@dataclass(frozen=True, slots=True)
class Principal:
    """On whose behalf a turn runs, and with whose rights."""

    kind: Literal["person", "schedule", "webhook", "caller"]
    id: PrincipalId
    name: Text = ""
    handle: Text = ""
    """Their id where they wrote, which tells two people of one name apart."""


@dataclass(frozen=True, slots=True)
class Audience:
    """Who can see a session. Its workspace belongs to them, and outlives it."""

    kind: Literal["person", "room", "service"]
    id: str


@dataclass(frozen=True, slots=True)
class Address:
    """Where replies go. The engine only compares addresses; the host gives them meaning."""

    outlet: str
    target: str


def family_of(creature: str) -> str:
    """Returns the creature that a sub-agent or member belongs to: `desk` for `desk/writer`."""
    return creature.partition("/")[0]
