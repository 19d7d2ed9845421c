"""Runs a creature's own triggers, input and output, on one session."""

import asyncio
import inspect
import logging
import secrets
from collections.abc import Awaitable, Callable, Coroutine

from kt_engine.config.timing import next_due
from kt_engine.creature.creature import Creature
from kt_engine.creature.io_modules import InputModule
from kt_engine.creature.termination import ends_the_session
from kt_engine.creature.timers import Timer
from kt_engine.models.model import TextChunk
from kt_engine.runtime.engine import Engine
from kt_engine.session.events import ModelAnswered, TurnFinished, TurnStarted
from kt_engine.session.inputs import Message
from kt_engine.session.parties import Address, Principal, PrincipalId, SessionId
from kt_engine.store.journal import Signal
from kt_engine.util.backoff import backoff
from kt_engine.util.clock import Clock
from kt_engine.util.user_code import call_hook

log = logging.getLogger(__name__)

AddressOf = Callable[[InputModule], Address | None]

_outlived: set[asyncio.Task[bool]] = set()

_LONGEST_PAUSE = 300
_LOOK_AGAIN_SECONDS = 60
_LONGEST_SLEEP = 30  # time that the machine spends asleep does not count towards one


async def run_io_modules(
    engine: Engine, creature: Creature, session: SessionId, address_of: AddressOf | None = None
) -> None:
    """Runs the modules until cancelled. One that fails is logged, and stops nothing else.

    A host that delivers answers gives `address_of`. It keeps the timers itself, across restarts.
    """
    async with asyncio.TaskGroup() as tasks:
        for module in _io_modules_of(creature):
            if not (address_of and isinstance(module, Timer)):
                tasks.create_task(_run(engine, module, session, address_of))


class IoModules:
    """Runs a creature's triggers, input and output, and follows changes to them as it runs."""

    def __init__(self, engine: Engine, session: SessionId) -> None:
        self._engine = engine
        self._session = session
        self._tasks: dict[int, tuple[object, asyncio.Task[None]]] = {}

    def follow(self, creature: Creature) -> None:
        io_modules = _io_modules_of(creature)
        for key in self._tasks.keys() - map(id, io_modules):
            self._tasks.pop(key)[1].cancel()
        for module in io_modules:
            if id(module) not in self._tasks:
                task = asyncio.create_task(_run(self._engine, module, self._session))
                self._tasks[id(module)] = module, task

    async def close(self) -> None:
        if tasks := [task for _, task in self._tasks.values()]:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)


def _io_modules_of(creature: Creature) -> list[object]:
    return [*filter(None, [creature.output]), *creature.sources, *creature.timers]


async def _run(
    engine: Engine, module: object, session: SessionId, address_of: AddressOf | None = None
) -> None:
    if isinstance(module, Timer):
        ticker = _Ticker(module, engine.store.clock)
        module = InputModule(module.name, ticker, "wait", module.prompt, module.deliver_to)
    if isinstance(module, InputModule):
        await _listen(engine, module, session, address_of(module) if address_of else None)
    else:
        await _feed(engine, module, session)


class _Ticker:
    """Makes a timer into an input module. A time that falls during its own turn is skipped."""

    def __init__(self, timer: Timer, clock: Clock) -> None:
        self._timing = timer.timing(clock.now())
        self._clock = clock
        self._is_due = timer.at_start

    async def wait(self) -> str | None:
        if self._is_due:
            self._is_due = False
        elif (due := next_due(self._timing, self._clock.now())) is None:
            return None
        else:
            while (left := due - self._clock.now()) > 0:
                await self._clock.sleep(min(left, _LONGEST_SLEEP))
        return ""


async def _listen(
    engine: Engine, source: InputModule, session: SessionId, to: Address | None
) -> None:
    principal = Principal("schedule", PrincipalId(secrets.token_hex(8)), source.name)
    idle, ended, failures = asyncio.Event(), asyncio.Event(), 0

    blocks = not inspect.iscoroutinefunction(getattr(source.module, source.method))

    async def pass_on() -> bool:
        if (given := await call_hook(source.module, source.method)) is not None:
            text = f"{source.prompt}\n\n{given}".strip() or f"{source.name} has fired."
            idle.clear()
            await engine.send(session, Message(text, principal, to, steers=False))
        return given is not None

    def notice(signal: Signal) -> None:
        if signal.session == session and ends_the_session(signal.event):
            ended.set()
        ours = signal.session == session and signal.turn.principal == principal
        if ours and isinstance(signal.event, TurnFinished):
            idle.set()

    with engine.subscribed(notice):
        while not ended.is_set():
            try:
                # One that blocks a thread cannot be cancelled, and what it gives must not be lost.
                if not await (_outliving(pass_on()) if blocks else pass_on()):
                    return  # it has no more to give
                while not idle.is_set():  # one turn at a time, however fast it fires
                    await engine.store.clock.wait(idle, _LOOK_AGAIN_SECONDS)
                    if not await _is_busy(engine, session):  # news from another node can be lost
                        break
                failures = 0
            except Exception:
                pause = backoff(failures, 1, _LONGEST_PAUSE)
                log.exception("%s failed, and will be tried again in %d s", source.name, pause)
                await engine.store.clock.sleep(pause)
                failures += 1


def _outliving(work: Coroutine[None, None, bool]) -> Awaitable[bool]:
    _outlived.add(task := asyncio.create_task(work))
    task.add_done_callback(_outlived.discard)
    return asyncio.shield(task)


async def _is_busy(engine: Engine, session: SessionId) -> bool:
    waiting = await engine.store.inbox.pending(session)
    return bool(waiting or (await engine.store.sessions.get(session)).turn_principal)


async def _feed(engine: Engine, output: object, session: SessionId) -> None:
    signals: asyncio.Queue[Signal] = asyncio.Queue()
    with engine.subscribed(lambda s: signals.put_nowait(s) if s.session == session else None):
        while True:
            try:
                match event := (await signals.get()).event:
                    case TurnStarted():
                        await call_hook(output, "on_processing_start")
                    case TextChunk() if event.text:
                        await call_hook(output, "write_stream", event.text)
                    case ModelAnswered() if event.message.text:
                        await call_hook(output, "write", event.text)
                    case TurnFinished():
                        await call_hook(output, "flush")
                        await call_hook(output, "on_processing_end")
            except Exception:
                log.exception("%s failed", type(output).__name__)
