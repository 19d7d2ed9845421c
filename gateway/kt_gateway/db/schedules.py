"""Schedules, and when each is next due."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field, TypeAdapter

from kt_adapters import ChatId
from kt_engine.config.timing import Timing
from kt_engine.session.parties import Audience, Principal, PrincipalId
from kt_engine.store.database import Statement, Value
from kt_engine.store.store import Store
from kt_engine.util.text import title_of
from kt_gateway.db.addresses import Target, is_in_chat
from kt_gateway.db.runs import OUTAGE

_SOURCE = "schedule:"
_LAST_RUN = "(SELECT COALESCE(MAX(number), 0) FROM runs)"
_THEIRS = "(creator = ? OR creator IN (SELECT id FROM people WHERE merged_into = ?))"


@dataclass(frozen=True, slots=True)
class ChatSchedule:
    """What was asked for in a chat. It is stored: add fields only with defaults."""

    creator: Principal
    target: Target
    prompt: str
    text: str

    @property
    def room(self) -> str | None:
        audience = self.target.audience
        return audience.id if audience and audience.kind == "room" else None


@dataclass(frozen=True, slots=True)
class Schedule:
    id: str
    creature: str
    timing: Timing
    next_at: float | None
    paused: str = ""
    """Why, if it is."""
    chat_schedule: ChatSchedule | None = None
    """None for one from the config, which says what it does."""

    @property
    def title(self) -> str:
        """One that was made in a chat has only a random id, so it goes by what it does."""
        made = self.chat_schedule
        return title_of(made.prompt or made.text) if made else self.id

    @property
    def has_maker(self) -> bool:
        """Whether a person made it. They are then told of its trouble, and the operator is not."""
        return bool(self.chat_schedule and self.chat_schedule.creator.kind == "person")


_TIMING: TypeAdapter[Timing] = TypeAdapter(Annotated[Timing, Field(discriminator="kind")])
_CHAT_SCHEDULE = TypeAdapter(ChatSchedule)


def source_of(id: str) -> PrincipalId:
    """What the run history knows a schedule's runs by."""
    return PrincipalId(_SOURCE + id)


