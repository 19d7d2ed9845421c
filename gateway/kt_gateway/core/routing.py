"""Which creature a message is for, and under which rules."""

import re
from collections.abc import Iterable, Sequence

from kt_adapters import ChatId, UserId
from kt_adapters.web import OPERATOR, creature_of
from kt_gateway.config.schema import WEB, Route
from kt_gateway.config.who import AccessSubject


class Router:
    """Chooses the first route that matches an account, a person and a chat."""

    def __init__(self, routes: Sequence[Route], first_creature: str) -> None:
        # The operator's chat answers whatever the routes say. With no routes, so does everything.
        last = Route(creature=(first_creature,))
        if routes:
            last = last.model_copy(update={"platform": (WEB,), "who": frozenset([OPERATOR])})
        self.routes = (*routes, last)

    def on(self, account: str) -> list[Route]:
        return [route for route in self.routes if not route.platform or account in route.platform]

    def match(self, account: str, subject: AccessSubject) -> Route | None:
        creature = creature_of(subject.chats[0]) if account == WEB and subject.chats else None
        if not creature:
            return self._first(account, subject)
        route = self._of_main_chat(subject.user)
        if route and (creature in route.creature or subject.user == OPERATOR):
            return route.model_copy(update={"creature": (creature,)})
        return None

    def in_browser(self, user: UserId) -> tuple[str, ...]:
        """The creatures of a person's main chat there."""
        route = self._of_main_chat(user)
        return route.creature if route else ()

    def open_to(self, user: UserId, creatures: Iterable[str]) -> list[str]:
        """Those that a person may talk to there, or through the API. For the operator, all."""
        routed = self.in_browser(user)
        return [name for name in creatures if name in routed or user == OPERATOR]

    def _of_main_chat(self, user: UserId) -> Route | None:
        return self._first(WEB, AccessSubject(user, (ChatId(user),), private=True))

    def _first(self, account: str, subject: AccessSubject) -> Route | None:
        kind = "dm" if subject.private else "group"
        for route in self.on(account):
            if route.kind in (None, kind) and (route.who is None or subject.matches(route.who)):
                return route
        return None


def named_creature(route: Route, text: str) -> str | None:
    """The one that the text begins by calling: `Pip, ...`, `pip: ...` or `@pip ...`."""
    for name in route.creature:
        if re.match(rf"@{re.escape(name)}\b|{re.escape(name)}\s*([,:!?]|$)", text, re.IGNORECASE):
            return name
    return None
