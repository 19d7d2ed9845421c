"""The vectors of passages, for search by meaning."""

from collections.abc import Iterable, Sequence

from kt_engine.store.codec import EVENTS
from kt_engine.store.database import Database, Row, Statement, placeholders
from kt_engine.store.search.fts import newest
from kt_engine.store.search.passages import passage_of
from kt_engine.store.search.scope import SearchScope


async def newest_vectors(
    database: Database, scope: SearchScope, model: str, most: int
) -> list[Row]:
    """Lists each passage's id, with its vectors or None."""
    within = newest(database, scope, (), most)
    return await database.scan(
        f"SELECT id, pieces FROM ({within.sql}) recent"
        " LEFT JOIN vectors ON passage = id AND model = ? ORDER BY id DESC",
        *(*within.values, model),
    )


async def passage_texts(database: Database, ids: Sequence[int]) -> dict[int, str]:
    sql = f"SELECT id, kind, version, body FROM events WHERE id IN ({placeholders(ids)})"
    passages = {id: passage_of(EVENTS.decode(*row)) for id, *row in await database.scan(sql, *ids)}
    return {id: passage.text for id, passage in passages.items() if passage}


async def save_vectors(database: Database, model: str, made: Iterable[Row]) -> None:
    sql = "INSERT INTO vectors SELECT id, ?, ? FROM passages WHERE id = ? ON CONFLICT DO NOTHING"
    await database.commit(*(Statement(sql, [model, pieces, id]) for id, pieces in made))
