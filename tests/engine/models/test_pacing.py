"""The pace of background calls after a 429."""

import asyncio

import pytest

from kt_engine.models.pacing import BackgroundPace
from tests.waiting import SkippingClock


class NoWaitClock(SkippingClock):
    async def sleep(self, seconds):
        self.skip(seconds)
        await asyncio.sleep(0)


@pytest.mark.parametrize(("minutes", "expected"), [(1, 45), (14, 45), (20, 97)])
async def test_room_is_kept_for_people_for_a_quarter_of_an_hour(minutes, expected):
    pace = BackgroundPace(clock := NoWaitClock())
    for _ in range(60):
        pace.answered()
    pace.limited(None)
    clock.skip(minutes * 60)
    end, made = clock.now() + 60, 0
    while clock.now() < end:
        await pace.take_turn(background=True)
        made += 1
    assert made == pytest.approx(expected, abs=2)
