"""Lets a Python function decide on approvals."""

import asyncio
import json
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

from pydantic import JsonValue

from kt_engine.runtime.engine import Engine
from kt_engine.session.events import ToolFinished, ToolWaiting
from kt_engine.session.history import History
from kt_engine.session.parties import Principal, SessionId
from kt_engine.store.journal import Signal
from kt_engine.store.waits import NotWaitingError, Verdict
from kt_engine.util.user_code import call_safely

log = logging.getLogger(__name__)

Approve = Callable[[str, dict[str, JsonValue]], bool | Awaitable[bool]]
"""Is given an action and its arguments. Only True lets it run."""


async def answer_approvals(engine: Engine, approve: Approve, approver: Principal) -> None:
    """Until cancelled. It begins with those that an earlier process left open."""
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
