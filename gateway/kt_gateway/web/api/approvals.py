"""/api/approvals"""

from dataclasses import asdict
from typing import Annotated, Self

from pydantic import Field, model_validator

from kt_engine.errors import NotFoundError
from kt_engine.store.waits import Verdict, denial
from kt_engine.util.text import Text, redact
from kt_gateway.web.api.call import ApiCall
from kt_gateway.web.api.sessions import find_own_session
from kt_gateway.web.api.shapes import BY_TIME, Given, Page, Paging, Time, View


class ApprovalView(View):
    ticket: str
    session: str
    creature: str
    principal: str
    """Whose turn it is."""
    action: str
    arguments: str
    """Exactly what would run, as JSON."""
    grantable: bool
    """Whether it may be approved `always`."""
    deadline: Time


class Decision(Given):
    verdict: Verdict
    reason: Annotated[Text, Field(max_length=2000)] = ""
    """For the model, when it is denied."""

    @model_validator(mode="after")
    def _reason_denies(self) -> Self:
        if self.reason and self.verdict is not Verdict.DENY:
            raise ValueError("a `reason` goes only with the verdict `deny`")
        return self


class Decided(View):
    ticket: str
    session: str
    verdict: Verdict


async def list_approvals(call: ApiCall, query: Paging) -> Page[ApprovalView]:
    """List the tool calls that wait for approval, the most pressing first."""
    store = call.services.store
    after = BY_TIME.read(query) or (0, "")
    fetched = [w for w in await store.waits.open() if w.action and (w.deadline, w.ticket) > after]
    waits, more = BY_TIME.cut(fetched, query, lambda wait: (wait.deadline, wait.ticket))
    items = [
        ApprovalView.model_validate(
            asdict(wait) | {"creature": session.creature, "arguments": redact(proposal.arguments)}
        )
        for wait in waits
        for session in await store.sessions.get_many([wait.session])
        if (proposal := await store.log.proposal(wait.session, wait.ticket))
    ]
    return Page(items=items, next=more)


async def decide_approval(call: ApiCall, ticket: str, body: Decision) -> Decided:
    """Allow a waiting call once or always, or deny it."""
    waits = call.services.store.waits
    if not (wait := await waits.find(ticket)) or not wait.action:
        raise NotFoundError(f"no call waits with ticket {ticket[:100]}. /api/approvals lists them")
    await find_own_session(call, wait.session)
    text = denial(body.reason) if body.verdict is Verdict.DENY else body.verdict
    await waits.answer(wait, text, call.caller.principal)
    return Decided(ticket=ticket, session=wait.session, verdict=body.verdict)
