"""The state of each account's link. It is stored for `status`, and for the next process."""

from dataclasses import astuple, dataclass
from typing import Literal

from kt_engine.store.database import Database, Statement


@dataclass(slots=True)
class Health:
    state: Literal["connecting", "up", "retrying", "stopped"] = "connecting"
    detail: str = ""
    since: float = 0.0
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