class ScheduleTable:
    """Reads and writes the stored schedules."""

    def __init__(self, store: Store) -> None:
        self._database = store.database
        self.changed = store.wakeups.tables["schedules"]
        """Set when a schedule may have become due sooner. The scheduler waits on it."""

    async def last_report(
        self, id: str, audience: Audience, fixed_text: str
    ) -> tuple[float, str] | None:
        """When a schedule last had something to say to this audience, and what it said.

        A run that posts a fixed text has that as its reply if its creature stays silent.
        """
        rows = await self._database.query(
            "SELECT finished_at, reply FROM runs JOIN sessions ON sessions.id = session"
            " WHERE source = ? AND status = 'done' AND audience_id = ? AND reply <> ?"
            " ORDER BY number DESC LIMIT 1",
            *(source_of(id), audience.id, fixed_text),
        )
        return (rows[0][0], rows[0][1]) if rows else None

    def put(self, schedule: Schedule) -> Statement:
        """Adds a schedule, or updates the creature, timing and due time of one that exists."""
        chat_schedule = schedule.chat_schedule
        from_chat = chat_schedule and (
            chat_schedule.creator.id,
            chat_schedule.room,
            _CHAT_SCHEDULE.dump_json(chat_schedule).decode(),
        )
        return Statement(
            f"INSERT INTO schedules VALUES (?, ?, ?, ?, '', {_LAST_RUN}, ?, ?, ?)"
            " ON CONFLICT (id) DO UPDATE SET creature = excluded.creature,"
            " timing = excluded.timing, next_at = excluded.next_at",
            [
                *(schedule.id, schedule.creature, _TIMING.dump_json(schedule.timing).decode()),
                *(schedule.next_at, *(from_chat or (None, None, None))),
            ],
            on_commit=lambda _: self.changed.set(),
        )

    def require_at_most(self, limit: int, creator: PrincipalId, added: str) -> Statement:
        return Statement(
            "UPDATE schedules SET paused = paused WHERE id = ?"
            f" AND (SELECT COUNT(*) FROM schedules WHERE {_THEIRS}) <= ?",
            [added, creator, creator, limit],
            guard=True,
            lock=f"schedules {creator}",
        )

    def require_idle(self, id: str, *, superseding: bool = False) -> Statement:
        """A guard. Its runs never overlap, so only the latest can be unfinished.

        A new occurrence supersedes one that waits for a model, which is ending just then.
        """
        delayed = " AND NOT (status = 'waiting' AND deadline IS NULL)" if superseding else ""
        return Statement(
            "UPDATE schedules SET paused = paused WHERE id = ?"
            f" AND (SELECT finished_at IS NULL{delayed} FROM runs"
            " WHERE source = ? AND pool <> '' ORDER BY number DESC LIMIT 1) IS NOT TRUE",
            [id, source_of(id)],
            guard=True,
            lock=source_of(id),
        )

    def advance(self, schedule: Schedule, to: float | None) -> Statement:
        """Of two processes that find it due, one gets through.

        A schedule from a chat is deleted when nothing more is due.
        """
        unchanged = "id = ? AND next_at = ? AND paused = ''"
        values = [schedule.id, schedule.next_at]
        if to is None and schedule.chat_schedule:
            return Statement(f"DELETE FROM schedules WHERE {unchanged}", values, guard=True)
        sql = f"UPDATE schedules SET next_at = ? WHERE {unchanged}"
        return Statement(sql, [to, *values], guard=True)

    def retime(self, schedule: Schedule, timing: Timing, next_at: float) -> Statement:
        """It does nothing if the due time has changed since the schedule was read."""
        return Statement(
            "UPDATE schedules SET timing = ?, next_at = ? WHERE id = ? AND next_at = ?",
            [_TIMING.dump_json(timing).decode(), next_at, schedule.id, schedule.next_at],
        )

    def pause(self, id: str, why: str, *, guard: bool = False) -> Statement:
        sql = "UPDATE schedules SET paused = ? WHERE id = ? AND paused = ''"
        return Statement(sql, [why, id], guard)

    async def pause_in_dm(self, account: str, chat: ChatId, reason: str) -> list[Statement]:
        """Pauses the schedules of a DM whose user has blocked the bot.

        In a room, a schedule's maker hears of each failure instead.
        """
        return [
            self.pause(schedule.id, f"because its chat was out of reach ({reason})")
            for schedule in await self._select("paused = '' AND errand LIKE ?", f"%{chat}%")
            if (made := schedule.chat_schedule) and made.target.standing.private
            if is_in_chat(made.target.address, account, chat)
        ]

    def resume(self, id: str, next_at: float | None) -> Statement:
        return Statement(
            f"UPDATE schedules SET paused = '', next_at = ?, counted_from = {_LAST_RUN}"
            " WHERE id = ? AND paused <> ''",
            [next_at, id],
            on_commit=lambda _: self.changed.set(),
        )

    def delete(self, id: str) -> Statement:
        return Statement("DELETE FROM schedules WHERE id = ?", [id])

    def delete_all_of(self, person: PrincipalId) -> Statement:
        return Statement(f"DELETE FROM schedules WHERE {_THEIRS}", [person, person])

    async def get(self, id: str) -> Schedule | None:
        return next(iter(await self._select("id = ?", id)), None)

    async def page(self, after: str, limit: int) -> list[Schedule]:
        return await self._select("id > ? ORDER BY id LIMIT ?", after, limit)

    async def from_config(self) -> list[Schedule]:
        return await self._select("creator IS NULL ORDER BY id")

    async def made_by(self, creator: PrincipalId) -> list[Schedule]:
        """Lists a person's schedules, also those from before they linked their accounts."""
        return await self._select(f"{_THEIRS} ORDER BY next_at NULLS FIRST, id", creator, creator)

    async def made_in(self, room: str) -> list[Schedule]:
        return await self._select("room = ? ORDER BY next_at NULLS FIRST, id", room)

    async def paused_themselves(self) -> list[tuple[Schedule, int]]:
        """Lists the schedules that the gateway has paused.

        Each has a number that tells this pause from its earlier ones.
        """
        where = "paused LIKE 'because %' ORDER BY id"
        sql = f"SELECT id, counted_from FROM schedules WHERE {where}"
        numbers = {row[0]: row[1] for row in await self._database.query(sql)}
        schedules = await self._select(where) if numbers else []
        return [(each, numbers[each.id]) for each in schedules if each.id in numbers]

    async def due(self, now: float, limit: int) -> list[Schedule]:
        return await self._select(
            "paused = '' AND next_at <= ? ORDER BY next_at LIMIT ?", now, limit
        )

    async def nearest_due(self) -> float | None:
        sql = "SELECT MIN(next_at) FROM schedules WHERE paused = ''"
        nearest: float | None = (await self._database.query(sql))[0][0]
        return nearest

    async def failing(self, pool: str, times: int) -> list[Schedule]:
        """Lists the schedules that have failed this often since their last success or resume."""
        return await self._select(
            "id IN (SELECT s.id FROM runs r"
            f" JOIN schedules s ON s.id = SUBSTR(r.source, {len(_SOURCE) + 1})"
            f" WHERE r.status = 'failed' AND r.pool = ? AND r.error NOT LIKE '{OUTAGE}%'"
            " AND s.paused = '' AND r.number > s.counted_from"
            " AND NOT EXISTS (SELECT 1 FROM runs later WHERE later.source = r.source"
            " AND later.number > r.number AND later.status IN ('done', 'silent'))"
            " GROUP BY s.id HAVING COUNT(*) >= ?)",
            pool,
            times,
        )

    async def _select(self, where: str, *values: Value) -> list[Schedule]:
        sql = f"SELECT id, creature, timing, next_at, paused, errand FROM schedules WHERE {where}"
        schedules = []
        for id, creature, timing, next_at, paused, body in await self._database.query(sql, *values):
            from_chat = _CHAT_SCHEDULE.validate_json(body) if body else None
            when = _TIMING.validate_json(timing)
            schedules.append(Schedule(id, creature, when, next_at, paused, from_chat))
        return schedules
