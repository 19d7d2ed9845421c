"""The list of replays and of the turns kept as cases, and a replay's report."""

from typing import Annotated

from aiohttp import web
from pydantic import Field

from kt_engine.errors import NotFoundError
from kt_engine.session.parties import SessionId
from kt_engine.util.text import Text
from kt_gateway.db.marked_turns import MarkedTurns
from kt_gateway.db.replays import GATEWAY, Change, ReplayTable
from kt_gateway.review.replays import MOST_TURNS, Replays, Sample
from kt_gateway.web.api.call import ApiCall
from kt_gateway.web.api.shapes import BY_NUMBER, Given, Name, Position
from kt_gateway.web.studio.page import PageContent, Query


class OfCreature(Query):
    creature: str | None = None


class NewReplay(Given):
    """A folder is for the command line alone, since loading one runs its code."""

    creature: Name
    turns: Annotated[int, Field(ge=1, le=MOST_TURNS)] = 50
    marked: bool = False
    draft: bool = False
    llm: Text = ""


class MarkedTurn(Given):
    session: Name
    position: Position


async def show_all(call: ApiCall, query: OfCreature) -> PageContent:
    services, replays = call.services, Replays(call.services)
    names = list(services.engine.creatures)
    if query.creature and query.creature not in names:
        raise NotFoundError(f"there is no creature `{query.creature}`")
    sample, shown = Sample(query.limit, marked=True), [query.creature] if query.creature else names
    return PageContent(
        "replays.html",
        replays=await replays.table.latest(query.creature),
        kept={name: [turn async for turn in replays.turns(name, sample)] for name in shown},
        most_kept=sample.count,
        creatures=shown,
        models=services.model_names,
    )


async def show(call: ApiCall, replay: str, query: Query) -> PageContent:
    replays, skipped = Replays(call.services), BY_NUMBER.read(query) or 0
    report = await replays.report(replay)
    fetched = report.comparisons[skipped : skipped + query.to_fetch]
    comparisons, more = BY_NUMBER.cut(fetched, query, lambda _: skipped + query.limit)
    return PageContent(
        "replay.html",
        replay=report.replay,
        report=report,
        estimate=await replays.estimate(report.replay),
        comparisons=comparisons,
        query=query,
        more=more,
    )


async def plan(call: ApiCall, body: NewReplay) -> web.Response:
    change = Change(draft=body.draft, llm=body.llm or None)
    sample = Sample(body.turns, marked=body.marked)
    replay = await Replays(call.services).plan(body.creature, change, sample)
    return web.json_response({"location": f"replays/{replay.id}"})


async def start(call: ApiCall, replay: str) -> web.Response:
    await Replays(call.services).hand_to(replay, GATEWAY)
    return web.json_response({"running": True})


async def stop(call: ApiCall, replay: str) -> web.Response:
    await Replays(call.services).hand_to(replay, "")
    return web.json_response({"running": False})


async def delete(call: ApiCall, replay: str) -> web.Response:
    store = call.services.store
    await store.database.commit(ReplayTable(store).delete(replay))
    return web.json_response({"location": "replays"})


async def unmark(call: ApiCall, body: MarkedTurn) -> web.Response:
    store = call.services.store
    await store.database.commit(MarkedTurns(store).unmark(SessionId(body.session), body.position))
    return web.json_response({"kept": False})
