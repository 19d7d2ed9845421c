"""A session, as Temporal knows it: an id, and whether it has work. Nothing else is sent there."""

from contextlib import suppress
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError

TURN = "turn"
WAKE = "wake"

_HEARTBEAT = timedelta(seconds=7)  # a worker that is silent for so long has lost its turns
_LONGEST_TURN = timedelta(days=30)  # Temporal wants a limit. The engine has its own
_RETRY = RetryPolicy(initial_interval=timedelta(seconds=0.2), maximum_interval=timedelta(seconds=2))


@workflow.defn(name="session", sandboxed=False)
class SessionWorkflow:
    def __init__(self) -> None:
        self._woken = False

    @workflow.signal(name=WAKE)
    def wake(self) -> None:
        self._woken = True

    @workflow.run
    async def run(self, session: str) -> None:
        while not workflow.info().is_continue_as_new_suggested():
            self._woken, pause = False, 1.0
            with suppress(ActivityError):
                pause = await workflow.execute_activity(
                    TURN,
                    session,
                    start_to_close_timeout=_LONGEST_TURN,
                    heartbeat_timeout=_HEARTBEAT,
                    retry_policy=_RETRY,
                )
            if pause is None and not self._woken:
                return
            if pause:
                with suppress(TimeoutError):
                    await workflow.wait_condition(lambda: self._woken, timeout=pause)
        workflow.continue_as_new(session)
