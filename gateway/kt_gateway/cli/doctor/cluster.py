"""A cluster's servers. Their clients are an extra, so each is imported only if it is there."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from functools import partial
from importlib import import_module
from importlib.util import find_spec

from kt_adapters import Finding
from kt_engine.runtime.cluster.settings import ClusterSettings
from kt_gateway.cli.doctor.checks import Check, Installation

_SERVERS = (("PostgreSQL", "asyncpg", "postgres"), ("Temporal", "temporalio", "temporal"))


def cluster_checks(installation: Installation) -> Iterator[Check]:
    if cluster := installation.config.settings.cluster:
        for subject, client, module in _SERVERS:
            yield Check(subject, partial(_findings, client, module, cluster))


async def _findings(client: str, module: str, cluster: ClusterSettings) -> AsyncIterator[Finding]:
    if not find_spec(client):
        yield Finding(
            "fault", f"{client} is not installed", "In the checkout, run pip install '.[cluster]'"
        )
        return
    checker = await asyncio.to_thread(import_module, f"{__package__}.{module}")
    async for finding in checker.findings(cluster):
        yield finding
