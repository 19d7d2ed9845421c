"""Which creature a message is for, and under which rules."""

import re
from collections.abc import Sequence

from kt_gateway.config.schema import WEB, Route
from kt_gateway.config.who import Standing


class Router:
    def __init__(self, routes: Sequence[Route], first_creature: str) -> None:
        # The browser chat answers whatever the routes say, and with no routes so does everything.
        last = Route(creature=(first_creature,), platform=(WEB,) if routes else ())
        self._routes = (*routes, last)

    def match(self, account: str, standing: Standing) -> Route | None:
        kind = "dm" if standing.private else "group"
        for route in self._routes:
            if (
                (not route.platform or account in route.platform)
                and route.kind in (None, kind)
                and (route.who is None or standing.matches(route.who))
            ):
                return route
        return None


def choose_creature(route: Route, text: str, last: str | None) -> str:
    """The one that the text begins by naming, or else the last to speak there, or the first."""
    for name in route.creature:
        if re.match(rf"@?{re.escape(name)}\b", text, re.IGNORECASE):
            return name
    return last if last and last in route.creature else route.creature[0]
