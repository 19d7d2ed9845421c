"""`add_schedule`, `list_schedules` and `delete_schedule`."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Annotated
from zoneinfo import ZoneInfo

from pydantic import JsonValue

from kt_adapters import AdapterError, ChatId, KnowsPlaces, Place
from kt_engine.config.timing import (
    Timing,
    local_time,
    next_due,
    shortest_gap,
    span_in_words,
    zone_name,
)
from kt_engine.session.parties import Audience, Principal, family_of
from kt_engine.store.database import GuardError
from kt_engine.store.store import Store
from kt_engine.tools.function import FunctionTool, tool
from kt_engine.tools.tool import ArgumentError, Tool, ToolContext, ToolError, ToolReturn
from kt_gateway.config.schema import Settings
from kt_gateway.core.account import Account
from kt_gateway.core.routing import Router
from kt_gateway.db.addresses import Origin, Target, address_of, target_of
from kt_gateway.db.people import People
from kt_gateway.db.runs import RunTable
from kt_gateway.db.schedules import ChatSchedule, Schedule, ScheduleTable, source_of
from kt_gateway.schedules.phrases import find_zone, parse_when
from kt_gateway.schedules.service import ScheduleViewer, in_words

_LONGEST_TASK = 4000
# Forms and not examples, which a small model would copy. A refusal gives some.
_WHEN = (
    "In the user's local time: in N minutes | WEEKDAY HH:MM | YYYY-MM-DD HH:MM | every N hours"
    " | every day HH:MM | every WEEKDAY HH:MM | a cron line"
)
_OTHER_WORDS_FOR_WHEN = {
    "every_minutes": "every {} minutes",
    "daily_at": "every day {}",
    "hourly_at": "{} * * * *",
    "every": "every {}",
    "cron": "{}",
    "at": "{}",
}


def schedule_tools(settings: Settings, accounts: Mapping[str, Account] = {}) -> dict[str, Tool]:
    actions = _Actions(settings, accounts)
    add = tool(repeatable=True)(actions.add_schedule)
    tools = [
        _Lenient(**{field.name: getattr(add, field.name) for field in fields(add)}),
        tool(read_only=True, repeatable=True)(actions.list_schedules),
        tool(repeatable=True)(actions.delete_schedule),
    ]
    return {made.name: made for made in tools}


@dataclass(frozen=True, kw_only=True)
class _Lenient(FunctionTool):
    """It also takes the arguments of other frameworks' tools, which its schema does not offer."""

    async def run(self, arguments: Mapping[str, JsonValue], context: ToolContext) -> ToolReturn:
        given = {key: value for key, value in arguments.items() if value is not None}
        for key, phrase in _OTHER_WORDS_FOR_WHEN.items():
            if key in given and "when" not in given:
                given["when"] = phrase.format(str(given.pop(key)).lstrip(":"))
        return await super().run(given, context)


