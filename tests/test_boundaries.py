"""What import-linter cannot hold: the size of each root, and who runs SQL on which tables."""

import re
from pathlib import Path

import pytest

from tests.manual import ROOT

ENGINE, GATEWAY = ROOT / "engine" / "kt_engine", ROOT / "gateway" / "kt_gateway"
STORE = ENGINE / "store"
SCHEMA = "".join(file.read_text() for file in (STORE / "migrations").glob("*.sql"))
TABLES = set(re.findall(r"CREATE (?:VIRTUAL )?TABLE (\w+)", SCHEMA))


def statements_on_engine_tables(file: Path):
    verbs = r"\b(INSERT INTO|UPDATE|DELETE FROM|FROM|JOIN)\s+(\w+)"
    return {found for found in re.findall(verbs, file.read_text()) if found[1] in TABLES}


@pytest.mark.parametrize("root", [ENGINE, GATEWAY])
def test_a_root_has_at_most_18_entries(root):
    entries = [*root.glob("*.py"), *root.glob("*/__init__.py")]
    assert 10 < len(entries) <= 18


def test_only_the_store_runs_sql_on_its_tables_but_the_gateway_may_join_sessions():
    assert ("INSERT INTO", "inbox") in statements_on_engine_tables(STORE / "inbox.py")
    for root, allowed in (ENGINE, set()), (GATEWAY, {("FROM", "sessions"), ("JOIN", "sessions")}):
        for file in set(root.rglob("*.py")) - set(STORE.rglob("*.py")):
            assert statements_on_engine_tables(file) <= allowed, file
