"""The HTTP API: every route, and what they need for as long as they are served."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from importlib import import_module

from aiohttp import web
from aiohttp.typedefs import Handler

from kt_gateway.core.services import Services
from kt_gateway.web.api import admin, feedback, runs, sessions, users
from kt_gateway.web.api.call import ApiCall, Feeds
from kt_gateway.web.api.route import ApiRoute, describe
from kt_gateway.web.api.v1 import completions
from kt_gateway.web.metrics.meter import TurnCounters
from kt_gateway.web.server.caller import for_members, self_service
from kt_gateway.web.server.errors import ApiError

_Answer = Callable[[web.Request, ApiCall], Awaitable[web.StreamResponse]]

ROUTES = (
    ApiRoute("GET", "/v1/models", completions.list_models, for_all=True),
    ApiRoute("GET", "/v1/models/{model}", completions.get_model, for_all=True),
    ApiRoute("POST", "/v1/chat/completions", completions.complete_chat, self_service=True),
    ApiRoute("GET", "/api/creatures", runs.list_creatures, for_all=True),
    ApiRoute("GET", "/api/creatures/{creature}", runs.get_creature, for_all=True),
    ApiRoute(
        "POST", "/api/creatures/{creature}/messages", runs.send_to_creature, 202, self_service=True
    ),
    ApiRoute("GET", "/api/sessions", sessions.list_sessions, for_all=True),
    ApiRoute("GET", "/api/sessions/{session}", sessions.get_session, for_all=True),
    ApiRoute("POST", "/api/sessions/{session}/messages", runs.send_to_session, 202, for_all=True),
    ApiRoute("POST", "/api/sessions/{session}/stop", sessions.stop_session, for_all=True),
    ApiRoute("POST", "/api/sessions/{session}/fork", sessions.fork_session, 201, for_all=True),
    ApiRoute("POST", "/api/sessions/{session}/feedback", feedback.rate_turn, self_service=True),
    ApiRoute("GET", "/api/sessions/{session}/log", sessions.read_log, for_all=True),
    ApiRoute("GET", "/api/sessions/{session}/events", sessions.follow_events, for_all=True),
    ApiRoute("GET", "/api/runs/{run}", runs.get_run, for_all=True),
    ApiRoute("POST", "/api/runs/{run}/stop", runs.stop_run, for_all=True),
    ApiRoute("POST", "/api/runs/{run}/retry", runs.retry_failed_run, for_all=True),
    ApiRoute("GET", "/api/search", sessions.search_sessions, for_all=True),
    ApiRoute("DELETE", "/api/users/{user}", users.erase_user, 202, for_all=True),
    ApiRoute("GET", "/api/schedules", admin.list_schedules),
    ApiRoute("GET", "/api/schedules/{schedule}", admin.get_schedule),
    ApiRoute("DELETE", "/api/schedules/{schedule}", admin.delete_schedule),
    ApiRoute("GET", "/api/schedules/{schedule}/runs", admin.list_schedule_runs),
    ApiRoute("POST", "/api/schedules/{schedule}/run", admin.run_schedule, 202),
    ApiRoute("POST", "/api/schedules/{schedule}/pause", admin.pause_schedule),
    ApiRoute("POST", "/api/schedules/{schedule}/resume", admin.resume_schedule),
    ApiRoute("GET", "/api/approvals", admin.list_approvals),
    ApiRoute("POST", "/api/approvals/{ticket}", admin.decide_approval),
    ApiRoute("GET", "/api/outbox", admin.list_outbox),
    ApiRoute("POST", "/api/outbox/{id}/retry", admin.retry_output),
    ApiRoute("DELETE", "/api/outbox/{id}", admin.discard_output),
)


def add_api(app: web.Application, services: Services) -> None:
    engine = services.engine
    feeds, meter = Feeds(services.store), TurnCounters(services.store.clock)

    def handler(answer: _Answer) -> Handler:
        async def handle(request: web.Request) -> web.StreamResponse:
            return await answer(request, ApiCall.of(request, services, feeds))

        return handle

    async def metrics(request: web.Request) -> web.Response:
        from kt_gateway.web.metrics.exposition import CONTENT_TYPE, scrape

        body = await scrape(services, meter)
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE})

    async def subscribed(app: web.Application) -> AsyncIterator[None]:
        with engine.subscribed(feeds.hear), engine.subscribed(meter.hear):
            yield

    async def end_streams(app: web.Application) -> None:
        feeds.close()

    for route in ROUTES:
        app.router.add_route(route.method, route.path, _marked(handler(route.answer), route))
    app.router.add_get("/api/openapi.json", _openapi)
    app.router.add_get("/metrics", metrics)
    app.router.add_route("*", "/mcp", self_service(handler(_mcp)))
    app.cleanup_ctx.append(subscribed)
    app.on_shutdown.append(end_streams)
    if services.settings.http.mcp:
        import_module("kt_gateway.web.mcp.over_http")  # now, or it would hold up a request


def _marked(handler: Handler, route: ApiRoute) -> Handler:
    if route.self_service:
        return self_service(handler)
    return for_members(handler) if route.for_all else handler


@for_members
async def _openapi(request: web.Request) -> web.Response:
    return web.json_response(await asyncio.to_thread(describe, ROUTES))


async def _mcp(request: web.Request, call: ApiCall) -> web.StreamResponse:
    if call.caller.is_member:
        raise ApiError(403, "forbidden", "MCP is for the gateway's operator alone")
    if not call.services.settings.http.mcp:
        raise ApiError(404, "no_such_route", "MCP is off. Set `http.mcp: true` in gateway.yaml")
    from kt_gateway.web.mcp.over_http import answer

    return await answer(request, call)