class _Actions:
    def __init__(self, settings: Settings, accounts: Mapping[str, Account]) -> None:
        self._settings = settings
        self._accounts = accounts

    async def add_schedule(
        self,
        when: Annotated[str, _WHEN],
        context: ToolContext,
        text: Annotated[str, "A reminder to send as it is"] = "",
        prompt: Annotated[str, "Or a task for you to do then, complete in itself"] = "",
        timezone: Annotated[str, "Only if the user names one"] = "",
        in_channel: Annotated[bool, "True if it is for the channel, not just this thread"] = False,
    ) -> str:
        """Schedule a reminder or a task in this chat, once or repeating."""
        store, id, limits = context.engine.store, context.ticket, self._settings.scheduling
        table = ScheduleTable(store)
        if context.sender.kind != "person" and not limits.runs_may_add:
            raise ToolError("Only a person in a chat can have a schedule added.")
        creator, target = await self._asker(context)
        # A crash may have cut this very call off, after it had done its work.
        if stored := await table.get(id):
            return _confirmation(stored)
        if await RunTable(store).history(source_of(id), 1):
            return "It was scheduled, and has run already."
        if not 0 < len(text.strip() + prompt.strip()) <= _LONGEST_TASK:
            raise ArgumentError(f"give a `text` or a `prompt`, of up to {_LONGEST_TASK} characters")
        timing, next_at = await self._timing(store, when, timezone, creator)
        creature = family_of(context.agent_name)
        target = await self._channel_of(target, creature) if in_channel else target
        chat_schedule = ChatSchedule(creator, target, prompt.strip(), text.strip())
        schedule = Schedule(id, creature, timing, next_at, "", chat_schedule)
        within_limit = table.require_at_most(limits.max_per_person, creator.id, id)
        try:
            await store.database.commit(table.put(schedule), within_limit)
        except GuardError:
            raise ToolError(
                f"Not scheduled: one person may have {limits.max_per_person}. Delete one first."
            ) from None
        return _confirmation(schedule)

    async def list_schedules(self, context: ToolContext) -> str:
        """List the reminders and scheduled tasks."""
        viewer = await self._viewer(context)
        return "\n".join(map(viewer.line, await viewer.sees())) or "There are none."

    async def delete_schedule(self, id: str, context: ToolContext) -> str:
        """Delete a schedule, by its id from list_schedules."""
        viewer = await self._viewer(context)
        if not (schedule := await viewer.find(id)):
            raise ToolError("There is no such schedule here, or no longer. See list_schedules.")
        if not await viewer.may_change(schedule):
            raise ToolError("Only whoever made that schedule can have it deleted.")
        await viewer.store.database.commit(ScheduleTable(viewer.store).delete(schedule.id))
        return "Deleted."

    async def _viewer(self, context: ToolContext) -> ScheduleViewer:
        asker, _ = await self._asker(context)
        return ScheduleViewer(context.engine.store, asker.id, context.audience)

    async def _asker(self, context: ToolContext) -> tuple[Principal, Target]:
        """The run of a person's schedule acts for them, and any other run for itself."""
        origin, address, asker = Origin.from_ref(context.ref), context.address, context.sender
        if not (origin and address and (origin.run or asker.kind == "person")):
            raise ToolError("Schedules belong to a chat, and no one has asked for this in one.")
        target = Target(address, origin.standing, context.audience)
        if origin.run and origin.run.payer:
            asker = Principal("person", origin.run.payer, asker.name, origin.standing.user)
        known_as = await People(context.engine.store).now_known_as(asker.id)
        return replace(asker, id=known_as), target

    async def _channel_of(self, target: Target, creature: str) -> Target:
        """Takes a target out of its thread, if the same people can read the channel."""
        account, place = target.address.outlet, target_of(target.address)
        if not (isinstance(place, Place) and place.thread):
            return target
        channel = Audience("room", f"{account}:{place.chat}")
        if not target.standing.private and target.audience != channel:
            raise ToolError(
                "Not scheduled: this thread is private, so nothing goes from it to the channel."
                " The user can ask in the channel, or have it posted here."
            )
        router = Router(self._settings.routes, next(iter(self._settings.creatures), creature))
        if not (route := router.match(account, target.standing)) or creature not in route.creature:
            raise ToolError("Not scheduled: you answer only in this thread, not in its channel.")
        if not (target.standing.private or await self._may_write(account, target, place.chat)):
            raise ToolError(
                "Not scheduled: the channel takes no messages, or none from this user."
                " It can be posted in this thread."
            )
        return replace(target, address=address_of(account, Place(place.chat)))

    async def _may_write(self, name: str, target: Target, chat: ChatId) -> bool:
        """A forum has only threads, and in some channels most people may write only in those."""
        account, user = self._accounts[name], target.standing.user
        if not (user and isinstance(account.adapter, KnowsPlaces)):
            return True
        try:
            return (await account.adapter.rights(user, account.moves.theirs(Place(chat)))).write
        except AdapterError as error:
            raise ToolError(f"Not scheduled: the channel cannot be looked up ({error}).") from None

    async def _timing(
        self, store: Store, when: str, timezone: str, creator: Principal
    ) -> tuple[Timing, float]:
        settings, now = self._settings, store.clock.now()
        own = await People(store).timezone(creator.id)
        try:
            named = find_zone(timezone) if timezone.strip() else None
            zone = zone_name(named, ZoneInfo(own) if own else None, settings.timezone)
            timing = parse_when(when[:200], now, zone)
        except ValueError as error:
            raise ArgumentError(str(error).rstrip(".")) from None
        if (next_at := next_due(timing, now)) is None:
            raise ArgumentError(f"that time has passed. It is now {local_time(now, zone)}")
        if shortest_gap(timing) < (shortest := settings.scheduling.shortest_interval):
            raise ToolError(
                f"Not scheduled: runs must be at least {span_in_words(shortest)} apart."
            )
        return timing, next_at


def _confirmation(schedule: Schedule) -> str:
    place = schedule.chat_schedule and target_of(schedule.chat_schedule.target.address)
    where = " in this thread" if isinstance(place, Place) and place.thread else ""
    return (
        f"Scheduled{where}, with id {schedule.id}. Tell the user when it runs: {in_words(schedule)}"
    )
