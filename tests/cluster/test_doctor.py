"""`kt-gateway doctor` on a cluster's servers."""

import json
from contextlib import asynccontextmanager
from secrets import token_hex

import asyncpg
import pytest

from tests.cluster.nodes import Nodes, Worker
from tests.cluster.servers import PASSWORD
from tests.end_to_end.process import write_config
from tests.gateway.cli import conftest as first_run
from tests.waiting import until

kt = first_run.kt


@pytest.fixture
def doctor(kt, tmp_path, cluster):
    """Gives all that is said at a level about a subject."""

    async def run(**changes):
        write_config(tmp_path, cluster=cluster | changes)
        done = await kt("doctor", "--json")
        findings = json.loads(done.stdout)["findings"]
        assert PASSWORD not in done.output
        assert done.exit_code == any(finding["level"] == "fault" for finding in findings)
        return lambda level, subject="": "\n".join(
            f"{finding['cause']} -> {finding['fix']}"
            for finding in findings
            if finding["level"] == level and subject in finding["subject"]
        )

    return run


async def execute(url, sql):
    return await Nodes(None, url).query(sql)


@asynccontextmanager
async def empty_database(postgres, options=""):
    name = f"test_{token_hex(4)}"
    await postgres.execute(f"CREATE DATABASE {name} TEMPLATE template0 {options}")
    yield postgres.url(name)
    await postgres.drop_database(postgres.url(name))


async def test_a_working_cluster_has_no_fault_and_its_workers_are_named(doctor, cluster, tmp_path):
    said = await doctor()
    assert said("fault") == said("warning", "PostgreSQL") == ""
    assert "those of this release" in said("ok", "PostgreSQL")
    assert "same `cluster.task_queue`" in said("warning", "Temporal")

    async with Nodes(tmp_path, cluster["database"]) as nodes:
        [worker] = await nodes.start(Worker)

        async def is_named():
            return f"{worker.process.pid}@" in (await doctor())("ok", "Temporal")

        await until(is_named, timeout=30)


async def test_an_empty_database_is_left_empty(doctor, postgres):
    async with empty_database(postgres) as url:
        assert "made at the first start" in (await doctor(database=url))("ok", "PostgreSQL")
        assert await execute(url, "SELECT 1 FROM pg_tables WHERE schemaname = 'public'") == []


@pytest.mark.parametrize(
    ("sql", "level", "words"),
    [
        ("INSERT INTO migrations SELECT 'kt_engine', MAX(version) + 1 FROM migrations"
         " WHERE package = 'kt_engine'", "fault", "Upgrade kt-gateway"),
        ("INSERT INTO migrations VALUES ('kt_gateway', 999)", "fault", "from a later release"),
        ("DELETE FROM migrations WHERE version > 1", "warning", "Make a backup first"),
        ("ALTER TABLE migrations RENAME package TO name", "fault", "a database of its own"),
        ("ALTER DATABASE {name} SET default_transaction_read_only = on", "fault", "is read-only"),
    ],
)  # fmt: skip
async def test_the_state_of_the_database_is_told(sql, level, words, doctor, database_url):
    await execute(database_url, sql.format(name=database_url.rpartition("/")[2]))
    assert words in (await doctor())(level, "PostgreSQL")


@pytest.mark.parametrize(
    ("right", "wrong", "fix"),
    [
        (PASSWORD, "mistyped-password", "Check the user and password"),
        ("/test_", "/missing_", "createdb"),
        (PASSWORD, f"{PASSWORD}/{PASSWORD}", "Percent-encode"),
    ],
)
async def test_each_mistake_in_the_url_has_its_fix(right, wrong, fix, doctor, database_url):
    said = await doctor(database=database_url.replace(right, wrong))
    assert fix in said("fault", "PostgreSQL")
    assert said("fault", "Temporal") == ""


async def test_a_database_that_is_not_utf8_is_a_fault(doctor, postgres):
    async with empty_database(postgres, "ENCODING LATIN1") as url:
        assert "keeps text as LATIN1" in (await doctor(database=url))("fault", "PostgreSQL")


async def test_a_user_who_is_not_the_owner_is_a_fault(doctor, database_url):
    user = f"guest_{token_hex(4)}"
    await execute(database_url, f"CREATE USER {user} PASSWORD '{PASSWORD}'")
    url = database_url.replace("//kt:", f"//{user}:")
    assert "may not create tables" in (await doctor(database=url))("fault", "PostgreSQL")
    await execute(database_url, f"GRANT CREATE ON SCHEMA public TO {user}")
    assert "may not read the tables" in (await doctor(database=url))("fault", "PostgreSQL")


async def test_a_server_with_no_room_for_another_process_is_a_warning(doctor, database_url):
    taken = [await asyncpg.connect(database_url) for _ in range(85)]
    try:
        assert "Raise `max_connections`" in (await doctor())("warning", "PostgreSQL")
    finally:
        for connection in taken:
            await connection.close()


async def test_a_missing_namespace_and_needless_tls_have_their_fixes(doctor):
    assert "namespace create -n other" in (await doctor(namespace="other"))("fault", "Temporal")
    assert "`temporal_tls`" in (await doctor(temporal_tls=True))("fault", "Temporal")


async def test_servers_that_are_down_are_each_a_fault(doctor, postgres, temporal):
    await postgres.stop()
    await temporal.stop()
    said = await doctor()
    assert "Start the server" in said("fault", "PostgreSQL")
    assert "Start the server" in said("fault", "Temporal")
