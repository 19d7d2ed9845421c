"""Walks the app's own router, so a route is covered as soon as it is added."""

import itertools
import json
import re
from dataclasses import dataclass

import pytest

from kt_gateway.members import admin_password
from kt_gateway.members.audit import AuditLog
from kt_gateway.members.sign_ins import SignIns
from kt_gateway.web.server.caller import is_for_members
from kt_gateway.web.site import build_site
from tests.visitors import PAGE, PASSWORD

SECRET = "marzipan"
HOOKS = {"ping": {"verify": "bearer", "secret": "the-hooks-own-secret", "prompt": "Hi"}}

OPEN = {"/healthz", "/readyz", "/login", "/join"}
NEED_NO_ADMIN_PASSWORD = {
    "/account/password",
    "/account/sign-ins/{id}/revoke",
    "/account/tokens",
    "/api/creatures/{creature}/messages",
    "/api/sessions/{session}/feedback",
    "/chat/files",
    "/logout",
    "/mcp",
    "/unlock",
    "/v1/chat/completions",
}
SHARED = {"creature": "worker", "model": "worker", "number": "0"}
"""The parts of a path that name nothing of a person's."""


@dataclass(frozen=True)
class Route:
    method: str
    pattern: str
    handler: object

    def paths(self, ids=("0",)):
        """With every one of the ids in every place."""
        names = re.findall(r"\{(\w+)\}", self.pattern)
        choices = [[SHARED[name]] if name in SHARED else ids for name in names]
        template = re.sub(r"\{\w+\}", "{}", self.pattern)
        return [template.format(*values) for values in itertools.product(*choices)]


async def routes_of(site):
    gateway, browser = site.world.gateway, site.world.accounts["web"].adapter
    app = (await build_site(gateway.services, browser, lambda: None, gateway.reloader)).app
    routes = [
        Route(method, route.resource.canonical, route.handler)
        for route in app.router.routes()
        for method in (["GET", "POST"] if route.method == "*" else [route.method])
    ]
    assert {"/", "/chat/socket", "/api/sessions/{session}/log"} <= {r.pattern for r in routes}
    return routes


def closed(routes):
    return [r for r in routes if r.pattern not in OPEN and not is_self_signed(r)]


def is_self_signed(route):
    return route.pattern.startswith(("/hooks/", "/platforms/", "/connect/"))


@pytest.mark.slow
async def test_every_route_is_refused_without_its_credentials(site):
    await site.start(http={"mcp": True, "metrics_token": "only-for-metrics"}, webhooks=HOOKS)
    routes, gone = await routes_of(site), await site.member("gone")
    await site.script().post("/members/gone/remove")
    strangers = [site.stranger(), site.stranger(**PAGE), site.script("wrong"), gone]
    for route in closed(routes):
        [path] = route.paths()
        for visitor in strangers + [site.script("only-for-metrics")] * (path != "/metrics"):
            assert (await visitor.request(route.method, path)).status == 401, route
    for visitor in (site.stranger(), site.script(), await site.member("ana")):
        assert (await visitor.post("/hooks/ping")).status == 401
        assert (await visitor.post("/platforms/telegram")).status in (401, 403, 404)
        for route in routes:
            if route.pattern.startswith("/connect/"):  # Only the code in a link opens these.
                assert (await visitor.request(route.method, *route.paths())).status in (403, 404)


async def test_a_member_is_refused_every_route_that_is_not_marked_for_members(site):
    await site.start(http={"mcp": True})
    ana, routes = await site.member("ana"), closed(await routes_of(site))
    script = site.script(await SignIns(site.world.store).add_token("ana", "a script"))
    kept = [r for r in routes if not is_for_members(r.handler) or r.pattern in ("/mcp", "/unlock")]
    assert {"/members", "/metrics", "/api/approvals/{ticket}"} <= {r.pattern for r in kept}
    for route, visitor in itertools.product(kept, (ana, script)):
        assert (await visitor.request(route.method, *route.paths())).status == 403, route


@pytest.mark.slow
async def test_no_route_shows_or_changes_one_members_things_for_another(site):
    await site.start(http={"mcp": True})
    ana, ben = await site.member("ana"), await site.member("ben")
    chat = await ana.chat()
    await ana.upload([(f"{SECRET}.txt", SECRET.encode())], f"the word is {SECRET}", id="a" * 32)
    await chat.hears(f"re {SECRET}")
    run = json.loads((await ana.send(f"the word is {SECRET}")).text)
    await ben.send("the word is nougat")
    await site.world.settled()
    listed = (await ana.get("/api/sessions")).text
    sessions = [session["id"] for session in json.loads(listed)["items"]]
    [person] = {session["audience"]["id"] for session in json.loads(listed)["items"]}
    [browser] = await SignIns(site.world.store).of("ana", "browser")
    ids = [*sessions, run["id"], "a" * 32, person, browser.id, "ana"]
    keys = ["session", "parent", "person", "audience", "user", "who"]
    queries = ["", "?q=word", *(f"?{k}={id}&q=word" for k in keys for id in (sessions[0], person))]
    queries += [f"?{key}={id}" for key in ("parent", "audience") for id in (*sessions, person)]

    async def walk(visitor, methods):
        """The routes that showed the secret."""
        showing = set()
        for route in closed(await routes_of(site)):
            if route.method not in methods or route.pattern == "/logout":
                continue
            has_ids = len(paths := route.paths(ids)) > 1
            lists = route.method == "GET" and not has_ids and "static" not in route.pattern
            for path, query in itertools.product(paths, queries if lists else [""]):
                answer = await visitor.request(route.method, path + query, json={"text": "hi"})
                if SECRET in answer.text or (has_ids and answer.status < 300):
                    showing.add(route.pattern)
        return showing

    assert await walk(ben, ("GET", "POST", "PUT", "PATCH", "DELETE")) == set()
    assert SECRET not in str((await ben.chat()).hello)
    assert (await ana.get("/api/sessions")).text == listed
    # The same walk does find it, where it is one's own.
    assert await walk(ana, ("GET",)) >= {
        "/api/runs/{run}",
        "/api/search",
        "/api/sessions/{session}/events",
        "/api/sessions/{session}/log",
        "/chat/files/{id}/{number}",
        "/sessions",
        "/sessions/{session}",
    }


async def test_every_change_needs_the_admin_password_and_is_logged(site):
    await site.start()
    await admin_password.change(site.world.store.database, PASSWORD)
    visitors, expected = (site.script(), await site.operator()), []
    for route in closed(await routes_of(site)):
        if route.method in ("GET", "HEAD") or route.pattern in NEED_NO_ADMIN_PASSWORD:
            continue
        [path] = route.paths()
        for visitor in visitors:
            answer = await visitor.request(route.method, path)
            assert (answer.status, "admin password" in answer.text) == (403, True), route
            expected.append((f"{route.method} {path}", "refused (403)"))
    records = await AuditLog(site.world.store).latest(len(expected))
    assert [(record.action, record.outcome) for record in reversed(records)] == expected
    assert ("POST /api/approvals/0", "refused (403)") in expected
