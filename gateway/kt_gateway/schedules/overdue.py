"""Of the occurrences that have fallen due, which one runs and which are missed."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, takewhile

from kt_engine.config.timing import Once, Timing

_MOST_COUNTED = 1000


@dataclass(frozen=True, slots=True)
class Overdue:
    to_run: float | None
    missed: str
    """For the ledger, or empty if none was."""


def overdue(timing: Timing, first: float, now: float, grace: float) -> Overdue:
    """Only the latest runs, and only within the grace. A one-off always does."""
    if isinstance(timing, Once):
        return Overdue(first, "")

    def since(instant: float) -> Iterator[float]:
        return takewhile(lambda due: due <= now, timing.after(instant))

    dues = [first, *islice(since(first), _MOST_COUNTED)]
    latest = max(since(max(dues[-1], now - grace)), default=dues[-1])
    to_run = latest if now - latest <= grace else None
    if not (count := len(dues) - (to_run == dues[-1])):
        return Overdue(to_run, "")
    runs = (
        f"Over {_MOST_COUNTED} runs" if count > _MOST_COUNTED else f"{count} run{'s' * (count > 1)}"
    )
    return Overdue(to_run, f"{runs} fell due while the gateway was down or asleep.")
