"""The metrics as Prometheus reads them. Gauges are read from the database for each scrape."""

import asyncio
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, product
from typing import TypeVar, get_args

from prometheus_client import PROCESS_COLLECTOR, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.utils import floatToGoString

from kt_engine.store.backlog import read_backlog
from kt_engine.store.store import Store
from kt_gateway.core.account import Account
from kt_gateway.core.health.problems import Kind, Level, Problem, read_problems
from kt_gateway.core.runs.pools import CALLERS, SCHEDULES
from kt_gateway.core.services import Services
from kt_gateway.db.addresses import CALLBACKS
from kt_gateway.db.hosts import HOST
from kt_gateway.db.runs import RunTable
from kt_gateway.web.metrics.meter import BOUNDS, TurnCounters

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

F = TypeVar("F", CounterMetricFamily, GaugeMetricFamily)
K = TypeVar("K", bound=Sequence[str])

_SOURCES = ("person", "schedule", "webhook", "caller")


@dataclass(frozen=True, slots=True)
class _Scrape:
    metrics: Sequence[Metric]

    def collect(self) -> Iterable[Metric]:
        return self.metrics


async def scrape(services: Services, meter: TurnCounters) -> bytes:
    store, accounts = services.store, services.accounts
    problems = await read_problems(services.config, store, node_trouble=services.node_trouble())
    metrics = [*_counted(meter), *_links(accounts), *await _queues(store, accounts)]
    metrics.append(_problems(problems))
    tasks = GaugeMetricFamily("kt_tasks", "Tasks of the event loop.", len(asyncio.all_tasks()))
    return generate_latest(_Scrape([*metrics, tasks, *PROCESS_COLLECTOR.collect()]))


def _counted(meter: TurnCounters) -> Iterator[Metric]:
    # A series that first appears at 1 has no increase to alert on.
    turns = {key: meter.turns[key] for key in product(_SOURCES, ("done", "failed", "stopped"))}
    yield _with(CounterMetricFamily("kt_turns", "Turns ended.", labels=["source", "status"]), turns)
    seconds = HistogramMetricFamily("kt_turn_seconds", "How long turns took.", labels=["source"])
    for source in _SOURCES:
        durations = meter.durations[source]
        buckets = zip(map(floatToGoString, BOUNDS), accumulate(durations.counts), strict=True)
        seconds.add_metric([source], list(buckets), durations.total)
    yield seconds
    tokens = {
        (model, kind): count
        for model, usage in meter.usage.items()
        for kind, count in [
            ("prompt", usage.prompt_tokens - usage.cached_tokens),
            ("cached", usage.cached_tokens),
            ("completion", usage.completion_tokens),
        ]
    }
    yield _with(CounterMetricFamily("kt_tokens", "Tokens used.", labels=["model", "kind"]), tokens)
    yield _with(
        CounterMetricFamily("kt_cost_usd", "What models have cost.", labels=["model"]),
        {(model,): usage.usd for model, usage in meter.usage.items()},
    )
    yield _with(
        CounterMetricFamily("kt_tool_calls", "Tool calls ended.", labels=["outcome"]),
        {(outcome,): count for outcome, count in meter.tool_calls.items()},
    )


def _links(accounts: Mapping[str, Account]) -> Iterator[Metric]:
    yield _with(
        GaugeMetricFamily("kt_link_up", "Whether the link is up.", labels=["account"]),
        {(name,): account.health.state == "up" for name, account in accounts.items()},
    )
    metric = "kt_link_last_contact_timestamp_seconds"
    heard = {(name,): at for name, account in accounts.items() if (at := account.last_contact)}
    yield _with(GaugeMetricFamily(metric, "When it was last heard.", labels=["account"]), heard)


def _problems(problems: Iterable[Problem]) -> Metric:
    counts = Counter((problem.kind, problem.level) for problem in problems)
    return _with(
        GaugeMetricFamily("kt_problems", "What is wrong just now.", labels=["kind", "level"]),
        {labels: counts[labels] for labels in product(get_args(Kind), get_args(Level))},
    )


async def _queues(store: Store, accounts: Iterable[str]) -> list[Metric]:
    backlog = await read_backlog(store.database, HOST)
    pools = {CALLERS: 0, SCHEDULES: 0} | await RunTable(store).backlogs()
    outlets = product([*accounts, CALLBACKS], ("pending", "failed", "expired"))
    return [
        GaugeMetricFamily("kt_turns_running", "Turns at work.", backlog.running),
        GaugeMetricFamily("kt_turns_waiting", "Turns that are suspended.", backlog.waiting),
        GaugeMetricFamily("kt_inbox_depth", "Inputs that no turn has taken.", backlog.inputs),
        _with(
            GaugeMetricFamily("kt_runs_queued", "Runs that wait to start.", labels=["pool"]),
            {(pool,): count for pool, count in pools.items()},
        ),
        _with(
            GaugeMetricFamily("kt_outbox", "Undelivered replies.", labels=["account", "state"]),
            dict.fromkeys(outlets, 0) | backlog.outbox,
        ),
    ]


def _with(family: F, values: Mapping[K, float]) -> F:
    for labels, value in values.items():
        family.add_metric(labels, value)
    return family
