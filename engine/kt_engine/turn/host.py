"""What a turn needs from the program that hosts it."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from kt_engine.models.messages import Usage
from kt_engine.models.metering import Meter
from kt_engine.session.events import (
    MessageHeard,
    ModelAnswered,
    Proposal,
    ToolFinished,
    TurnFinished,
    TurnSuspended,
)
from kt_engine.session.inputs import Message
from kt_engine.session.outputs import Output
from kt_engine.session.parties import Address, Audience
from kt_engine.session.turn import Turn
from kt_engine.store.journal import Journal, Recorder
from kt_engine.tools.context import Location
from kt_engine.tools.mcp.credentials import Credentials

if TYPE_CHECKING:
    from kt_engine.turn.call import Call

Fetch = Callable[[Message, Audience], Awaitable[MessageHeard]]
Ask = Callable[[Turn, str, Proposal], Sequence[tuple[Address, Output]] | None]


class CallModel(Protocol):
    async def __call__(self, *, background: bool = False) -> ModelAnswered: ...


AroundCall = Callable[
    [Journal, str, CallModel], Awaitable[ModelAnswered | TurnSuspended | TurnFinished]
]


@dataclass(frozen=True, slots=True)
class Approvals:
    ask: Ask = lambda turn, ticket, proposal: None
    """What to post in order to get a ticket answered, or None if there is no one to ask."""
    wait_seconds: float = 1800
    grant_seconds: float = 30 * 86400


@dataclass(frozen=True, slots=True)
class Host:
    name: str
    """Recorded with each session. A host recovers only its own."""
    workspace: Callable[[Audience], Path]
    media: Callable[[Audience], Path]
    fetch: Fetch | None = None
    """Brings a message's attachments into the workspace, and says so in its text and images."""
    locate: Callable[[Address | None], Location] = lambda address: Location()
    """Says what a turn's address means, for tools and hooks."""
    approvals: Approvals = Approvals()
    credentials: Credentials | None = None
    """Signs in to the MCP servers that have `auth`."""
    resume_attempts: int = 3
    max_turns: int = 1000
    """How many turns may run at once."""
    config_lag: float = 0
    """For how many seconds a creature that is unknown here may be known to another worker."""
    recorders: Sequence[Recorder] = ()
    permit: Callable[[Journal], Awaitable[None]] | None = None
    """Awaited before each step's tools and messages. It raises `Refusal` if the turn must end."""
    admit: Callable[[Journal, Usage], AbstractAsyncContextManager[None]] | None = None
    """Each model call is made within this, with an estimate. It too may raise `Refusal`."""
    meter: Callable[[Journal | None], Meter | None] = lambda journal: None
    """Who pays for a turn's other calls, such as for embeddings. With no turn, for indexing."""
    is_for_owner: Callable[[Turn], bool] = lambda turn: True
    """Whether a subscription, which is one person's, may answer in this turn."""
    around_call: AroundCall = lambda journal, model, call: call()
    """Makes a call to the named model. It may suspend the turn instead, until the model is back."""
    gates: Sequence[Callable[["Call"], Awaitable[ToolFinished | None]]] = ()
    """These see each tool call before the engine's own gates, and may give its result."""
