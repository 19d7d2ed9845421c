"""Checks PostgreSQL on a connection of its own, since opening the store would migrate it."""

from collections.abc import AsyncIterator

import asyncpg

from kt_adapters import Finding
from kt_engine.runtime.cluster.settings import ClusterSettings
from kt_engine.store.postgres_pool import address_of
from kt_gateway.cli.doctor.machine import VERSIONS, release_finding

_OLDEST = 15
_CONNECT_SECONDS = 4  # as long as a node waits
_CONNECTIONS_OF_A_PROCESS = 16
_CREATEDB = "`createdb --owner=USER --encoding=UTF8 --template=template0 NAME`"
_OWNER = "Connect as the user who owns the database and its tables"
_FREE_CONNECTIONS = (
    "SELECT current_setting('max_connections')::int"
    " - current_setting('superuser_reserved_connections')::int"
    " - (SUM(numbackends) - 1) FROM pg_stat_database"
)


async def findings(cluster: ClusterSettings) -> AsyncIterator[Finding]:
    url = cluster.database.get_secret_value()
    try:
        connection = await asyncpg.connect(url, timeout=_CONNECT_SECONDS)
    except ValueError:  # its text may quote a piece of the password
        fix = "Percent-encode any punctuation in the password, and check the port and options"
        yield Finding("fault", "`cluster.database` is not a valid URL", fix)
        return
    except (OSError, asyncpg.PostgresError, asyncpg.InterfaceError) as error:
        cause = str(error) or f"no answer within {_CONNECT_SECONDS} s"
        yield Finding("fault", f"cannot connect to {address_of(url)}: {cause}", _fix_for(error))
        return
    try:
        yield await _server(connection, address_of(url))
        yield await _tables(connection)
        yield await _free_connections(connection)
    finally:
        connection.terminate()


def _fix_for(error: Exception) -> str:
    match error:
        case asyncpg.InvalidAuthorizationSpecificationError():
            return "Check the user and password in `cluster.database`, and the server's pg_hba.conf"
        case asyncpg.InvalidCatalogNameError():
            return f"Check the name in `cluster.database`, or make it with {_CREATEDB}"
        case asyncpg.InsufficientPrivilegeError():
            return _OWNER
        case asyncpg.TooManyConnectionsError():
            return "Raise `max_connections`, or the user's or the database's own limit"
    return "Start the server, or check the host, port and `sslmode` in `cluster.database`"


async def _server(connection: "asyncpg.Connection", address: str) -> Finding:
    version = connection.get_server_version().major
    if version < _OLDEST:
        return Finding("fault", f"{address} is version {version}", f"Upgrade to {_OLDEST} or later")
    if (encoding := await connection.fetchval("SHOW server_encoding")) != "UTF8":
        return Finding("fault", f"{address} keeps text as {encoding}", f"Make one with {_CREATEDB}")
    if await connection.fetchval("SHOW transaction_read_only") == "on":
        fix = "Name the primary in `cluster.database`, and turn off `default_transaction_read_only`"
        return Finding("fault", f"{address} is read-only", fix)
    return Finding("ok", f"{address} answers (version {version})")


async def _tables(connection: "asyncpg.Connection") -> Finding:
    if not await connection.fetchval("SELECT has_schema_privilege(current_schema(), 'CREATE')"):
        return Finding("fault", "this user may not create tables", _OWNER)
    try:
        rows = await connection.fetch(VERSIONS)
    except asyncpg.UndefinedTableError:
        rows = []
    except asyncpg.InsufficientPrivilegeError:
        return Finding("fault", "this user may not read the tables", _OWNER)
    except asyncpg.UndefinedColumnError:
        cause = "it has another program's `migrations` table"
        return Finding("fault", cause, f"Give the gateway a database of its own: {_CREATEDB}")
    return release_finding(map(tuple, rows))


async def _free_connections(connection: "asyncpg.Connection") -> Finding:
    free = max(await connection.fetchval(_FREE_CONNECTIONS), 0)
    cause = f"{free} connections are free, and each process takes up to {_CONNECTIONS_OF_A_PROCESS}"
    if free < _CONNECTIONS_OF_A_PROCESS:
        return Finding("warning", cause, "Raise `max_connections`, and restart the server")
    return Finding("ok", cause)
