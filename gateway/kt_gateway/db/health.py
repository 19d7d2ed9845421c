"""What is stored for health alone: the state of each account's link, and refused configs."""

import asyncio
from dataclasses import astuple, dataclass
from typing import Literal

from kt_engine.store.database import Database, Statement
from kt_engine.store.store import Store


@dataclass(slots=True)
class Health:
    state: Literal["connecting", "up", "retrying", "stopped"] = "connecting"
    detail: str = ""
    since: float = 0.0
    """When it came up, stopped, or began trying to connect."""
    failures: int = 0
    """Since the link was last up."""
    retry_at: float = 0.0
    paid_until: float = 0.0
    """When the connections made so far will have been earned back, where they are rationed."""

    def __str__(self) -> str:
        return f"{self.state}: {self.detail}" if self.detail else self.state


async def read_health(database: Database) -> dict[str, Health]:
    rows = await database.query("SELECT * FROM account_health")
    return {row[0]: Health(*row[1:]) for row in rows}


def save_health(account: str, health: Health) -> list[Statement]:
    return [
        Statement("DELETE FROM account_health WHERE account = ?", [account], lock="health"),
        Statement(
            "INSERT INTO account_health VALUES (?, ?, ?, ?, ?, ?, ?)", [account, *astuple(health)]
        ),
    ]


def health_changed(store: Store) -> asyncio.Event:
    """Whoever stores what may be a problem sets this, so that the operator is told at once."""
    return store.wakeups.tables["health"]


@dataclass(frozen=True, slots=True)
class RefusedConfig:
    reason: str
    at: float


async def read_refused_configs(database: Database) -> list[RefusedConfig]:
    sql = "SELECT reason, MIN(at) FROM refused_configs GROUP BY reason ORDER BY 2"
    return [RefusedConfig(*row) for row in await database.query(sql)]


def add_refused_config(refused: RefusedConfig) -> Statement:
    return Statement("INSERT INTO refused_configs VALUES (?, ?)", astuple(refused))


def clear_refused_configs(*, but: str = "") -> Statement:
    return Statement("DELETE FROM refused_configs WHERE reason <> ?", [but])
