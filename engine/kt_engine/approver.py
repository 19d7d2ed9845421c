"""Lets a Python function decide on approvals."""

import asyncio
import inspect
import json
import logging
from collections.abc import Awaitable, Callable

from pydantic import JsonValue

from kt_engine.engine import Engine
from kt_engine.session.events import ToolWaiting
from kt_engine.session.inputs import Answer
from kt_engine.session.parties import Principal, SessionId
from kt_engine.turn.approval import Verdict
from kt_engine.turn.journal import Signal

log = logging.getLogger(__name__)

Approve = Callable[[str, dict[str, JsonValue]], bool | Awaitable[bool]]
"""Is given an action and its arguments. Only True lets it run."""


async def answer_approvals(engine: Engine, approve: Approve, approver: Principal) -> None:
    waits: asyncio.Queue[tuple[SessionId, ToolWaiting]] = asyncio.Queue()

    def notice(signal: Signal) -> None:
        if isinstance(signal.event, ToolWaiting):
            waits.put_nowait((signal.session, signal.event))

    with engine.subscribed(notice):
        while True:
            session, wait = await waits.get()
            if not wait.proposal:
                continue
            try:
                said = approve(wait.proposal.action, json.loads(wait.proposal.arguments))
                allowed = await said if inspect.isawaitable(said) else said
            except Exception:
                log.exception("`approve` failed, so %s is denied", wait.proposal.action)
                allowed = False
            verdict = Verdict.ONCE if allowed is True else Verdict.DENY
            await engine.send(session, Answer(wait.ticket, verdict, approver))
