"""Tool calls. Each gets exactly one result, whatever becomes of it."""

import asyncio
import json
import logging

from pydantic import JsonValue

from kt_engine.creature.creature import Creature
from kt_engine.models.messages import ToolCall
from kt_engine.session.events import Outcome, ToolFinished, ToolStarted, ToolWaiting, WaitEnded
from kt_engine.session.inputs import Answer
from kt_engine.text import redact, well_formed
from kt_engine.tools.tool import ArgumentError, Tool, ToolContext, ToolResult, Wait
from kt_engine.turn.host import Host
from kt_engine.turn.journal import Journal

log = logging.getLogger(__name__)

_UNKNOWN = (
    "Outcome unknown: a restart cut this call off, and it may or may not have taken effect."
    " It was not run again. Check before you repeat it."
)


async def settle(journal: Journal, creature: Creature, host: Host) -> float | None:
    """Run the open calls side by side. If some must wait, return the earliest deadline."""
    while open_calls := journal.turn.open_calls:
        step = journal.turn.steps[-1]
        end_waits(journal)
        ready = [call for call in open_calls if call.id not in step.waiting]
        if not ready:
            return min(wait.deadline for wait in step.waiting.values())
        try:
            async with asyncio.TaskGroup() as group:
                for call in ready:
                    group.create_task(_settle_one(call, journal, creature, host))
        except ExceptionGroup as errors:  # the store failed, for all of them alike
            raise errors.exceptions[0] from None
    return None


def end_waits(journal: Journal) -> None:
    answers = {
        p.input.ticket: (p, p.input) for p in journal.inbox[::-1] if isinstance(p.input, Answer)
    }
    for wait in list(journal.turn.steps[-1].waiting.values()):
        if wait.ticket in answers:
            pending, answer = answers[wait.ticket]
            journal.take(pending)
            journal.add(WaitEnded(wait.call, answer))
        elif wait.deadline <= journal.store.clock.now():
            journal.add(WaitEnded(wait.call, None))


def interrupt(journal: Journal) -> None:
    """Give each open call its result, in a turn that is ending early."""
    for call in journal.turn.open_calls:
        began = call.id in journal.turn.steps[-1].running
        text = "Interrupted: it may have partly run." if began else "Interrupted before it ran."
        journal.add(ToolFinished(call.id, call.name, Outcome.INTERRUPTED, text))


async def _settle_one(call: ToolCall, journal: Journal, creature: Creature, host: Host) -> None:
    turn, session = journal.turn, journal.session
    step = turn.steps[-1]
    tool = creature.tools.get(call.name)
    if call.id in step.running and not (tool and tool.repeatable):
        return await journal.commit(ToolFinished(call.id, call.name, Outcome.UNKNOWN, _UNKNOWN))
    try:
        if tool is None:
            raise ArgumentError(f"no such tool. There are: {', '.join(creature.tools) or 'none'}")
        arguments = _parse(call.arguments)
    except ArgumentError as error:
        return await journal.commit(_invalid(call, error))
    await journal.commit(ToolStarted(call.id, call.name))
    context = ToolContext(
        agent_name=creature.name,
        session=session.id,
        audience=session.audience,
        sender=turn.principal,
        address=turn.address,
        working_dir=host.workspace(session.audience),
        ticket=f"{step.position}.{step.message.calls.index(call)}",
        waited=step.waited.get(call.id),
    )
    try:
        result = await _run(tool, arguments, context)
    except ArgumentError as error:
        return await journal.commit(_invalid(call, error))
    if isinstance(result, Wait):
        deadline = journal.store.clock.now() + result.seconds
        return await journal.commit(ToolWaiting(call.id, context.ticket, deadline))
    return await journal.commit(_finished(call, result, tool.max_output))


def _parse(text: str) -> dict[str, JsonValue]:
    try:
        # An escape such as \ud83c becomes half a surrogate pair only once it is decoded.
        arguments = json.loads(well_formed(json.dumps(json.loads(text), ensure_ascii=False)))
    except (ValueError, RecursionError) as error:
        raise ArgumentError(f"the arguments are not valid JSON ({error})") from error
    if not isinstance(arguments, dict):
        raise ArgumentError("the arguments must be a JSON object")
    return arguments


async def _run(
    tool: Tool, arguments: dict[str, JsonValue], context: ToolContext
) -> ToolResult | Wait:
    limit = asyncio.timeout(tool.timeout)
    try:
        async with limit:
            await asyncio.to_thread(context.working_dir.mkdir, parents=True, exist_ok=True)
            return await tool.run(arguments, context)
    except ArgumentError:
        raise
    except (Exception, SystemExit, asyncio.CancelledError) as error:
        if (task := asyncio.current_task()) and task.cancelling():
            raise asyncio.CancelledError from error  # the turn is being stopped
        if limit.expired():
            return ToolResult(error=f"Timed out after {tool.timeout:g} s.")
        log.warning("Tool %s failed", tool.name, exc_info=True)
        return ToolResult(error=f"{type(error).__name__}: {error}")


def _invalid(call: ToolCall, error: ArgumentError) -> ToolFinished:
    text = f"{call.name!r} was not run: {error}. Correct the call and try again."
    return ToolFinished(call.id, call.name, Outcome.INVALID, redact(text))


def _finished(call: ToolCall, result: ToolResult, limit: int) -> ToolFinished:
    text = redact("\n".join(str(part) for part in (result.output, result.error) if part))
    if len(text) > limit:
        text = f"{text[:limit]}\n[{len(text) - limit} more characters were cut. Ask for less.]"
    outcome = Outcome.OK if result.error is None else Outcome.ERROR
    return ToolFinished(
        call.id, call.name, outcome, text or "(no output)", result.images, result.files
    )
