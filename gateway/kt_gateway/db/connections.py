"""The rooms in which people have agreed to the use of their own connections, and the end of one."""

from kt_engine.store.database import Database, Statement
from kt_engine.store.store import Store
from kt_engine.store.vault import retire


def consent(person: str, service: str, room: str) -> Statement:
    sql = "INSERT INTO consents VALUES (?, ?, ?) ON CONFLICT DO NOTHING"
    return Statement(sql, [person, service, room])


async def has_consented(database: Database, person: str, service: str, room: str) -> bool:
    sql = "SELECT 1 FROM consents WHERE person = ? AND service = ? AND room = ?"
    return bool(await database.query(sql, person, service, room))


def disconnect(store: Store, owner: str, service: str | None = None) -> list[Statement]:
    """Ends one connection, or all of the owner's, with its links and consents.

    Its tokens are out of use at once, and a serving gateway then revokes them.
    """
    sql = "DELETE FROM consents WHERE person = ? AND service = COALESCE(?, service)"
    return [retire(store, owner, service), Statement(sql, [owner, service])]
