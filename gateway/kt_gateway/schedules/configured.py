"""The schedules that `gateway.yaml` and the creatures' triggers declare."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from kt_engine.config.hints import nearest
from kt_engine.config.timing import Once, Timing, next_due, shortest_gap
from kt_engine.creature.creature import Creature
from kt_engine.creature.timers import Timer
from kt_engine.errors import ConfigError
from kt_engine.store.database import Statement
from kt_engine.store.store import Store
from kt_gateway.config.destinations import Callback, Destination, parse_recipient
from kt_gateway.config.load import Config
from kt_gateway.config.runs import RunSettings
from kt_gateway.config.schema import WEB
from kt_gateway.core.runs.accept import new_run_id
from kt_gateway.db.runs import RunTable
from kt_gateway.db.schedules import Schedule, ScheduleTable, source_of


@dataclass(frozen=True, slots=True)
class Declared:
    run: RunSettings
    timing: Timing
    grace: float
    at_start: bool = False
    feeds_output: bool = False
    """Whether it runs in the session that its creature's own `output` hears."""


class Declarations:
    """Each is made when it is asked for, so thousands cost nothing beyond the config itself."""

    def __init__(self, config: Config, creatures: Mapping[str, Creature]) -> None:
        self._config = config
        self._triggers = {
            f"{name}.{timer.name}": (creatures[name], timer)
            for name in config.creatures
            if name in creatures
            for timer in creatures[name].timers
        }

    def __iter__(self) -> Iterator[str]:
        yield from self._config.settings.schedules
        yield from self._triggers

    def get(self, id: str, now: float) -> Declared | None:
        zone, grace = self._config.settings.timezone, self._config.settings.scheduling.grace
        if given := self._config.settings.schedules.get(id):
            return Declared(given, given.timing(now, zone), given.grace or grace)
        if id not in self._triggers:
            return None
        creature, timer = self._triggers[id]
        run, timing = _run_of(creature, timer), timer.timing(now, zone)
        feeds_output = creature.output is not None and not run.session
        return Declared(run, timing, timer.options.grace or grace, timer.at_start, feeds_output)

    def no_such(self, id: str) -> str:
        hint = nearest(id, self)
        advice = hint if hint.endswith("?") else "`kt-gateway schedules` lists them."
        return f"there is no schedule `{id}`. {advice}"

    async def reconcile(self, store: Store, *, starting: bool, serving: bool = False) -> None:
        """Bring the table into line. Only a gateway removes rows. Only its start makes any due."""
        table, now = ScheduleTable(store), store.clock.now()
        stored = {schedule.id: schedule for schedule in await table.from_config()}
        rows: list[Statement] = []
        for id in self:
            declared, old = self.get(id, now), stored.pop(id, None)
            assert declared
            new = Schedule(id, self._config.creature_of(declared.run), declared.timing, None)
            if starting and declared.at_start and not (old and old.paused):
                rows.append(table.put(replace(new, next_at=now)))
            elif not old or old.timing != new.timing:
                rows += _begun(store, new, declared.grace)
            elif old.creature != new.creature:
                rows.append(table.put(replace(old, creature=new.creature)))
        rows += [table.delete(id) for id in stored if starting or serving]
        if rows:
            await store.database.commit(*rows)


def check_schedules(config: Config, creatures: Mapping[str, Creature]) -> None:
    """What a creature's own config cannot know to be wrong."""
    for name, creature in creatures.items():
        for timer in creature.timers:
            with config.document.blamed("creatures", name, "triggers", timer.name):
                recipients = _run_of(creature, timer).deliver_to
                if shortest_gap(timer.timing(0)) < 1:
                    raise ConfigError("on the gateway, the shortest `interval` is one second")
            for to in recipients:
                if isinstance(to, Destination):
                    keys = ("creatures", name, "triggers", timer.name, "deliver_to")
                    config.require(to.account, [*config.accounts, WEB], "platform", *keys)


def trigger_recipients(creatures: Mapping[str, Creature]) -> list[Destination | Callback]:
    timers = [timer for creature in creatures.values() for timer in creature.timers]
    return [parse_recipient(to) for timer in timers for to in timer.deliver_to]


def _run_of(creature: Creature, timer: Timer) -> RunSettings:
    keys = {"creature": creature.name, "prompt": timer.prompt, "deliver_to": timer.deliver_to}
    return RunSettings.model_validate(
        keys | timer.options.model_dump(include={"session", "timeout"})
    )


def _begun(store: Store, schedule: Schedule, grace: float) -> list[Statement]:
    """An old `at` that was left in the file must not go off in a new data folder."""
    table, timing, now = ScheduleTable(store), schedule.timing, store.clock.now()
    if not isinstance(timing, Once):
        return [table.put(replace(schedule, next_at=next_due(timing, now)))]
    if now - timing.at <= grace:
        return [table.put(replace(schedule, next_at=timing.at))]
    why, source = "Its time had passed when it was first read.", source_of(schedule.id)
    return [
        table.put(schedule),
        RunTable(store).add_unrun(new_run_id(), source, "missed", why, timing.at),
    ]
