"""The built-in tools that work on the conversation itself."""

import json
from typing import Literal

from pydantic import PositiveFloat

from kt_engine.config.hints import nearest
from kt_engine.session.inputs import Stop
from kt_engine.session.outputs import Choice
from kt_engine.store.notes import Scratchpad
from kt_engine.tools.function import tool
from kt_engine.tools.setup import Factory, ToolOptions, ToolSetup
from kt_engine.tools.tool import ArgumentError, Tool, ToolContext, ToolError, ToolResult, Wait

_MOST_OPTIONS = 10
_LONGEST_LABEL = 70


class AskOptions(ToolOptions):
    wait_minutes: PositiveFloat = 30
    """How long a question stays open."""


def ask_user(setup: ToolSetup) -> Tool:
    seconds = AskOptions.model_validate(setup.options).wait_minutes * 60

    @tool(name="ask_user", read_only=True, repeatable=True)
    async def ask(context: ToolContext, question: str, options: list[str] = []) -> str | Wait:  # noqa: B006
        """Ask the user and wait for the answer. Options become buttons."""
        numbered = {str(number): text for number, text in enumerate(options, 1)}
        if context.waited:
            if not (answer := context.waited.answer):
                raise ToolError("They did not answer in time.")
            said = answer.text.strip()  # a button says "#2", which is never taken for a text
            return said if said in options else numbered.get(said.removeprefix("#"), answer.text)
        is_child = context.engine.journal and context.engine.journal.turn.handoff
        if is_child or not context.address or context.sender.kind != "person":
            raise ToolError("There is no one here to ask. Decide for yourself, or stop.")
        if not question.strip() or len(options) > _MOST_OPTIONS or not all(map(str.strip, options)):
            raise ArgumentError(f"give a question, and at most {_MOST_OPTIONS} options, none blank")
        lines = [f"{number}. {text}" for number, text in numbered.items()]
        choices = tuple(
            Choice(text[:_LONGEST_LABEL], f"/answer {context.ticket} #{number}")
            for number, text in numbered.items()
        )
        return Wait(seconds, "\n".join([question, "", *lines]).strip(), choices)

    return ask


@tool(name="react")
async def _react(emoji: str, context: ToolContext) -> ToolResult:
    """Put an emoji on the user's message."""
    if not context.address or context.sender.kind != "person":
        raise ToolError("There is no message here to react to.")
    return ToolResult("Done, if this chat has that reaction.", reaction=emoji.strip())


_LONGEST_KEY = 600  # PostgreSQL indexes no more than about 2,700 bytes


@tool(name="scratchpad", repeatable=True)
async def _scratchpad(
    context: ToolContext,
    action: Literal["set", "get", "list", "delete", "clear"],
    key: str = "",
    value: str = "",
) -> str:
    """Keep working notes for this conversation."""
    pad = Scratchpad(context.engine.store.database, context.session)
    if not key and action in ("set", "get", "delete"):
        raise ArgumentError(f"`{action}` needs a key")
    if action == "set" and len(key) > _LONGEST_KEY:
        raise ArgumentError(f"give a key of at most {_LONGEST_KEY} characters")
    if action in ("get", "list"):
        notes = await pad.read()
        if action == "get" and key not in notes:
            raise ToolError(f"There is no note {key!r}. {nearest(key, notes)}")
        return notes[key] if action == "get" else "\n".join(notes) or "There are no notes."
    if action == "set":
        await pad.set(key, value)
    else:
        await pad.delete(None if action == "clear" else key)
    return "Done."


@tool(name="info", read_only=True, repeatable=True)
async def _info(name: str, context: ToolContext) -> str:
    """Read a tool's full manual."""
    if not (found := context.engine.tools.get(name)):
        raise ToolError(f"There is no tool {name!r}. {nearest(name, context.engine.tools)}")
    arguments = f"Arguments: {json.dumps(found.schema.parameters)}"
    return "\n\n".join(filter(None, [found.schema.description, found.manual, arguments]))


@tool(name="stop_task", repeatable=True)
async def _stop_task(job_id: str, context: ToolContext) -> str:
    """Stop a background job."""
    jobs = await context.engine.store.sessions.busy_children(context.session)
    if not (job := next((job for job in jobs if job.id == job_id), None)):
        running = ", ".join(job.id for job in jobs) or "none"
        raise ToolError(f"No job {job_id!r} is running. Running: {running}.")
    context.engine.send(job.id, Stop(notice=""))
    return "It is being stopped, and will give no result."


def _plain(made: Tool) -> Factory:
    return lambda setup: ToolOptions.model_validate(setup.options).applied_to(made)


react, scratchpad, info, stop_task = map(_plain, (_react, _scratchpad, _info, _stop_task))
