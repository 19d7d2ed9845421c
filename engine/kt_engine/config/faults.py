"""Puts pydantic's errors into words."""

from collections.abc import Iterable

from pydantic_core import ErrorDetails


def reason_of(fault: ErrorDetails) -> str:
    return fault["msg"].removeprefix("Value error, ")


def describe(faults: Iterable[ErrorDetails], *under: str) -> str:
    """Gives `where.it.is: reason` for each fault. `under` leads to the value that was checked."""
    lines = []
    for fault in faults:
        where = ".".join(map(str, (*under, *fault["loc"])))
        lines.append(f"{where}: {reason_of(fault)}" if where else reason_of(fault))
    return "; ".join(lines)
