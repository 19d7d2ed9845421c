"""What `kt-gateway schedules` does and prints."""

import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import asdict, replace
from itertools import islice
from zoneinfo import ZoneInfo

from kt_engine.config.timing import Every, Timing, instant_of, local_time, parse_moment
from kt_engine.creature.creature import Creature
from kt_engine.errors import ConfigError, NotFoundError
from kt_engine.models.catalog import Models
from kt_engine.store.store import Store
from kt_engine.util.text import scrubbed
from kt_gateway.app.creatures import load_creatures
from kt_gateway.cli.common import Report, iso, run_facts
from kt_gateway.config.load import Config
from kt_gateway.db.data_folder import DataFolder
from kt_gateway.db.runs import Run
from kt_gateway.db.schedules import ScheduleTable
from kt_gateway.db.storage import open_store, server_of
from kt_gateway.schedules.configured import Declarations, check_schedules
from kt_gateway.schedules.service import ScheduleInfo, Schedules

_ALL = 2**31 - 1


async def listing(config: Config, store: Store) -> Report:
    async with _schedules(config, store) as schedules:
        found = await schedules.page(_ALL)
    data = [asdict(info) | {"next_at": info.next_at and iso(info.next_at)} for info in found]
    return Report([*map(_line, found)] or ["There are no schedules."], data)


async def run(name: str, config: Config, store: Store) -> Report:
    async with _schedules(config, store) as schedules:
        receipt = await schedules.run_now(name)
    waits = "" if await server_of(config, store) else ", for when the gateway next starts"
    line = f"A run of {name} is queued{waits}. `kt-gateway schedules history {name}` shows it."
    return Report([line], {"run": receipt.run, "session": receipt.session})


async def pause(name: str, config: Config, store: Store) -> Report:
    async with _schedules(config, store) as schedules:
        return Report([_line(await schedules.pause(name))])


async def resume(name: str, config: Config, store: Store) -> Report:
    async with _schedules(config, store) as schedules:
        return Report([_line(await schedules.resume(name))])


async def delete(name: str, config: Config, store: Store) -> Report:
    async with _schedules(config, store) as schedules:
        await schedules.delete(name)
    return Report([f"{name} is deleted."])


async def history(name: str, limit: int, config: Config, store: Store) -> Report:
    async with _schedules(config, store) as schedules:
        runs = await schedules.history(name, limit)
    return Report([*map(_run_line, runs)] or [f"{name} has not run."], [*map(run_facts, runs)])


async def upcoming(config: Config, name: str, start: str | None, count: int) -> list[str]:
    timing, since = await _timing(config, name, as_stored=start is None), time.time()
    if start is not None:
        try:
            since = instant_of(parse_moment(start), ZoneInfo(timing.zone))
        except ValueError as error:
            raise ConfigError(f"--from: {error}") from None
        if isinstance(timing, Every):
            timing = replace(timing, since=since)
    return [iso(due) for due in islice(timing.after(since), count)]


async def _timing(config: Config, name: str, *, as_stored: bool) -> Timing:
    """The database is read only for a schedule made in a chat, or for when an interval began."""
    creatures = {} if name in config.settings.schedules else _creatures(config)
    declarations, folder = Declarations(config, creatures), DataFolder(config.data_dir)
    declared = declarations.get(name, time.time())
    if (config.settings.cluster or folder.path.exists()) and (
        not declared or (as_stored and isinstance(declared.timing, Every))
    ):
        async with open_store(config) as store:
            stored = await ScheduleTable(store).get(name)
        if stored and (stored.chat_schedule or (declared and declared.timing == stored.timing)):
            return stored.timing
    if not declared:
        raise ConfigError(declarations.no_such(name))
    return declared.timing


@asynccontextmanager
async def _schedules(config: Config, store: Store) -> AsyncIterator[Schedules]:
    """A serving gateway reads the config for itself, so its rows are left alone."""
    creatures = _creatures(config)
    if not await server_of(config, store):
        await Declarations(config, creatures).reconcile(store, starting=False)
    try:
        yield Schedules(config, store, creatures)
    except NotFoundError as error:  # an unknown name is bad usage
        raise ConfigError(str(error)) from None


def _creatures(config: Config) -> Mapping[str, Creature]:
    creatures = load_creatures(config, Models(config.models))
    check_schedules(config, creatures)
    return creatures


def _line(info: ScheduleInfo) -> str:
    state = f"paused {info.paused}" if info.paused else "nothing due"
    if info.next_at:
        state = f"next {local_time(info.next_at, info.timezone)}"
    to = f" to {', '.join(info.deliver_to)}" if info.deliver_to else ""
    return f"{info.id}: {info.when}; {state}; {info.creature}{to}"


def _run_line(run: Run) -> str:
    cost = f"{run.tokens:,} tokens" + (f" ${run.usd:.4f}" if run.usd else "")
    gist = scrubbed((run.error or run.reply)[:100])
    return f"{iso(run.due_at)}  {run.status:8}{cost:>14}  {gist}".rstrip()
