"""Who has made a request, as the access middleware found."""

from dataclasses import dataclass

from aiohttp import web

from kt_engine.session.parties import Audience, Principal, PrincipalId


@dataclass(frozen=True, slots=True)
class Caller:
    principal: Principal
    """Its id is the namespace of the session names and keys that they choose."""
    audience: Audience | None = None
    """That of all the sessions they may see or begin. None for the operator, who sees all."""

    def sees(self, audience: Audience) -> bool:
        return self.audience in (None, audience)


OPERATOR = Caller(Principal("caller", PrincipalId("caller:operator"), "API"))
CALLER = web.RequestKey("caller", Caller)
