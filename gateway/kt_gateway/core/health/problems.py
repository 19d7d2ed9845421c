"""Works out the gateway's present problems from what is stored, so that they clear by themselves.

The Overview, `status`, `doctor`, `/metrics` and `notify` only show what this finds.
"""

import json
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Literal
from urllib.parse import quote

from kt_engine.models.model import Fault
from kt_engine.store.store import Store
from kt_engine.util.clock import local_time
from kt_gateway.config.budgets import SCOPES
from kt_gateway.config.load import Config
from kt_gateway.core.budgets.report import spender_names
from kt_gateway.core.notices import literal
from kt_gateway.core.outages.delays import FIXES
from kt_gateway.db.health import read_health, read_refused_configs
from kt_gateway.db.outages import FOR_NON_OWNERS, OutageTable
from kt_gateway.db.runs import RunTable
from kt_gateway.db.schedules import ScheduleTable, source_of
from kt_gateway.db.spending import Spending

Kind = Literal["node", "config", "account", "model", "budget", "schedule", "delivery"]
Level = Literal["fault", "warning"]

_CONNECT_SECONDS = 120  # A link that is back sooner is not worth a message.


@dataclass(frozen=True, slots=True)
class Problem:
    """Its texts are Markdown, with other people's words as inline code."""

    kind: Kind
    level: Level
    title: str
    cause: str
    fix: str
    link: str
    """The page of Studio to go to, from its root."""
    occurrence: tuple[object, ...] = ()
    """Tells this occurrence from any other. The operator is told once of each that has one."""
    account: str = ""
    """The account that cannot carry the news, since the problem is with it."""

    @property
    def key(self) -> str:
        return json.dumps([self.kind, *self.occurrence])

    @property
    def summary(self) -> str:
        return f"{self.title}: {self.cause}"

    def __str__(self) -> str:
        return f"{self.summary}. {self.fix}."


async def read_problems(
    config: Config, store: Store, *, is_running: bool = True, node_trouble: str | None = None
) -> list[Problem]:
    """Faults come first. A node's own trouble cannot be stored, so a node passes it in."""
    sources = [_configs, _accounts, _models] if is_running else []
    sources += [_budgets, _schedules, _deliveries]
    problems = [problem for source in sources async for problem in source(config, store)]
    if node_trouble:
        fix = "Run `kt-gateway doctor` on its machine"
        problems.insert(0, Problem("node", "fault", "Work cannot go on", node_trouble, fix, ""))
    return sorted(problems, key=lambda problem: problem.level != "fault")


async def _configs(config: Config, store: Store) -> AsyncIterator[Problem]:
    for refused in await read_refused_configs(store.database):
        yield Problem(
            "config",
            "fault",
            title="The config was not reloaded, so the old one stays",
            cause=literal(refused.reason),
            fix="Mend the edit or take it back. `kt-gateway check` tries it first",
            link="creatures",
            occurrence=(refused.at,),
        )


async def _accounts(config: Config, store: Store) -> AsyncIterator[Problem]:
    for name, health in sorted((await read_health(store.database)).items()):
        if name not in config.accounts or health.state == "up":
            continue
        is_lasting = store.clock.now() - health.since >= _CONNECT_SECONDS
        fix = "It keeps trying. If this lasts, check the network and run `kt-gateway doctor`"
        if health.state == "stopped":
            state, is_lasting = "has stopped", True
            fix = "Mend that, and then reload or restart the gateway"
        elif is_lasting:
            state = "cannot connect"
        else:
            state = "is connecting" if health.state == "connecting" else "has lost its link"
        yield Problem(
            "account",
            "fault" if is_lasting else "warning",
            title=f"{name} {state}",
            cause=literal(health.detail) if health.detail else "its platform has not answered",
            fix=fix,
            link="#accounts",
            occurrence=(name, health.since) if is_lasting else (),
            account=name,
        )


async def _models(config: Config, store: Store) -> AsyncIterator[Problem]:
    table = OutageTable(store)
    for outage in await table.all():
        if outage.model.removesuffix(FOR_NON_OWNERS) not in config.models:
            continue
        state = "is failing" if outage.retry_at else "was failing a moment ago"
        if outage.retry_at and outage.model in await table.awaited():
            state += ", and work waits for it"
        yield Problem(
            "model",
            "fault" if outage.retry_at else "warning",
            title=f"The model {literal(outage.model)} {state}",
            cause=literal(outage.cause),
            fix=FIXES[Fault(outage.fault)],
            link="#working",
            occurrence=(outage.model, outage.since),
        )


async def _budgets(config: Config, store: Store) -> AsyncIterator[Problem]:
    settings, spending = config.settings, Spending(store.database)
    today = local_time(store.clock.now(), settings.timezone).date()
    caps = [(scope, cap) for scope in SCOPES for cap in settings.budgets.caps(scope)]
    for scope, cap in caps:
        near = await spending.near_cap(scope, cap, settings.budgets.warn_at, today)
        names = await spender_names(store, scope, near)
        for holder, used in near.items():
            is_reached = used >= cap.amount
            yield Problem(
                "budget",
                "fault" if is_reached and scope == "total" else "warning",
                title="Budget reached" if is_reached else "Budget warning",
                cause=f"{literal(str(names[holder]))} has used {cap.shown(used)}"
                f" of {cap.shown(cap.amount)} for the {cap.period}",
                fix=f"Raise `budgets.{scope}.{cap.key}`, or wait for the next {cap.period}",
                link=f"people?period={cap.period}",
                occurrence=(scope, holder, str(cap), str(cap.began(today)), is_reached),
            )


async def _schedules(config: Config, store: Store) -> AsyncIterator[Problem]:
    for schedule, number in await ScheduleTable(store).paused_themselves():
        runs = await RunTable(store).history(source_of(schedule.id), 20)
        error = next((run.error for run in runs if run.status == "failed"), "")
        detail = f". The last error: {literal(error[:300])}" if error else ""
        resume = literal(f"!schedules resume {schedule.id}")
        fix = f"Mend that, and resume it in Studio or with {resume} in a direct message"
        yield Problem(
            "schedule",
            "warning" if schedule.has_maker else "fault",
            title=f"The gateway has paused the schedule {literal(schedule.title)}",
            cause=schedule.paused.removeprefix("because ") + detail,
            fix="Resume or delete it, unless its maker does" if schedule.has_maker else fix,
            link=f"schedules/{quote(schedule.id, safe='')}",
            occurrence=() if schedule.has_maker else (schedule.id, number),
        )


async def _deliveries(config: Config, store: Store) -> AsyncIterator[Problem]:
    """No one is told of these here, since delivery tells whoever was waiting for each."""
    if count := await store.outbox.count_given_up(0, 0):
        yield Problem(
            "delivery",
            "warning",
            title=f"{count:,} {'reply' if count == 1 else 'replies'} could not be delivered",
            cause="the chat refused, or was out of reach for too long",
            fix="Retry or dismiss each, in Studio or with `kt-gateway outbox`",
            link="#undelivered",
        )
