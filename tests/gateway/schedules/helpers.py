import re
from datetime import datetime

from kt_gateway.schedules.service import Schedules
from tests.emulators.models import calls
from tests.waiting import until
from tests.world import relay

TOOLS = ["add_schedule", "list_schedules", "delete_schedule"]


def instant(text):
    return datetime.fromisoformat(text).timestamp()


def travel(world, to):
    world.clock.skip(instant(to) - world.clock.now())


def schedules(world):
    return Schedules.serving(world.gateway.services)


async def start(world, **settings):
    """With a creature that can schedule, and once the config's schedules are stored."""
    world.model.respond = relay
    settings["creatures"] = settings.get("creatures") or world.creature(tools=TOOLS)
    await world.start(timezone="UTC", **settings)
    for name in settings.get("schedules", ()):
        await listed(world, name)


async def listed(world, name):
    async def found():
        return next((info for info in await schedules(world).page() if info.id == name), None)

    return await until(found)


async def ended(world, name, count):
    """Wait for so many runs to be over, and return all that are, the oldest first."""

    async def enough():
        runs = await world.gateway.services.runs.table.history(f"schedule:{name}", 1000)
        over = [run for run in reversed(runs) if run.is_over]
        return len(over) >= count and over

    return await until(enough)


async def use(world, user, tool, place=None, **arguments):
    """Have the model call a tool for someone, and return what the tool said."""
    model, before = world.model, len(world.model.requests)
    model.script(calls(tool, **arguments))
    await world.chat.say(user, place or world.chat.dm(user), "please", mention=bool(place))
    await until(lambda: model.requests[before + 1 :])
    await world.at_rest()
    return model.requests[before + 1].messages[-1][1]


async def add(world, user, when, place=None, **arguments):
    said = await use(world, user, "add_schedule", place, when=when, **arguments)
    assert said.startswith("Scheduled"), said
    return re.search(r"id (\w+)", said)[1]
