"""Hosts an `Agent` or a `Terrarium`: its store, and the function that decides on approvals."""

import asyncio
import json
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    asynccontextmanager,
    nullcontext,
    suppress,
)
from functools import partial
from pathlib import Path

from pydantic import JsonValue

from kt_engine.errors import SessionLockedError
from kt_engine.library.session_client import CALLER
from kt_engine.runtime.engine import Engine
from kt_engine.session.events import ToolFinished, ToolWaiting
from kt_engine.session.history import History
from kt_engine.session.parties import Principal, SessionId
from kt_engine.store.journal import Signal
from kt_engine.store.sqlite import Sqlite
from kt_engine.store.store import Store
from kt_engine.store.waits import NotWaitingError, Verdict
from kt_engine.turn.host import Approvals, Host
from kt_engine.util.background import in_background
from kt_engine.util.user_code import call_safely

LIBRARY = "library"
log = logging.getLogger(__name__)

Approve = Callable[[str, dict[str, JsonValue]], bool | Awaitable[bool]]
"""Is given an action and its arguments. Only True lets it run."""


def library_host(pwd: Path, approve: Approve | None) -> Host:
    approvals = Approvals(ask=lambda *_: ()) if approve else Approvals()
    return Host(LIBRARY, lambda _: pwd, lambda _: pwd / ".kt" / "media", approvals=approvals)


@asynccontextmanager
async def own_store(file: Path | None) -> AsyncIterator[Store]:
    """No one else may use the file meanwhile. With none, it is in memory."""
    with _only_user_of(file) if file else nullcontext():
        store = await Store.open(await Sqlite.open(file))
        try:
            yield store
        finally:
            await store.database.close()


def approving(engine: Engine, approve: Approve | None) -> AbstractAsyncContextManager[object]:
    return in_background(answer_approvals(engine, approve, CALLER)) if approve else nullcontext()


def _only_user_of(file: Path) -> AbstractContextManager[object]:
    from filelock import FileLock, Timeout

    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        return FileLock(f"{file}.lock").acquire(blocking=False)
    except Timeout:
        raise SessionLockedError(f"another agent is using {file}. Stop it first") from None


async def answer_approvals(engine: Engine, approve: Approve, approver: Principal) -> None:
    """Answers approvals until it is cancelled, first those that an earlier process left open."""
    deciding: dict[tuple[SessionId, str], asyncio.Task[None]] = {}

    async def decide(ticket: str, action: str, arguments: str) -> None:
        try:
            allowed = await call_safely(partial(approve, action, json.loads(arguments)))
        except Exception:
            log.exception("`approve` failed, so %s is denied", action)
            allowed = False
        verdict = Verdict.ONCE if allowed is True else Verdict.DENY
        if wait := await engine.store.waits.find(ticket):
            with suppress(NotWaitingError):
                await engine.store.waits.answer(wait, verdict, approver)

    def begin(session: SessionId, wait: ToolWaiting) -> None:
        if (proposal := wait.proposal) and (session, wait.call) not in deciding:
            work = decide(wait.ticket, proposal.action, proposal.arguments)
            deciding[session, wait.call] = tasks.create_task(work)

    def notice(signal: Signal) -> None:
        event = signal.event
        if isinstance(event, ToolWaiting):
            begin(signal.session, event)
        elif isinstance(event, ToolFinished) and (signal.session, event.call) in deciding:
            deciding.pop((signal.session, event.call)).cancel()

    async with asyncio.TaskGroup() as tasks:
        with engine.subscribed(notice):
            for session in {wait.session for wait in await engine.store.waits.open()}:
                turn = History(await engine.store.log.read(session)).turn
                for wait in turn.steps[-1].waiting.values() if turn else ():
                    begin(session, wait)
            await asyncio.Event().wait()
