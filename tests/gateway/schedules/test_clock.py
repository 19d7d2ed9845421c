"""A clock that was ahead for a while leaves nothing waiting for that date."""

import pytest

from kt_gateway.db.schedules import ScheduleTable
from tests.waiting import until

YEAR = 365 * 86400


@pytest.mark.parametrize("restart", [False, True])
async def test_once_the_clock_is_corrected_schedules_and_chats_go_on(world, chat, restart):
    to = {"text": "tick", "deliver_to": f"telegram:{chat.room.chat}"}
    schedules = {"daily": {"cron": "0 9 * * *", **to}, "hourly": {"every": "1h", **to}}
    await world.start(schedules=schedules, account={"pacing": True, "rate_limit": "2/minute"})

    async def dues():
        return [s.next_at - world.clock.now() for s in await ScheduleTable(world.store).page("", 9)]

    async def both_due_within_a_day():
        world.clock.skip(5)
        return len(found := await dues()) == 2 and all(0 < due <= 86400 for due in found)

    await until(both_due_within_a_day)
    world.clock.skip(YEAR)
    await until(both_due_within_a_day)
    for word in ("one", "two"):
        await chat.say(world.ben, dm := chat.dm(world.ben), word)
        await world.clock.skip_until(lambda word=word: f"re {word}" in chat.texts(dm))
    if restart:
        await world.stop()
    world.clock.skipped -= YEAR  # Timers go by the time that passes, and not by the date.
    if restart:
        await world.start()
    await until(both_due_within_a_day)
    await chat.say(world.ben, dm, "three")
    await world.clock.skip_until(lambda: "re three" in chat.texts(dm))
