"""What the subcommands do and print. A module is imported on first use, so `--help` is quick."""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = [
    "check",
    "connections",
    "evals",
    "hooks",
    "knowledge",
    "members",
    "packages",
    "review",
    "runs",
    "schedules",
    "sessions",
    "status",
]

if TYPE_CHECKING:
    from . import (
        check,
        connections,
        evals,
        hooks,
        knowledge,
        members,
        packages,
        review,
        runs,
        schedules,
        sessions,
        status,
    )
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(name)
        return import_module(f"{__name__}.{name}")
