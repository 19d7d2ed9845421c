"""Tool calls. Each gets exactly one result, whatever becomes of it."""

import asyncio
import hashlib
import json
import logging
from contextlib import suppress
from functools import partial

from pydantic import JsonValue

from kt_engine.creature.creature import BACKGROUND, Creature
from kt_engine.creature.plugins import PluginBlockError
from kt_engine.models.messages import ToolCall
from kt_engine.session.events import Outcome, ToolFinished, ToolStarted, ToolWaiting, TurnSuspended
from kt_engine.session.outputs import Output
from kt_engine.store.journal import Journal
from kt_engine.tools.tool import (
    ArgumentError,
    Delegate,
    EngineAccess,
    ToolContext,
    ToolError,
    ToolResult,
    ToolReturn,
    Wait,
)
from kt_engine.turn.approval import require_approval, require_read_only
from kt_engine.turn.call import Call, begin_wait, end_waits, finished, wait_in_place
from kt_engine.turn.children import delegate, send_to_background
from kt_engine.turn.host import Host
from kt_engine.util.text import redact, well_formed

log = logging.getLogger(__name__)

# Each lets a call pass, or returns the event that comes of it instead.
_GATES = (require_read_only, require_approval, send_to_background)

_UNKNOWN = (
    "Outcome unknown: a restart cut this call off, and it may or may not have taken effect."
    " It was not run again. Check before you repeat it."
)


async def settle(journal: Journal, creature: Creature, host: Host) -> TurnSuspended | None:
    """Run the open calls side by side, until all are finished or the rest must wait."""
    while open_calls := journal.turn.open_calls:
        step = journal.turn.steps[-1]
        await end_waits(journal)
        if not (ready := [call for call in open_calls if call.id not in step.waiting]):
            waits = step.waiting.values()
            return TurnSuspended(min(w.deadline for w in waits), all(w.child for w in waits))
        try:
            async with asyncio.TaskGroup() as group:
                for call in ready:
                    group.create_task(_settle_one(call, journal, creature, host))
        except ExceptionGroup as errors:  # the store failed, for all of them alike
            raise errors.exceptions[0] from None
    return None


async def _settle_one(request: ToolCall, journal: Journal, creature: Creature, host: Host) -> None:
    event: ToolFinished | ToolWaiting
    cut_off = journal.turn.steps[-1].running.get(request.id)
    if cut_off and not cut_off.repeatable:
        event = finished(request, Outcome.UNKNOWN, _UNKNOWN)
    else:
        try:
            event = await _dispatch(await _understand(request, journal, creature, host))
        except ArgumentError as error:
            text = f"{request.name!r} was not run: {error}. Correct the call and try again."
            event = finished(request, Outcome.INVALID, text)
        except PluginBlockError as error:
            event = finished(request, Outcome.DENIED, f"Blocked: {error}")
    await journal.commit(event)


async def _understand(request: ToolCall, journal: Journal, creature: Creature, host: Host) -> Call:
    turn, session = journal.turn, journal.session
    step = turn.steps[-1]
    ticket = hashlib.sha256(f"{session.id} {step.position} {request.id}".encode()).hexdigest()[:10]
    context = ToolContext(
        agent_name=creature.name,
        session=session.id,
        audience=session.audience,
        sender=turn.principal,
        location=host.locate(turn.address),
        address=turn.address,
        ref=turn.ref,
        working_dir=host.workspace(session.audience),
        media_dir=host.media(session.audience),
        ticket=ticket,
        engine=EngineAccess(
            journal.store,
            creature.tools,
            journal.send,
            journal,
            read_only=creature.read_only,
            wait=partial(wait_in_place, journal, request.id, ticket),
        ),
        waited=step.waited.get(request.id),
    )
    wanted = await creature.plugins.before_dispatch(request, context)
    if (tool := creature.tools.get(wanted.name)) is None:
        raise ArgumentError(f"no such tool. There are: {', '.join(creature.tools) or 'none'}")
    arguments = _parse(wanted.arguments)
    background = tool.may_background and arguments.pop(BACKGROUND, None) in (True, "true")
    background &= not journal.turn.handoff  # A child would be gone when the result came.
    if decided := step.verdicts.get(request.id):  # what was shown is what runs
        arguments = _parse(decided[0].arguments)
    else:
        arguments = await creature.plugins.before_tool(tool, arguments, context)
    action = tool.resolve(arguments)
    return Call(journal, creature, host, request, tool, arguments, background, action, context)


