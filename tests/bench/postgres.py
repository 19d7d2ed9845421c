"""`migrate` and search over a million events on PostgreSQL: `python -m tests.bench.postgres`."""

import asyncio
import tempfile
import time
from pathlib import Path

from kt_gateway.app.cluster.move_in import move_in
from kt_gateway.db.data_folder import DataFolder
from kt_gateway.db.storage import postgres_store
from tests.bench.search import fill, measure
from tests.cluster.servers import PostgresServer


async def postgres_figures(server, events=1_000_000):
    with tempfile.TemporaryDirectory() as scratch:
        async with (folder := DataFolder(Path(scratch))).store() as store:
            await fill(store, events)
        async with postgres_store(await server.new_database()) as store:
            began = time.perf_counter()
            await move_in(folder, store.database, lambda *_: None)
            return {"migrate (s)": time.perf_counter() - began} | await measure(store)


if __name__ == "__main__":
    with PostgresServer.running() as server:
        for name, figure in asyncio.run(postgres_figures(server)).items():
            print(f"{name:75} {figure:7.1f}")
