"""A creature's triggers that go by the clock."""

from dataclasses import dataclass

from kt_engine.creature.lineage import Lineage


@dataclass(frozen=True, slots=True)
class Timer:
    name: str


def load_timers(lineage: Lineage) -> tuple[Timer, ...]:
    return ()
