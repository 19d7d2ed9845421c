"""All of search that is written for one database: SQLite's FTS5, or PostgreSQL's GIN."""

from collections.abc import Sequence

from kt_engine.store.database import Database, Statement
from kt_engine.store.search.scope import SearchScope

# CROSS JOIN settles the order: the first table leads, and is read only as far back as need be.
_ALL = """
SELECT p.id, p.size, p.terms FROM passages p CROSS JOIN sessions s ON s.id = p.session
WHERE {} ORDER BY p.id DESC LIMIT ?
"""
_MATCHING = """
SELECT p.id, p.size, p.terms FROM passage_index i
CROSS JOIN passages p ON p.id = i.rowid CROSS JOIN sessions s ON s.id = p.session
WHERE passage_index MATCH ? AND {} ORDER BY i.rowid DESC LIMIT ?
"""
# PostgreSQL knows how common each term is. It reads back from the newest passage for common
# ones, and asks the index for the rest.
_PLANNED = """
SELECT p.id, p.size, p.terms FROM passages p JOIN sessions s ON s.id = p.session
WHERE {} ORDER BY p.id DESC LIMIT ?
"""
_HAS_TERMS = (
    "string_to_array(trim(p.terms), ' ')::varchar(64)[] @> string_to_array(?, ' ')::varchar(64)[]"
)
_KNOWLEDGE_BY_FTS5 = """
SELECT ?, group_concat(rowid) FROM (SELECT rowid FROM knowledge_index(?) LIMIT ?)
"""
_KNOWLEDGE_BY_GIN = """
SELECT ?::text, string_agg(id::text, ',') FROM (
    SELECT id FROM knowledge_passages p WHERE {} LIMIT ?
) found
"""


def newest(database: Database, scope: SearchScope, phrases: Sequence[str], most: int) -> Statement:
    """A query for the `id`, `size` and `terms` of the last passages that have all the phrases."""
    write = _by_fts5 if database.dialect == "sqlite" else _by_gin
    return write(scope, phrases, most)


def with_term(database: Database, term: str, sources: Sequence[str], most: int) -> Statement:
    """A query for one row: the term, and the ids of documents' passages that have it, as text."""
    if database.dialect == "sqlite":
        match = f'"{term}" AND ({" OR ".join(sources)})' if sources else f'"{term}"'
        return Statement(_KNOWLEDGE_BY_FTS5, [term, match, most])
    if not sources:
        return Statement(_KNOWLEDGE_BY_GIN.format(_HAS_TERMS), [term, term, most])
    in_sources = f"{_HAS_TERMS} AND {_HAS_TERMS.replace('@>', '&&')}"
    return Statement(_KNOWLEDGE_BY_GIN.format(in_sources), [term, term, " ".join(sources), most])


def _by_gin(scope: SearchScope, phrases: Sequence[str], most: int) -> Statement:
    within = scope.condition()
    has_all = [Statement("strpos(p.terms, ?) > 0", [f" {phrase} "]) for phrase in phrases]
    parts = [within, *has_all, *([Statement(_HAS_TERMS, [" ".join(phrases)])] if phrases else [])]
    return Statement(
        _PLANNED.format(" AND ".join(part.sql for part in parts)),
        [*(value for part in parts for value in part.values), most],
    )


def _by_fts5(scope: SearchScope, phrases: Sequence[str], most: int) -> Statement:
    wanted = [f'"{phrase}"' for phrase in phrases]  # a term never holds a quote
    if scope.session is not None:
        wanted.append(_place(scope.session))
    elif scope.audiences:
        wanted.append(f"({' OR '.join(_place(f'{a.kind}:{a.id}') for a in scope.audiences)})")
    within = scope.condition()
    if not wanted:
        return Statement(_ALL.format(within.sql), [*within.values, most])
    has_all = "".join(" AND instr(p.terms, ?)" for _ in phrases)
    unindexed = f"p.id > (SELECT newest FROM index_mark){has_all} AND {within.sql}"
    return Statement(
        f"SELECT * FROM ({_ALL.format(unindexed)})"
        f" UNION ALL SELECT * FROM ({_MATCHING.format(within.sql)}) LIMIT ?",
        [
            *[*(f" {phrase} " for phrase in phrases), *within.values, most],
            *[" AND ".join(wanted), *within.values, most],
            most,
        ],
    )


async def scrub(database: Database) -> None:
    """Make the text of whatever has been deleted vanish from the database's files and its index."""
    await database.purge()


def _place(name: str) -> str:
    return f"_{name.encode(errors='replace').hex()}"
