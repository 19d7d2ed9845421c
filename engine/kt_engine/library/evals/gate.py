"""The gate that decides what becomes of each tool call in a trial."""

import json
from dataclasses import replace

from kt_engine.library.evals.trial import Handling, RecordedResult, Trial
from kt_engine.models.messages import ToolCall
from kt_engine.session.events import Outcome, ToolFinished, WaitEnded
from kt_engine.store.store import Store
from kt_engine.tools.tool import ToolError, ToolResult, Wait
from kt_engine.turn.approval import require_approval
from kt_engine.turn.call import Call, finished
from kt_engine.turn.calls import conclude, run_tool

OWN_FILES = ("search_knowledge", "skill", "info")
"""These tools read only what belongs to the creature, and so may be the very change on trial."""

_NOT_RUN = "This is a trial, so it was not run. Go on as if it had worked, but make up no result."


class TrialGate:
    """Gives a call its recorded result, or else runs it only if that can change nothing."""

    def __init__(self, trial: Trial, real: Store) -> None:
        """`real` is for tools to read, and must drop what they write."""
        self.handling: dict[ToolCall, Handling] = {}
        self._trial = trial
        self._real = real
        self._recordings = list(trial.recordings)

    async def __call__(self, call: Call) -> ToolFinished | None:
        request = call.request
        if recording := self._take_recording(request):
            self.handling[request] = "recorded"
            result = finished(request, recording.outcome, recording.text)
            return replace(result, images=recording.images)
        is_harmless = call.action.read_only and not call.action.uses_credentials
        if is_harmless and not await require_approval(call):
            self.handling[request] = "ran"
            if call.tool.delegates or call.tool.name in OWN_FILES:
                return None  # It runs on the scratch store, and a sub-agent's calls come here too.
            if isinstance(returned := await run_tool(self._on_real_data(call)), ToolResult):
                return await conclude(call, returned)
        self.handling[request] = "not run"
        return finished(request, Outcome.OK, _NOT_RUN)

    def _take_recording(self, request: ToolCall) -> RecordedResult | None:
        """A call that is repeated gets its results in their order, and then the last again."""
        arguments = json.loads(request.arguments)
        fitting = [each for each in self._recordings if each.fits(request.name, arguments)]
        if fitting[1:] and fitting[0].arguments == fitting[1].arguments:
            self._recordings.remove(fitting[0])
        return fitting[0] if fitting else None

    def _on_real_data(self, call: Call) -> Call:
        trial, context = self._trial, call.context
        engine = replace(context.engine, store=self._real, read_only=True, wait=_no_one_answers)
        context = replace(context, engine=engine, session=trial.session)
        if trial.workspace and trial.workspace.is_dir():
            context = replace(context, working_dir=trial.workspace)
        return replace(call, context=context)


async def _no_one_answers(wait: Wait, until: object) -> WaitEnded:
    raise ToolError("This is a trial, so there is no one to answer the tool's question.")
