"""The overview: how the gateway is doing or, for a member, their own sessions and usage."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, time, timedelta
from typing import Literal

from aiohttp import web

from kt_engine.session.parties import Audience
from kt_engine.store.backlog import read_backlog, read_given_up
from kt_engine.store.database import Database
from kt_gateway.config.budgets import dollars
from kt_gateway.config.schema import WEB
from kt_gateway.core.delivery import undelivered
from kt_gateway.core.health.problems import read_problems
from kt_gateway.db.addresses import describe
from kt_gateway.db.health import Health, read_health
from kt_gateway.db.hosts import HOST
from kt_gateway.db.people import Directory
from kt_gateway.db.session_cards import cards_of
from kt_gateway.db.spending import BudgetKey
from kt_gateway.db.turn_totals import Totals, totals_between
from kt_gateway.web.api.call import ApiCall
from kt_gateway.web.api.shapes import Given, Position
from kt_gateway.web.studio.page import PageContent, Query, times_of
from kt_gateway.web.studio.wording import Times, cost, count, counted, duration

_LISTED = 5
Span = Literal["day", "month"]


class OverviewQuery(Query):
    span: Span = "day"


@dataclass(frozen=True, slots=True)
class AccountStatus:
    account: str
    health: Health
    last_contact: float | None


async def show(call: ApiCall, query: OverviewQuery) -> PageContent:
    if call.caller.audience:
        return await _own(call, call.caller.audience)
    services, store = call.services, call.services.store
    healths = await read_health(store.database)
    backlog = await read_backlog(store.database, HOST)
    given_up = await read_given_up(store.database, 2 * _LISTED)
    places = [describe(each.latest.address) for each in given_up]
    waits, pairings = await store.waits.open(), await services.people.pairings()
    unsent = sum(n for (_, state), n in backlog.outbox.items() if state == "pending")
    return PageContent(
        "overview.html",
        problems=await read_problems(services.config, store, node_trouble=services.node_trouble()),
        approvals=[wait for wait in waits if wait.action],
        questions=[wait for wait in waits if not wait.action],
        strangers=[pairing for pairing in pairings if pairing.expires_at],
        links=[
            AccountStatus(name, healths.get(name, account.health), account.last_contact)
            for name, account in services.accounts.items()
        ],
        has_platform=any(name != WEB for name in services.accounts),
        only_echo=all(model.provider == "echo" for model in services.config.models.values()),
        backlog=backlog,
        queued_runs=sum((await services.runs.table.backlogs()).values()),
        unsent=unsent,
        undelivered=sum(backlog.outbox.values()) - unsent,
        given_up=list(zip(places, given_up, strict=True)),
        names=await Directory(store.database).names(places),
        working=await cards_of(store.database, await store.listing.page("running", _LISTED)),
        recent=await cards_of(store.database, await store.listing.page("used", _LISTED)),
        span=query.span,
        plots=await plots_for(query.span, store.database, times_of(call)),
    )


class LatestOutput(Given):
    id: Position
    """The latest that the page showed of a chat's failed deliveries. Any later one is left."""


async def retry_deliveries(call: ApiCall, body: LatestOutput) -> web.Response:
    store = call.services.store
    count = await undelivered.retry(store, await undelivered.given_up_like(store, body.id))
    return web.json_response({"retried": count})


async def dismiss_deliveries(call: ApiCall, body: LatestOutput) -> web.Response:
    store = call.services.store
    count = await undelivered.discard(store, await undelivered.given_up_like(store, body.id))
    return web.json_response({"discarded": count})


async def _own(call: ApiCall, audience: Audience) -> PageContent:
    services, budget_key = call.services, BudgetKey("per_user", audience.id)
    spent = await services.budgets.spending.of([budget_key], services.budgets.now.date())
    recent = await services.store.listing.page("used", 2 * _LISTED, audience=audience)
    return PageContent(
        "own_overview.html",
        spent=spent[budget_key],
        caps=services.settings.budgets.caps("per_user"),
        recent=await cards_of(services.store.database, recent),
    )


