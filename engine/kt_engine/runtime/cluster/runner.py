"""The Runner on Temporal, which decides where a turn runs and notices when its worker dies."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta

from temporalio import activity
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client
from temporalio.common import WorkflowIDConflictPolicy
from temporalio.service import RPCError
from temporalio.worker import Worker

from kt_engine.errors import SessionLockedError, SessionNotFoundError, StoreError
from kt_engine.runtime.cluster.settings import ClusterSettings
from kt_engine.runtime.cluster.workflow import TURN, WAKE, SessionWorkflow
from kt_engine.runtime.runner import Work
from kt_engine.session.parties import SessionId
from kt_engine.util.background import in_background
from kt_engine.util.clock import Clock

log = logging.getLogger(__name__)

_BEAT_SECONDS = 1.5
_RETRY_SECONDS = 2
_CALLS_AT_ONCE = 32
_PATIENCE = timedelta(seconds=5)


class TemporalRunner:
    """Runs each turn as a Temporal activity, on whichever node takes it."""

    def __init__(
        self,
        settings: ClusterSettings,
        work: Work,
        clock: Clock,
        wake_elsewhere: Callable[[SessionId], None],
        max_turns: int,
        drain_seconds: float,
    ) -> None:
        self.trouble: str | None = None
        self._settings = settings
        self._work = work
        self._clock = clock
        self._wake_elsewhere = wake_elsewhere
        self._max_turns = max_turns
        self._drain_seconds = drain_seconds
        self._client: Client | None = None
        self._worker: Worker | None = None
        self._wakeups: dict[SessionId, set[asyncio.Event]] = {}
        self._unsent: set[tuple[SessionId, bool]] = set()
        self._slots = asyncio.Semaphore(_CALLS_AT_ONCE)
        self._calls: set[asyncio.Task[None]] = set()
        self._serving: asyncio.Task[None] | None = None
        self._connected = asyncio.Event()
        self._draining = False

    def start(self) -> None:
        self._serving = asyncio.create_task(self._serve())

    def wake(self, session: SessionId, at: float | None = None) -> None:
        """A wake that is lost is made up for by the sweep. A workflow keeps its own timer."""
        now = at is None or at <= self._clock.now()
        if now and not self.wake_here(session):
            self._wake_elsewhere(session)
        self.ensure(session, signal=now)

    def ensure(self, session: SessionId, signal: bool = False) -> None:
        """Start the session's workflow unless it is running."""
        if (session, signal) not in self._unsent:
            self._unsent.add((session, signal))
            self._calls.add(task := asyncio.create_task(self._call(session, signal)))
            task.add_done_callback(self._calls.discard)

    def wake_here(self, session: SessionId) -> bool:
        """Has the session's turn look at its inbox, and returns whether that turn runs here."""
        for wakeup in self._wakeups.get(session, ()):
            wakeup.set()
        return session in self._wakeups

    async def drain(self, seconds: float) -> None:
        self._draining = True
        if self._worker:
            with suppress(TimeoutError):  # with Temporal down, it would wait for good
                await asyncio.wait_for(self._worker.shutdown(), seconds + _RETRY_SECONDS)
        if self._calls:
            await asyncio.wait(self._calls, timeout=_RETRY_SECONDS)
        left = [*self._calls, *filter(None, [self._serving])]
        for task in left:
            task.cancel()
        if left:
            await asyncio.wait(left, timeout=_RETRY_SECONDS)

    async def _serve(self) -> None:
        settings, key = self._settings, self._settings.temporal_api_key
        while not self._draining:
            try:
                self._client = self._client or await Client.connect(
                    settings.temporal,
                    namespace=settings.namespace,
                    api_key=key.get_secret_value() if key else None,
                    tls=settings.temporal_tls or bool(key),
                )
                self._connected.set()
                self._worker = self._new_worker(self._client)
                async with in_background(self._watch(self._client)):
                    await self._worker.run()
            except (RuntimeError, RPCError) as error:
                self._worker = None
                self._report(error)
                await self._clock.sleep(_RETRY_SECONDS)

    async def _watch(self, client: Client) -> None:
        """A worker waits out an outage in silence, so an idle node would not know of one."""
        question = DescribeNamespaceRequest(namespace=self._settings.namespace)
        while True:
            try:
                await client.workflow_service.describe_namespace(question, timeout=_PATIENCE)
                self._report(None)
            except RPCError as error:
                self._report(error)
            await self._clock.sleep(_RETRY_SECONDS)

    def _new_worker(self, client: Client) -> Worker:
        return Worker(
            client,
            task_queue=self._settings.task_queue,
            workflows=[SessionWorkflow],
            activities=[self._turn],
            max_concurrent_activities=self._max_turns,
            # After a worker dies, its workflows' tasks wait this long for it. The default is 10 s.
            sticky_queue_schedule_to_start_timeout=timedelta(seconds=1),
            max_heartbeat_throttle_interval=timedelta(seconds=_BEAT_SECONDS),
            graceful_shutdown_timeout=timedelta(seconds=self._drain_seconds),
        )

    @activity.defn(name=TURN)
    async def _turn(self, id: str) -> float | None:
        """Returns how long it is until the session next has work, if it has any."""
        session, wakeup = SessionId(id), asyncio.Event()
        self._wakeups.setdefault(session, set()).add(wakeup)
        try:
            async with in_background(self._beat(wakeup)):
                due = await self._work(session, wakeup)
            return None if due is None else max(due - self._clock.now(), 0)
        except SessionNotFoundError:
            return None
        except SessionLockedError:  # perhaps by a worker that had been given up for dead
            return 1
        except asyncio.CancelledError:  # by Temporal: this worker is stopping, or was frozen
            log.info("The turn of session %s goes on in another run", id)
            return 0
        except Exception as error:  # its text may quote a conversation, and so stays here
            is_a_bug = not isinstance(error, StoreError)
            log.error("Session %s must wait: %s", id, error, exc_info=is_a_bug)
            return _RETRY_SECONDS
        finally:
            self._wakeups[session].discard(wakeup)
            if not self._wakeups[session]:
                del self._wakeups[session]

    async def _beat(self, wakeup: asyncio.Event) -> None:
        while True:
            for _ in range(3):
                await asyncio.sleep(_BEAT_SECONDS)
                activity.heartbeat()
            wakeup.set()  # in case a wake-up from another node was lost

    async def _call(self, session: SessionId, signal: bool) -> None:
        queue = self._settings.task_queue
        await self._connected.wait()
        async with self._slots:
            self._unsent.discard((session, signal))
            assert self._client
            try:
                await self._client.start_workflow(
                    SessionWorkflow.run,
                    session,
                    id=f"{queue}/{session}",
                    task_queue=queue,
                    id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
                    start_signal=WAKE if signal else None,
                    task_timeout=timedelta(seconds=4),  # as long as a frozen worker can hold one
                    rpc_timeout=_PATIENCE,
                )
                self._report(None)
            except RPCError as error:
                self._report(error)

    def _report(self, error: Exception | None) -> None:
        trouble = error and f"Temporal at {self._settings.temporal} cannot be used: {error}"
        if trouble and not self.trouble:
            log.error("%s. Inputs are stored, and wait", trouble)
        elif self.trouble and not trouble:
            log.info("Temporal is back")
        self.trouble = trouble or None
