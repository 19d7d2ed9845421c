"""/api/creatures, sending a message to one, and the run that answers it."""

from dataclasses import replace
from typing import Annotated, Self

from pydantic import Field, model_validator

from kt_engine.creature.creature import Creature
from kt_engine.errors import ConflictError, NotFoundError
from kt_engine.session.inputs import ClientOptions
from kt_engine.util.text import Text
from kt_gateway.core.runs.retry import retry_run
from kt_gateway.db.runs import Run, Status
from kt_gateway.web.api.call import ApiCall
from kt_gateway.web.api.formats import ResponseFormat, json_format
from kt_gateway.web.api.questions import (
    CallerMessage,
    DataUrl,
    Question,
    ask,
    creatures_of,
    require_creature,
)
from kt_gateway.web.api.sessions import find_own_session
from kt_gateway.web.api.shapes import BY_NAME, Given, Name, Page, Paging, Time, View


class CreatureView(View):
    name: str
    description: str
    model: str | None
    """Its name under `models`."""
    tools: list[str]
    require_approval: list[str]
    can_fork: bool


async def list_creatures(call: ApiCall, query: Paging) -> Page[CreatureView]:
    """List the creatures, by name."""
    creatures, after = call.services.engine.creatures, BY_NAME.read(query) or ""
    later = sorted(name for name in creatures_of(call.services, call.caller) if name > after)
    names, more = BY_NAME.cut(later, query, str)
    return Page(items=[_view(creatures[name]) for name in names], next=more)


async def get_creature(call: ApiCall, creature: str) -> CreatureView:
    """Show a creature."""
    require_creature(call.services, creature, call.caller)
    return _view(call.services.engine.creatures[creature])


def _view(creature: Creature) -> CreatureView:
    return CreatureView(
        name=creature.name,
        description=creature.description,
        model=creature.model if isinstance(creature.model, str) else None,
        tools=list(creature.current().tools),
        require_approval=list(creature.require_approval),
        can_fork=creature.fork_enabled,
    )


class RunView(View):
    id: str
    source: str
    session: str | None
    status: Status
    reply: str
    error: str
    tokens: int
    usd: float
    due_at: Time
    finished_at: Time | None
    """Null until it is over."""


class Message(Given):
    text: Text = ""
    images: tuple[DataUrl, ...] = ()
    response_format: ResponseFormat | None = None
    """As under /v1. The run's `reply` is then JSON that fits, or else the run fails."""

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if self.said.is_empty:
            raise ValueError("give a `text` that is not blank, or `images`")
        return self

    @property
    def said(self) -> CallerMessage:
        return CallerMessage(self.text, self.images)


class AddressedMessage(Message):
    session_name: Name | None = None
    """Messages with one name share a session. With none, it is a new one."""
    user: Name | None = None
    """Their sender. Messages with one user share a workspace, notes and search."""


class Waiting(Given):
    wait: Annotated[float, Field(ge=0, le=3600)] = 0
    """How many seconds to wait for the run to end."""


class Keyed(Given):
    key: Annotated[Name | None, Field(alias="Idempotency-Key")] = None
    """Requests with one key run once."""


async def send_to_creature(
    call: ApiCall, creature: str, query: Waiting, headers: Keyed, body: AddressedMessage
) -> RunView:
    """Send a message to a creature, in a new or a named session."""
    question = Question(
        creature=creature,
        said=body.said,
        client=ClientOptions(format=await json_format(body.response_format)),
        session_name=body.session_name,
        user=body.user,
        key=headers.key,
        waits_out_outages=True,
    )
    return await waited_for(call, await ask(call.services, call.caller, question), query)


async def send_to_session(
    call: ApiCall, session: str, query: Waiting, headers: Keyed, body: Message
) -> RunView:
    """Send a message to a session. It waits for any turn under way, and no chat gets the reply."""
    found = await find_own_session(call, session)
    if found.creature not in call.services.engine.creatures:
        raise ConflictError(
            f"`{found.creature}` is a sub-agent, or has left the config. Choose another session"
        )
    question = Question(
        creature=found.creature,
        said=body.said,
        client=ClientOptions(format=await json_format(body.response_format)),
        session=found.id,
        key=headers.key,
        waits_out_outages=True,
    )
    return await waited_for(call, await ask(call.services, call.caller, question), query)


async def get_run(call: ApiCall, run: str, query: Waiting) -> RunView:
    """Show a run."""
    return await waited_for(call, await find_run(call, run), query)


async def stop_run(call: ApiCall, run: str, query: Waiting) -> RunView:
    """Stop a run, whether it has begun or not."""
    await call.services.runs.stop((await find_run(call, run)).id)
    return await get_run(call, run, query)


async def retry_failed_run(call: ApiCall, run: str, query: Waiting) -> RunView:
    """Try a run that failed again. It keeps its id."""
    services = call.services
    await retry_run(services.store, await find_run(call, run), services.settings.outages.runs)
    services.runs.starter.recover()
    return await get_run(call, run, query)


async def find_run(call: ApiCall, id: str) -> Run:
    run, caller = await call.services.runs.table.get(id), call.caller
    if not run or (caller.audience and run.source != caller.sender.id):
        raise NotFoundError(f"there is no run {id[:100]}. Give the `id` that sending returned")
    return run


async def waited_for(call: ApiCall, run: Run, waiting: Waiting) -> RunView:
    if waiting.wait and not run.is_over:
        later = await call.while_it_lasts(call.services.runs.result(run.id, waiting.wait))
        run = later or await find_run(call, run.id)
    return RunView.model_validate(replace(run, error=call.caller.error(run.error)))
