"""An activity that stays for a session's next turns, on a real Temporal."""

import asyncio
import time
from collections import Counter
from contextlib import AsyncExitStack, nullcontext
from types import SimpleNamespace

import pytest
from temporalio.api.enums.v1 import EventType
from temporalio.client import Client

from kt_engine.models.model import TextChunk
from kt_engine.runtime.cluster import runner as runner_module
from kt_engine.runtime.cluster import sweep as sweep_module
from kt_engine.runtime.cluster.runner import TemporalRunner
from kt_engine.runtime.cluster.settings import ClusterSettings
from kt_engine.session.events import TurnStarted
from kt_engine.session.inputs import Message
from kt_engine.session.turn import Turn
from kt_engine.store.journal import Signal
from kt_engine.util.background import in_background
from kt_engine.util.clock import Clock
from kt_gateway.app.cluster import placement
from kt_gateway.app.cluster.node import ClusterNode
from kt_gateway.db.storage import postgres_store
from tests.engine.harness import ANA, ROOM
from tests.waiting import SkippingClock, until


class Sessions:
    """Runners whose turns do nothing but what `during` says. A linger lasts until it is skipped."""

    def __init__(self, cluster, client, stack):
        self.clock, self.turns, self.during = SkippingClock(), Counter(), {}
        self._settings, self._client, self._stack = ClusterSettings(**cluster), client, stack

    def runner(self, max_turns=10):
        runner = TemporalRunner(
            self._settings, self.work, self.clock, lambda session: False, max_turns, 600
        )
        runner.start()
        self._stack.push_async_callback(runner.drain, 0)
        return runner

    async def work(self, session, wakeup):
        self.turns[session] += 1
        return await step() if (step := self.during.pop(session, None)) else None

    async def turn(self, runner, session):
        before = self.turns[session]
        runner.wake(session)
        await until(lambda: self.turns[session] > before)

    async def costs(self, session):
        """Waits for the workflow to end, and returns how many activities and signals it had."""
        handle = self._client.get_workflow_handle(f"{self._settings.task_queue}/{session}")
        await asyncio.wait_for(handle.result(), 30)
        kinds = Counter(event.event_type for event in (await handle.fetch_history()).events)
        return (
            kinds[EventType.EVENT_TYPE_ACTIVITY_TASK_SCHEDULED],
            kinds[EventType.EVENT_TYPE_WORKFLOW_EXECUTION_SIGNALED],
        )

    async def costs_once_idle(self, session):
        costs = asyncio.create_task(self.costs(session))
        await self.clock.skip_until(costs.done, step=3600)
        return costs.result()


@pytest.fixture
async def sessions(cluster, monkeypatch):
    monkeypatch.setattr(runner_module, "LINGER_SECONDS", 3600)
    async with AsyncExitStack() as stack:
        yield Sessions(cluster, await Client.connect(cluster["temporal"]), stack)


async def test_further_turns_cost_temporal_nothing_and_the_workflow_ends(sessions):
    runner = sessions.runner()

    async def input_comes_too_late_to_be_seen():
        runner.wake("s")

    async def more_is_waiting():
        sessions.during["s"] = input_comes_too_late_to_be_seen
        return sessions.clock.now()

    await sessions.turn(runner, "s")
    sessions.during["s"] = more_is_waiting
    runner.wake("s")
    await until(lambda: sessions.turns["s"] == 4)
    assert await sessions.costs_once_idle("s") == (1, 0)
    assert sessions.turns["s"] == 4


@pytest.mark.parametrize("steps", range(8))
async def test_input_that_comes_as_a_linger_ends_gets_its_turn(sessions, steps):
    await sessions.turn(runner := sessions.runner(), "s")
    sessions.clock.skip(3600)
    for _ in range(steps):
        await asyncio.sleep(0)
    await sessions.turn(runner, "s")


async def test_a_session_that_waits_for_a_time_is_woken_before_it(sessions):
    async def suspend():
        return sessions.clock.now() + 86400

    sessions.during["s"] = suspend
    await sessions.turn(runner := sessions.runner(), "s")
    await until(lambda: not runner._activities)
    await sessions.turn(runner, "s")
    assert await sessions.costs_once_idle("s") == (2, 1)


