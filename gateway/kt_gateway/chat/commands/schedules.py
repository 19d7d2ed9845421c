"""`/schedules` and `/timezone`."""

from kt_engine.config.timing import local_time, zone_name
from kt_engine.errors import ConflictError, NotFoundError
from kt_gateway.chat.inbound.message import InboundMessage, Plan
from kt_gateway.core.notices import literal
from kt_gateway.core.services import Services
from kt_gateway.db.schedules import Schedule, ScheduleTable
from kt_gateway.schedules.phrases import find_zone
from kt_gateway.schedules.service import Schedules, ScheduleViewer, in_words

_USAGE = "`/schedules pause ID`, `/schedules resume ID` or `/schedules delete ID`"
_MOST_LISTED = 50


async def schedules(inbound: InboundMessage, argument: str, services: Services) -> Plan:
    viewer = ScheduleViewer(services.store, inbound.person, inbound.audience, inbound.is_owner)
    verb, id = [*argument.split(maxsplit=1), "", ""][:2]
    if verb.lower() in ("", "list"):
        return inbound.answer(await _listing(viewer))
    if verb.lower() not in ("pause", "resume", "delete") or not id:
        return inbound.answer(f"Write `/schedules` for the list, or {_USAGE}.")
    if not (schedule := await viewer.find(id)):
        return inbound.answer("There is no such schedule here. `/schedules` lists them.")
    if not await viewer.may_change(schedule):
        return inbound.answer("Only whoever made that schedule, or an owner, can change it.")
    try:
        return inbound.answer(await _change(verb.lower(), schedule, services))
    except (ConflictError, NotFoundError) as error:
        return inbound.answer(f"{error}.")


async def timezone(inbound: InboundMessage, argument: str, services: Services) -> Plan:
    now, people = services.store.clock.now(), services.people
    if not (wanted := argument.strip()):
        zone = zone_name(inbound.zone(services.settings))
        return inbound.answer(
            f"I go by {literal(zone)} for you, where it is {local_time(now, zone)}."
            " To change that, write `/timezone` and a zone such as `Europe/Berlin`."
        )
    try:
        own = None if wanted.lower() == "default" else find_zone(wanted).key
    except ValueError as error:
        return inbound.answer(f"That is an {error}")
    zone = own or zone_name(services.settings.timezone)
    text = f"Your time zone is now {literal(zone)}, where it is {local_time(now, zone)}."
    return inbound.answer(
        f"{text} Schedules that exist keep theirs.",
        *people.meet(inbound.account.name, inbound.message.author.id),
        people.set_timezone(inbound.person, own),
    )


async def _listing(viewer: ScheduleViewer) -> str:
    if not (seen := await viewer.sees()):
        return "Nothing is scheduled here."
    lines = [f"- {viewer.line(schedule)}" for schedule in seen[:_MOST_LISTED]]
    if more := len(seen[_MOST_LISTED:]):
        lines.append(f"- and {more} more")
    return "\n".join([*lines, "", f"To change one, write {_USAGE}."])


async def _change(verb: str, schedule: Schedule, services: Services) -> str:
    """Each of these is harmless if the command is delivered twice."""
    manager, name = Schedules.serving(services), literal(schedule.id)
    if verb == "delete":
        await manager.delete(schedule.id)
        return f"{name} is deleted."
    if verb == "pause":
        await manager.pause(schedule.id)
        return f"{name} is paused."
    await manager.resume(schedule.id)
    resumed = await ScheduleTable(services.store).get(schedule.id)
    return f"{name} is resumed. {in_words(resumed) if resumed else ''}".strip()
