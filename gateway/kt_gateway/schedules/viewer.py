"""Schedules as someone in a chat may see and change them."""

from dataclasses import dataclass

from kt_engine.config.timing import Once, local_time
from kt_engine.session.parties import Audience, PrincipalId
from kt_engine.store.store import Store
from kt_gateway.core.notices import literal
from kt_gateway.db.addresses import describe
from kt_gateway.db.people import People
from kt_gateway.db.schedules import Schedule, ScheduleTable

_LONGEST_GIST = 120


@dataclass(frozen=True, slots=True)
class ScheduleViewer:
    store: Store
    who: PrincipalId
    """As they are known now, after any `/link`."""
    audience: Audience
    """Who will read the answer."""
    is_owner: bool = False

    async def sees(self) -> list[Schedule]:
        """A room sees those made in it. In private, it is one's own from everywhere."""
        table = ScheduleTable(self.store)
        if self.audience.kind == "room":
            return await table.made_in(self.audience.id)
        own = await table.made_by(self.who)
        if self.audience != Audience("person", self.who):  # a run, whose answer others read
            return [
                s
                for s in own
                if s.chat_schedule and s.chat_schedule.target.audience == self.audience
            ]
        return [*own, *await table.from_config()] if self.is_owner else own

    async def find(self, id: str) -> Schedule | None:
        wanted = id.strip("`\"' ")
        return next((schedule for schedule in await self.sees() if schedule.id == wanted), None)

    async def may_change(self, schedule: Schedule) -> bool:
        """Of those that they see."""
        if self.is_owner or not schedule.chat_schedule:
            return self.is_owner
        return await People(self.store).now_known_as(schedule.chat_schedule.creator.id) == self.who

    def line(self, schedule: Schedule) -> str:
        line = f"{literal(schedule.id)}: {in_words(schedule)}"
        if not (chat_schedule := schedule.chat_schedule):
            return line
        gist = chat_schedule.text or chat_schedule.prompt
        line += f" {literal(gist[:_LONGEST_GIST] + '…' * (len(gist) > _LONGEST_GIST))}"
        if self.audience.kind == "room":
            return f"{line}, by {literal(chat_schedule.creator.name)}"
        return (
            f"{line}, in {literal(describe(chat_schedule.target.address))}"
            if chat_schedule.room
            else line
        )


def in_words(schedule: Schedule) -> str:
    timing = schedule.timing
    if schedule.paused:
        return f"{timing}. Paused {schedule.paused}."
    if schedule.next_at is None or isinstance(timing, Once):
        return f"{timing}."
    return f"{timing}. Next run: {local_time(schedule.next_at, timing.zone)}."
