"""Statements and values on their way to PostgreSQL and back, so that they mean what SQLite's do."""

import re
from collections.abc import Iterable, Sequence
from decimal import Decimal
from functools import lru_cache
from typing import Any

from kt_engine.store.database import Row, Value

_QUOTED_OR_MARK = re.compile(r"""'[^']*'|"[^"]*"|\?""")
_ESCAPED = re.compile("\x01(.)", re.DOTALL)


def bind(sql: str, values: Sequence[Value]) -> tuple[str, list[Value]]:
    """Each `?` has the type of its value, and not one that is guessed from its surroundings."""
    sql = _numbered(sql, tuple(map(_type_of, values)))
    return sql, [to_stored(value) for value in values if value is not None]


def to_stored(value: Value) -> Value:
    """PostgreSQL's text cannot hold a NUL. This spelling loses nothing, and sorts the same."""
    if isinstance(value, str):
        return value.replace("\x01", "\x01\x02").replace("\x00", "\x01\x01")
    return value


def row_of(record: Iterable[Any]) -> Row:
    return tuple(map(_from_stored, record))


def _from_stored(value: Any) -> Any:
    kind = type(value)
    if kind is str and "\x01" in value:
        return _ESCAPED.sub(lambda pair: "\x00" if pair[1] == "\x01" else "\x01", value)
    if kind is bool:
        return int(value)
    if kind is Decimal:  # a sum of integers, or arithmetic with a literal such as 0.5
        return int(value) if value.as_tuple().exponent == 0 else float(value)
    return value


def _type_of(value: Value) -> str | None:
    match value:
        case None:
            return None
        case str():
            return "text"
        case int():
            return "int4" if abs(value) < 2**31 else "int8"  # functions such as substr want int4
        case float():
            return "float8"
    return "bytea"


@lru_cache(maxsize=512)
def _numbered(sql: str, types: tuple[str | None, ...]) -> str:
    marks, number = [], 0
    for name in types:
        number += name is not None
        marks.append(f"${number}::{name}" if name else "NULL")
    if _QUOTED_OR_MARK.findall(sql).count("?") != len(marks):
        raise ValueError(f"{len(marks)} values do not fit the statement {sql}")
    unused = iter(marks)
    return _QUOTED_OR_MARK.sub(lambda found: next(unused) if found[0] == "?" else found[0], sql)
