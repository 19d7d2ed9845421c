"""The second secret, which changes need if it is set."""

from kt_engine.store.database import Database, Statement
from kt_gateway.members import passwords


async def stored(database: Database) -> str | None:
    rows = await database.query("SELECT password FROM admin_password")
    return rows[0][0] if rows else None


async def change(database: Database, password: str | None) -> None:
    """None removes it. Browsers that gave the old one are locked again."""
    batch = [
        Statement("DELETE FROM admin_password", lock="admin password"),
        Statement("UPDATE sign_ins SET unlocked_until = 0"),
    ]
    if password is not None:
        new = await passwords.hashed(password)
        batch.append(Statement("INSERT INTO admin_password VALUES (1, ?)", [new]))
    await database.commit(*batch)
