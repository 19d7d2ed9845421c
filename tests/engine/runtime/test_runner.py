"""When the local runner runs a session."""

import asyncio
import weakref

from kt_engine.runtime.runner import LocalRunner
from tests.waiting import SkippingClock, until


class Session(str):
    """Unlike a plain string, it can be watched for being let go."""


async def test_sessions_run_at_their_times_in_whatever_order_those_were_given():
    clock, ran = SkippingClock(), []

    async def work(session, wakeup):
        ran.append(session)
        return start + 400 if ran == ["soon"] else None

    runner, start = LocalRunner(work, clock, 10), clock.now()
    runner.start()
    for session, after in [("late", 300), ("soon", 200), ("soon", 100), ("soon", 400)]:
        runner.wake(session, start + after)
        await asyncio.sleep(0)
    for seconds, so_far in [(100, 1), (200, 2), (100, 3)]:
        clock.skip(seconds)
        await until(lambda so_far=so_far: len(ran) >= so_far)
        assert ran == ["soon", "late", "soon"][:so_far]
    await runner.drain(0)


async def test_nothing_is_kept_of_a_session_whose_wait_ended_before_its_deadline():
    clock = SkippingClock()
    dues = [clock.now() + 3600, None]

    async def work(session, wakeup):
        return dues.pop(0)

    runner, session = LocalRunner(work, clock, 10), Session("asks for approval")
    runner.start()
    runner.wake(session)
    await until(lambda: dues == [None])
    runner.wake(session)
    kept = weakref.ref(session)
    del session
    await until(lambda: not dues and not kept(), 5)
    await runner.drain(0)


async def test_no_turn_begins_until_the_creatures_are_ready():
    ran = []

    async def work(session, wakeup):
        ran.append(session)

    (runner := LocalRunner(work, SkippingClock(), 10)).wake("approved during start-up")
    await asyncio.sleep(0)
    assert not ran
    runner.start()
    await until(lambda: ran)
