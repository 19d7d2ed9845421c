"""Who has made a request, as the access middleware found, and the marks that it goes by.

A route with no mark is the operator's alone. Unless it is a GET, it then also needs the admin
password, where one is set, and is written to the audit log.
"""

from dataclasses import dataclass, replace
from typing import TypeVar, cast

from aiohttp import web
from aiohttp.typedefs import Handler

from kt_adapters import UserId
from kt_adapters.web import OPERATOR as OPERATORS_ID
from kt_engine.creature.client import UNUSABLE
from kt_engine.session.events import CompactionFailed, TurnFinished
from kt_engine.session.parties import Audience, Principal, PrincipalId
from kt_gateway.core.access import OPERATOR_ID
from kt_gateway.core.budgets.wording import REFUSAL

H = TypeVar("H")

E = TypeVar("E")


@dataclass(frozen=True, slots=True)
class Caller:
    principal: Principal
    """Its id is the namespace of the session names and keys that they choose."""
    audience: Audience | None = None
    """The audience of the sessions they may see or begin. None for the operator, who sees all."""
    name: str = "Operator"
    user: UserId = OPERATORS_ID
    """Their id on the `web` account."""
    may_change: bool = True
    """Whether they may administer. A member never may, nor the operator until they have given
    the admin password, where one is set. A page leads to `/unlock` for that."""
    on_behalf_of: Principal | None = None
    """The user whom a front end has named in `http.user_header`."""

    @property
    def sender(self) -> Principal:
        return self.on_behalf_of or self.principal

    @property
    def is_member(self) -> bool:
        return self.principal != OPERATOR.principal

    @property
    def is_operator(self) -> bool:
        return self.audience is None

    def error(self, text: str) -> str:
        """Hides a turn's error from members, since it may quote a provider or a crash."""
        is_open = self.is_operator or not text or text.startswith((REFUSAL, UNUSABLE))
        return text if is_open else "The operator can see the cause"

    def shown(self, event: E) -> E:
        if isinstance(event, TurnFinished | CompactionFailed):
            return cast(E, replace(event, error=self.error(event.error)))
        return event

    def sees(self, audience: Audience) -> bool:
        return self.audience in (None, audience)


OPERATOR = Caller(Principal("caller", OPERATOR_ID, "API"))
CALLER = web.RequestKey("caller", Caller)
OUTCOME = web.RequestKey("outcome", str)
"""What the audit log says of a change, where its path does not tell it all."""


def api_user(name: str) -> Principal:
    """Someone whom the token's holder asks for. No person's id has a colon, so none can match."""
    return Principal("caller", PrincipalId(f"{OPERATOR.principal.id}/user/{name}"), name, name)


def front_end_user(name: str) -> Caller:
    """Like a member, they see only their own. They have no id on the `web` account."""
    user = api_user(name)
    audience = Audience("service", user.id)
    return Caller(OPERATOR.principal, audience, name, UserId(""), False, on_behalf_of=user)


def for_members(handler: H) -> H:
    """Opens a route to members. It must then keep to what `caller.sees`.

    It takes a function or a `partial`, and marks a method where that is defined.
    """
    vars(handler)["for_members"] = True
    return handler


def self_service(handler: H) -> H:
    """Opens a route to members, and says that it touches nothing but the caller's own.

    It needs no admin password, and is not audited.
    """
    vars(handler)["self_service"] = True
    return for_members(handler)


def autosave(handler: H) -> H:
    """Marks a route that a page calls as the operator types, which would flood the audit log.

    It still needs the admin password, and is audited if the browser is not unlocked.
    """
    vars(handler)["autosave"] = True
    return handler


def is_autosave(handler: Handler) -> bool:
    return getattr(handler, "autosave", False)


def is_for_members(handler: Handler) -> bool:
    return getattr(handler, "for_members", False)


def is_self_service(handler: Handler) -> bool:
    return getattr(handler, "self_service", False)