@dataclass(frozen=True, slots=True)
class Bar:
    label: str
    text: str
    """Blank where nothing happened."""
    height: float
    """From 0 to 100."""
    flagged: float
    """The height of the part that stands for failures."""


@dataclass(frozen=True, slots=True)
class Plot:
    title: str
    figure: str
    remark: str
    top: str
    """What the full height stands for."""
    bars: list[Bar]


async def plots_for(span: Span, database: Database, times: Times) -> list[Plot]:
    """Returns no plots if no turn ended in that time."""
    totals = await totals_between(database, _edges(span, times))
    if not any(total.turns or total.tokens for total in totals):
        return []
    starts = [times.local(total.since) for total in totals]
    labels = [f"{at:%H:%M}" if span == "day" else f"{at.day} {at:%b}" for at in starts]
    return [plot(totals, labels) for plot in (_turns, _latency, _spend)]


def _edges(span: Span, times: Times) -> list[int]:
    now = times.local(times.now)
    if span == "day":
        hour = int(now.replace(minute=0, second=0).timestamp())
        return [hour + 3600 * offset for offset in range(-23, 2)]
    days = (now.date() + timedelta(offset) for offset in range(-29, 2))
    return [int(datetime.combine(day, time(), times.zone).timestamp()) for day in days]


def _turns(totals: Sequence[Totals], labels: Sequence[str]) -> Plot:
    top, failed = _round_up(max(total.turns for total in totals)), sum(t.failed for t in totals)
    bars = [
        Bar(
            label,
            (counted(t.turns, "turn") if t.turns else "")
            + (f", {t.failed} failed" if t.failed else ""),
            *(_height(t.turns, top), _height(t.failed, top)),
        )
        for label, t in zip(labels, totals, strict=True)
    ]
    figure = count(sum(total.turns for total in totals))
    return Plot("Turns", figure, f"{count(failed) if failed else 'none'} failed", count(top), bars)


def _latency(totals: Sequence[Totals], labels: Sequence[str]) -> Plot:
    means = [total.seconds / total.timed if total.timed else 0 for total in totals]
    texts = [
        f"{duration(mean)}, slowest {duration(total.slowest)}" if total.timed else ""
        for mean, total in zip(means, totals, strict=True)
    ]
    scaled = _scaled(labels, texts, means, duration)
    if not (timed := sum(total.timed for total in totals)):
        return Plot("Latency", "–", "no turn was timed", *scaled)
    mean, slowest = sum(t.seconds for t in totals) / timed, max(t.slowest for t in totals)
    return Plot("Latency", duration(mean), f"mean; slowest {duration(slowest)}", *scaled)


def _spend(totals: Sequence[Totals], labels: Sequence[str]) -> Plot:
    """Plots dollars, or tokens if no model has a price."""
    texts = [cost(total.tokens, total.usd) if total.tokens else "" for total in totals]
    tokens, usd = [total.tokens for total in totals], [total.usd for total in totals]
    if not any(usd):
        return Plot("Spend", count(sum(tokens)), "tokens", *_scaled(labels, texts, tokens, count))
    remark = counted(sum(tokens), "token")
    return Plot("Spend", dollars(sum(usd)), remark, *_scaled(labels, texts, usd, dollars))


def _scaled(
    labels: Sequence[str],
    texts: Sequence[str],
    values: Sequence[float],
    shown: Callable[[float], str],
) -> tuple[str, list[Bar]]:
    top, each = _round_up(max(values)), zip(labels, texts, values, strict=True)
    return shown(top), [Bar(label, text, _height(value, top), 0) for label, text, value in each]


def _round_up(value: float) -> float:
    if value <= 0:
        return 1
    power = 10.0 ** math.floor(math.log10(value))
    return next(step * power for step in (1, 1.5, 2, 3, 4, 5, 6, 8, 10) if step * power >= value)


def _height(value: float, top: float) -> float:
    """Scales a bar, so that even a small value stays visible."""
    return max(round(100 * value / top, 1), 2) if value > 0 else 0
