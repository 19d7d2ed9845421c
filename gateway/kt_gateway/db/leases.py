"""Which of a cluster's nodes holds each lease."""

from dataclasses import dataclass

from kt_engine.store.database import Database

NOW = "CAST(extract(epoch FROM clock_timestamp()) AS DOUBLE PRECISION)"


@dataclass(frozen=True, slots=True)
class Holder:
    node: str
    url: str
    last_contact: float | None


async def holders(database: Database) -> dict[str, Holder]:
    rows = await database.query(
        f"SELECT name, node, url, last_contact FROM leases WHERE expires_at > {NOW}"
    )
    return {name: Holder(*holder) for name, *holder in rows}
