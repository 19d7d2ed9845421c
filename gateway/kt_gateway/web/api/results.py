"""Leads the results of a client's own tools back to the calls that they answer.

The id that a client gets for a call holds its run's id, so no session need be named.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from kt_engine.models.messages import ToolCall, ToolMessage
from kt_engine.session.events import TurnFinished
from kt_engine.session.parties import SessionId
from kt_engine.store.store import Store
from kt_gateway.core.runs.named_sessions import named_session
from kt_gateway.core.runs.request import RunRequest
from kt_gateway.db.runs import RunTable

_PUBLIC_ID = re.compile(r"call_([0-9a-f]{32})_\d+")
_UNKNOWN = "[A result from the program that calls you, for a call that is not open:]"


def by_public_id(run: str, calls: Sequence[ToolCall]) -> dict[str, ToolCall]:
    return {f"call_{run}_{number}": call for number, call in enumerate(calls)}


@dataclass(frozen=True, slots=True)
class OpenCalls:
    run: str
    session: SessionId
    calls: Mapping[str, ToolCall]

    def match(
        self, results: Sequence[ToolMessage]
    ) -> tuple[tuple[ToolMessage, ...], list[ToolMessage]]:
        """Returns the results of these calls, under the ids that the model gave, and the others."""
        known = [replace(r, call=self.calls[r.call].id) for r in results if r.call in self.calls]
        return tuple(known), [result for result in results if result.call not in self.calls]


async def open_calls(
    store: Store, request: RunRequest, results: Sequence[ToolMessage]
) -> OpenCalls | None:
    """Finds the calls only if they were handed to this very sender, by this creature."""
    id = next((found[1] for r in results if (found := _PUBLIC_ID.fullmatch(r.call))), None)
    run = await RunTable(store).get(id) if id else None
    if not run or not run.session or run.source != request.sender.id:
        return None
    if request.session_name and run.session != await named_session(store, request):
        return None
    if [s.creature for s in await store.sessions.get_many([run.session])] != [request.creature]:
        return None
    start = await store.log.position_before(run.session, run.due_at)
    events = [entry.event for entry in await store.log.read(run.session, start + 1)]
    calls = next((end.calls for end in events[::-1] if isinstance(end, TurnFinished)), ())
    return OpenCalls(run.id, run.session, by_public_id(run.id, calls)) if calls else None


def as_text(results: Sequence[ToolMessage], words: str) -> str:
    """Results that answer no open call reach the model too, ahead of the user's words."""
    return "\n\n".join(filter(None, [*(f"{_UNKNOWN}\n{r.text}" for r in results), words]))
