"""Traces of turns that several processes have a part in."""

from collections import Counter

import pytest

from tests.cluster.nodes import Node, Nodes, Worker
from tests.emulators.collector import Collector
from tests.emulators.models import calls, says
from tests.end_to_end.helpers import request_in
from tests.waiting import until
from tests.world import results

pytestmark = pytest.mark.timeout(600)


async def test_each_turn_is_one_trace_and_is_sent_once(world, chat, model, cluster, monkeypatch):
    """With two workers and the account's node, most of the turns are on another than that."""
    users = [str(5000 + number) for number in range(6)]
    account = {"allow": users, "approvers": users}
    creatures = world.creature(require_approval="whoami")
    world.configure(cluster=cluster, creatures=creatures, account=account)
    model.respond = lambda request: says("Done.") if results(request) else calls("whoami")
    async with Collector() as collector, Nodes(world.folder, cluster["database"]) as nodes:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url)
        monkeypatch.setenv("OTEL_BSP_SCHEDULE_DELAY", "10")
        await nodes.start(Node, Worker, Worker)
        for user in users:
            await chat.say(user, dm := chat.dm(user), "go")
            await chat.press(user, await request_in(world, dm), "Allow once")
            await world.shows(dm, "Done.")
        # The turn, its queue, two model calls, a tool with its wait, and two deliveries.
        await until(lambda: len(collector.spans) >= 8 * len(users))
    assert list(Counter(span.trace for span in collector.spans).values()) == [8] * len(users)
    assert collector.orphans() == collector.violations == []
