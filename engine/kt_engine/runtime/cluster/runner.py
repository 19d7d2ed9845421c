"""The Runner on Temporal, which decides where a turn runs and notices when its worker dies.

An activity runs a session's turns one after another, and lingers for a few seconds after the last.
Input that comes meanwhile costs Temporal nothing.
"""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta

from temporalio import activity
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client
from temporalio.exceptions import WorkflowAlreadyStartedError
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

LINGER_SECONDS = 3
_LONGEST_STAY_SECONDS = 300  # so that busy sessions spread to a worker that has been added
_BEAT_SECONDS = 3
_RETRY_SECONDS = 2
_CALLS_AT_ONCE = 32
_PATIENCE = timedelta(seconds=5)


@dataclass(slots=True, eq=False)
class _Activity:
    wakeup: asyncio.Event = field(default_factory=asyncio.Event)
    """The running turn waits for this and clears it. Between turns, the activity does."""
    woken: bool = False
    """Whether there has been a wake since the last turn began."""
    began_at: float = field(default_factory=time.monotonic)
    beat_at: float = field(default_factory=time.monotonic)
    was_frozen: bool = False

    @property
    def is_current(self) -> bool:
        """False once a heartbeat is late, since Temporal may have given the session to another."""
        return not self.was_frozen and time.monotonic() < self.beat_at + 2 * _BEAT_SECONDS


class TemporalRunner:
    """Runs a session's turns in a Temporal activity, on whichever node takes it.

    `wake_elsewhere` tells the other nodes of new input, and returns whether one will see to it.
    """

    def __init__(
        self,
        settings: ClusterSettings,
        work: Work,
        clock: Clock,
        wake_elsewhere: Callable[[SessionId], bool],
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
        self._activities: dict[SessionId, set[_Activity]] = {}
        self._running = 0
        self._lingering: dict[_Activity, None] = {}
        """The one that has lingered longest is first."""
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
        if at is not None and at > self._clock.now():
            self.ensure(session)
        elif not self.wake_here(session) and not self._wake_elsewhere(session):
            self.ensure(session, signal=True)

    def remind(self, session: SessionId, signal: bool) -> None:
        """Wakes a session without counting on any other node to do so."""
        if not self.wake_here(session):
            self._wake_elsewhere(session)
            self.ensure(session, signal)

    def ensure(self, session: SessionId, signal: bool = False) -> None:
        """Start the session's workflow unless it is running."""
        if (session, signal) not in self._unsent:
            self._unsent.add((session, signal))
            self._calls.add(task := asyncio.create_task(self._call(session, signal)))
            task.add_done_callback(self._calls.discard)

    def wake_here(self, session: SessionId) -> bool:
        """Has the session look at its inbox, and returns whether it is sure to run here."""
        for running in (here := self._activities.get(session, ())):
            running.woken = True
            running.wakeup.set()
        return any(running.is_current for running in here)

    async def drain(self, seconds: float) -> None:
        self._draining = True
        for lingering in self._lingering:
            lingering.wakeup.set()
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
            activities=[self._activity],
            max_concurrent_activities=self._max_turns,
            # A workflow starts on the node that has the input, but any node may take its turns.
            disable_eager_activity_execution=True,
            # After a worker dies, its workflows' tasks wait this long for it. The default is 10 s.
            sticky_queue_schedule_to_start_timeout=timedelta(seconds=1),
            max_heartbeat_throttle_interval=timedelta(seconds=1),
            graceful_shutdown_timeout=timedelta(seconds=self._drain_seconds),
        )

    @activity.defn(name=TURN)
    async def _activity(self, id: str) -> float | None:
        """Returns how long it is until the session next has work, if it has any."""
        session, running = SessionId(id), _Activity()
        self._activities.setdefault(session, set()).add(running)
        self._running += 1
        if self._running >= self._max_turns and self._lingering:
            self._lingering.pop(oldest := next(iter(self._lingering)))
            oldest.wakeup.set()
        try:
            async with in_background(self._beat(running)):
                due = await self._run_turns(session, running)
            if running.woken:
                return 0
            return None if due is None else max(due - self._clock.now(), 0)
        except SessionNotFoundError:
            return 0 if running.woken else None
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
            self._running -= 1
            self._activities[session].discard(running)
            if not self._activities[session]:
                del self._activities[session]

    async def _run_turns(self, session: SessionId, running: _Activity) -> float | None:
        """Returns when the next turn is due. The workflow waits for one that is not due yet."""
        while True:
            running.woken = False
            running.wakeup.clear()
            due = await self._work(session, running.wakeup)
            if due is None and not running.woken and self._may_stay(running):
                await self._linger(running)
            has_work = running.woken or (due is not None and due <= self._clock.now())
            if not has_work or not self._may_stay(running):
                return due

    def _may_stay(self, running: _Activity) -> bool:
        """While all slots are taken, each session gives up its own after a turn."""
        is_young = time.monotonic() < running.began_at + _LONGEST_STAY_SECONDS
        is_well = not self._draining and not self.trouble
        return is_well and is_young and running.is_current and self._running < self._max_turns

    async def _linger(self, running: _Activity) -> None:
        running.wakeup.clear()
        self._lingering[running] = None
        try:
            await self._clock.wait(running.wakeup, LINGER_SECONDS)
        finally:
            self._lingering.pop(running, None)

    async def _beat(self, running: _Activity) -> None:
        while True:
            await asyncio.sleep(_BEAT_SECONDS)
            running.was_frozen, running.beat_at = not running.is_current, time.monotonic()
            activity.heartbeat()
            if running not in self._lingering:
                running.wakeup.set()  # in case a wake-up from another node was lost

    async def _call(self, session: SessionId, signal: bool) -> None:
        await self._connected.wait()
        async with self._slots:
            self._unsent.discard((session, signal))
            try:
                try:
                    await self._start(session, signal=False)
                except WorkflowAlreadyStartedError:
                    if signal:
                        await self._start(session, signal=True)
                self._report(None)
            except RPCError as error:
                self._report(error)

    async def _start(self, session: SessionId, signal: bool) -> None:
        """A start with no signal can be eager, which saves Temporal the dispatch of a task."""
        assert self._client
        queue = self._settings.task_queue
        await self._client.start_workflow(
            SessionWorkflow.run,
            session,
            id=f"{queue}/{session}",
            task_queue=queue,
            start_signal=WAKE if signal else None,
            request_eager_start=not signal and not self._draining,
            task_timeout=timedelta(seconds=4),  # as long as a frozen worker can hold one
            rpc_timeout=_PATIENCE,
        )

    def _report(self, error: Exception | None) -> None:
        trouble = error and f"Temporal at {self._settings.temporal} cannot be used: {error}"
        if trouble and not self.trouble:
            log.error("%s. Inputs are stored, and wait", trouble)
        elif self.trouble and not trouble:
            log.info("Temporal is back")
        self.trouble = trouble or None
