"""Which creature a message is for, and under which rules."""

import re
from collections.abc import Sequence

from kt_gateway.config.schema import WEB, Route
from kt_gateway.config.who import Standing


class Router:
    def __init__(self, routes: Sequence[Route], first_creature: str) -> None:
        # The browser chat answers whatever the routes say, and with no routes so does everything.
        last = Route(creature=(first_creature,), platform=(WEB,) if routes else ())
        self.routes = (*routes, last)

    def on(self, account: str) -> list[Route]:
        return [route for route in self.routes if not route.platform or account in route.platform]

    def match(self, account: str, standing: Standing) -> Route | None:
        kind = "dm" if standing.private else "group"
        for route in self.on(account):
            if route.kind in (None, kind) and (route.who is None or standing.matches(route.who)):
                return route
        return None


def named_creature(route: Route, text: str) -> str | None:
    """The one that the text begins by calling: `Pip, ...`, `pip: ...` or `@pip ...`."""
    for name in route.creature:
        if re.match(rf"@{re.escape(name)}\b|{re.escape(name)}\s*([,:!?]|$)", text, re.IGNORECASE):
            return name
    return None
