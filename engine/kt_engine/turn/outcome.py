"""From what a tool returned to what the log and the model get."""

import asyncio
from contextlib import suppress

from kt_engine.session.events import Outcome, ToolFinished
from kt_engine.session.outputs import Output
from kt_engine.tools.tool import ToolError, ToolResult
from kt_engine.turn.call import Call
from kt_engine.util.text import redact, well_formed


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