@pytest.mark.parametrize("slots", [1, 3])
async def test_lingering_keeps_no_session_from_a_slot(sessions, slots):
    runner = sessions.runner(max_turns=slots)
    for session in "abcdef":
        await sessions.turn(runner, session)


async def test_a_busy_session_lets_another_have_the_only_slot(sessions):
    async def always_more():
        sessions.during["busy"] = always_more
        await asyncio.sleep(0.01)
        return None if sessions.turns["other"] else sessions.clock.now()

    sessions.during["busy"] = always_more
    await sessions.turn(runner := sessions.runner(max_turns=1), "busy")
    await sessions.turn(runner, "other")


async def test_a_drain_ends_the_linger_and_hands_on_input_that_has_just_come(sessions):
    first = sessions.runner()
    for session in ("idle", "woken"):
        await sessions.turn(first, session)
    first.wake("woken")
    async with asyncio.timeout(30):
        await first.drain(600)
    assert sessions.turns == {"idle": 1, "woken": 1}
    sessions.runner()
    await until(lambda: sessions.turns["woken"] == 2)
    assert await sessions.costs("idle") == (1, 0)


async def test_an_activity_that_was_frozen_takes_no_further_turn(sessions, monkeypatch):
    monkeypatch.setattr(runner_module, "_BEAT_SECONDS", 0.5)
    await sessions.turn(runner := sessions.runner(), "s")
    time.sleep(1.1)
    await sessions.turn(runner, "s")
    assert (await sessions.costs_once_idle("s"))[0] > 1


async def test_input_is_left_to_the_node_that_has_just_run_its_session(
    sessions, cluster, monkeypatch
):
    """The runner of `here` is never started, so it can tell Temporal nothing."""
    monkeypatch.setattr(placement, "LINGER_SECONDS", 3600)
    settings = SimpleNamespace(turns=SimpleNamespace(max_concurrent=10, drain_seconds=0))
    engine = SimpleNamespace(subscribed=nullcontext)
    services = SimpleNamespace(engine=engine, dispatcher=SimpleNamespace())
    listeners = (
        "SELECT COUNT(*) = 2 FROM pg_stat_activity"
        " WHERE datname = current_database() AND query = 'SELECT 1'"
    )
    async with postgres_store(cluster["database"]) as store:

        async def both_listen():
            return await store.database.query(listeners) == [(1,)]

        store.clock = sessions.clock
        here, there = (ClusterNode(ClusterSettings(**cluster), settings, store) for _ in "12")
        ours, theirs = (node.runner(sessions.work) for node in (here, there))
        async with here.joined(services, serves=False):
            async with there.joined(services, serves=False), AsyncExitStack() as stack:
                theirs.start()
                stack.push_async_callback(theirs.drain, 0)
                await until(both_listen)
                await sessions.turn(theirs, "s")
                turn = Turn.of(1, TurnStarted(ANA, None, ""))
                there._pass_on(Signal("s", turn, 1, TextChunk("Hello")))
                await until(lambda: here._placement.node_of("s"))

                await sessions.turn(ours, "s")
                assert await sessions.costs_once_idle("s") == (1, 0)
                await sessions.turn(ours, "s")  # It has left by now, so that node tells Temporal.
            await until(lambda: not here._placement.node_of("s"))


async def test_the_sweep_signals_a_waiting_session_only_now_and_then(database_url, monkeypatch):
    monkeypatch.setattr(sweep_module, "_GRACE_SECONDS", -1)
    rounds = [[]]

    class Rounds(Clock):
        async def sleep(self, seconds):
            rounds.append([])

    class Runner:
        trouble = None

        def remind(self, session, signal):
            rounds[-1].append(signal)

        def ensure(self, session):
            pass

    async with postgres_store(database_url) as store:
        store.clock = Rounds()
        await store.database.commit(
            store.sessions.create("s", "c", "test", ROOM), store.inbox.put("s", Message("hi", ANA))
        )
        async with in_background(sweep_module.sweep(store, Runner(), "test")):
            await until(lambda: len(rounds) > 5)
    assert rounds[:5] == [[False], [], [], [], [True]]
