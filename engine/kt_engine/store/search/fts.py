"""All of search that is written for one database: SQLite's FTS5, or PostgreSQL's GIN."""

import json
from collections.abc import Sequence

from kt_engine.store.database import Database, Statement
from kt_engine.store.search.query import Phrase, start_of
from kt_engine.store.search.scope import SearchScope, all_of

# CROSS JOIN settles the order: the first table leads, and is read only as far back as need be.
_ALL = """
SELECT {} FROM passages p CROSS JOIN sessions s ON s.id = p.session
WHERE {} ORDER BY p.id DESC LIMIT ?
"""
_MATCHING = """
SELECT {} FROM passage_index i
CROSS JOIN passages p ON p.id = i.rowid CROSS JOIN sessions s ON s.id = p.session
WHERE passage_index MATCH ? AND {} ORDER BY i.rowid DESC LIMIT ?
"""
# PostgreSQL knows how common each term is. It reads back from the newest passage for common
# ones, and asks the index for the rest.
_PLANNED = """
SELECT {} FROM passages p JOIN sessions s ON s.id = p.session
WHERE {} ORDER BY p.id DESC LIMIT ?
"""
_HAS_TERMS = (
    "string_to_array(trim(p.terms), ' ')::varchar(64)[] @> string_to_array(?, ' ')::varchar(64)[]"
)
_HAS_ANY_TERM = _HAS_TERMS.replace("@>", "&&")
_HAS_A_FORM = (
    "instr(p.terms, ?) AND"
    " EXISTS (SELECT 1 FROM json_each(?) WHERE instr(p.terms, ' ' || value || ' '))"
)
_KNOWLEDGE_BY_FTS5 = """
SELECT ?, group_concat(rowid) FROM (SELECT rowid FROM knowledge_index(?) LIMIT ?)
"""
_KNOWLEDGE_BY_GIN = """
SELECT ?::text, string_agg(id::text, ',') FROM (
    SELECT id FROM knowledge_passages p WHERE {} LIMIT ?
) found
"""


def newest(
    database: Database,
    scope: SearchScope,
    phrases: Sequence[Phrase],
    most: int,
    columns: str = "p.id",
) -> Statement:
    """A query for the last passages that have all the phrases."""
    write = _by_fts5 if database.dialect == "sqlite" else _by_gin
    return write(scope, phrases, most, columns)


async def newest_of_each(
    database: Database, scope: SearchScope, phrases: Sequence[Phrase], most: int
) -> dict[Phrase, list[int]]:
    """For each phrase, the ids of the last passages that have it."""
    if not phrases:
        return {}
    ids = "group_concat(id)" if database.dialect == "sqlite" else "string_agg(id::text, ',')"
    queries = [newest(database, scope, [phrase], most) for phrase in phrases]
    rows = await database.scan(
        " UNION ALL ".join(f"SELECT {n}, {ids} FROM ({q.sql}) p" for n, q in enumerate(queries)),
        *(value for query in queries for value in query.values),
    )
    return {phrases[n]: list(map(int, found.split(","))) if found else [] for n, found in rows}


def with_term(database: Database, term: str, sources: Sequence[str], most: int) -> Statement:
    """A query for one row: the term, and the ids of documents' passages that have it, as text."""
    if database.dialect == "sqlite":
        match = f'"{term}" AND ({" OR ".join(sources)})' if sources else f'"{term}"'
        return Statement(_KNOWLEDGE_BY_FTS5, [term, match, most])
    if not sources:
        return Statement(_KNOWLEDGE_BY_GIN.format(_HAS_TERMS), [term, term, most])
    in_sources = f"{_HAS_TERMS} AND {_HAS_ANY_TERM}"
    return Statement(_KNOWLEDGE_BY_GIN.format(in_sources), [term, term, " ".join(sources), most])


def _by_gin(scope: SearchScope, phrases: Sequence[Phrase], most: int, columns: str) -> Statement:
    parts = [scope.condition()]
    for phrase in phrases:
        if len(phrase) > 1:
            parts.append(Statement(_HAS_ANY_TERM, [" ".join(phrase)]))
        else:
            sql = f"strpos(p.terms, ?) > 0 AND {_HAS_TERMS}"
            parts.append(Statement(sql, [start_of(phrase), *phrase]))
    where = all_of(parts)
    return Statement(_PLANNED.format(columns, where.sql), [*where.values, most])


def _by_fts5(scope: SearchScope, phrases: Sequence[Phrase], most: int, columns: str) -> Statement:
    wanted = [[f'"{form}"' for form in phrase] for phrase in phrases]  # a term never holds a quote
    if scope.session is not None:
        wanted.append([_place(scope.session)])
    elif scope.audiences:
        wanted.append([_place(f"{a.kind}:{a.id}") for a in scope.audiences])
    within = scope.condition()
    if not wanted:
        return Statement(_ALL.format(columns, within.sql), [*within.values, most])
    has_all = [Statement(_HAS_A_FORM, [start_of(phrase), json.dumps(phrase)]) for phrase in phrases]
    unindexed = all_of([Statement("p.id > (SELECT newest FROM index_mark)"), *has_all, within])
    match = " AND ".join(f"({' OR '.join(any_of)})" for any_of in wanted)
    return Statement(
        f"SELECT * FROM ({_ALL.format(columns, unindexed.sql)})"
        f" UNION ALL SELECT * FROM ({_MATCHING.format(columns, within.sql)}) LIMIT ?",
        [*unindexed.values, most, match, *within.values, most, most],
    )


async def scrub(database: Database) -> None:
    """Make the text of whatever has been deleted vanish from the database's files and its index."""
    await database.purge()


def _place(name: str) -> str:
    return f"_{name.encode(errors='replace').hex()}"