def _parse(text: str) -> dict[str, JsonValue]:
    try:
        # An escape such as \ud83c becomes half a surrogate pair only once it is decoded.
        arguments = json.loads(well_formed(json.dumps(json.loads(text), ensure_ascii=False)))
    except (ValueError, RecursionError) as error:
        raise ArgumentError(f"the arguments are not valid JSON ({error})") from error
    if not isinstance(arguments, dict):
        raise ArgumentError("the arguments must be a JSON object")
    return arguments


async def _dispatch(call: Call) -> ToolFinished | ToolWaiting:
    resumed = call.context.waited is not None
    for gate in () if resumed else (*call.host.gates, *_GATES):
        if event := await gate(call):
            return event
    if not (resumed and call.tool.repeatable):
        started = ToolStarted(call.request.id, call.tool.name, call.tool.repeatable)
        await call.journal.commit(started)
    match result := await run_tool(call):
        case Wait():
            return begin_wait(call.journal, call.request.id, call.context.ticket, result)
        case Delegate():
            return delegate(call, result)
        case ToolResult():
            return await conclude(call, result)


async def run_tool(call: Call) -> ToolReturn:
    limit = asyncio.timeout(call.tool.timeout)
    try:
        async with limit:
            call.context.working_dir.mkdir(parents=True, exist_ok=True)
            return await call.tool.run(call.arguments, call.context)
    except ArgumentError:
        raise
    except ToolError as error:
        return ToolResult(error=str(error))
    except (Exception, SystemExit, asyncio.CancelledError) as error:
        if (task := asyncio.current_task()) and task.cancelling():
            raise asyncio.CancelledError from error  # the turn is being stopped
        if limit.expired():
            return ToolResult(error=f"Timed out after {call.tool.timeout:g} s.")
        log.warning("Tool %s failed", call.tool.name, exc_info=True)
        return ToolResult(error=f"{type(error).__name__}: {error}")


async def conclude(call: Call, result: ToolResult) -> ToolFinished:
    result = await call.creature.plugins.after_tool(call.tool, result, call.context)
    paths = "".join([*(i.path for i in result.images), *(f.path for f in result.files)])
    if paths != well_formed(paths):
        result = ToolResult(result.output, "Its file's name is not UTF-8, so it cannot be used.")
    text = redact("\n".join(str(part) for part in (result.output, result.error) if part))
    if len(text) > call.tool.max_output:
        text = await _cut(text, call)
    turn, waited = call.journal.turn, call.context.waited
    if result.reaction and turn.address:
        call.journal.say(turn.address, Output(ref=turn.ref, reaction=result.reaction))
    return ToolFinished(
        call.request.id,
        call.request.name,
        Outcome.OK if result.error is None else Outcome.ERROR,
        text or "(no output)",
        result.images,
        result.files,
        waited.answer.steps if waited and waited.answer else 0,
        citations=result.citations,
    )


async def _cut(text: str, call: Call) -> str:
    """Both ends are kept, since errors come last. A creature that can read files gets it all."""
    from kt_engine.tools.files.scope import write_in_workspace

    limit, advice = call.tool.max_output, "Ask for less at a time"
    if {"read", "grep", "bash"} & call.creature.tools.keys():
        name, data = f".outputs/{call.context.ticket}.txt", well_formed(text).encode()
        with suppress(OSError, ToolError):
            await asyncio.to_thread(write_in_workspace, call.context.working_dir, name, data)
            advice = f"The whole is in the file {name}"
    head, tail = text[: limit - limit // 4], text[len(text) - limit // 4 :]
    return f"{head}\n[{len(text) - limit} characters were cut here. {advice}.]\n{tail}"
