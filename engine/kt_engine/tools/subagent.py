"""A sub-agent, as its parent sees it: a tool."""

from dataclasses import replace

from kt_engine.tools.function import tool
from kt_engine.tools.tool import ArgumentError, Delegate, Tool, ToolContext, ToolResult

_FORK_SECONDS = 600


def subagent_tool(
    name: str, creature: str, description: str, *, read_only: bool, seconds: float
) -> Tool:
    about = f"{description} It sees only the task that you give it."
    return replace(_tool(name, about, creature, seconds), read_only=read_only, may_background=True)


def fork_tool() -> Tool:
    """It does not count as read-only, so that a fork cannot fork."""
    about = "Have a copy of you, who knows this conversation, look into something. It only reads."
    return _tool("fork", about, None, _FORK_SECONDS)


def _tool(name: str, description: str, creature: str | None, seconds: float) -> Tool:
    @tool(name=name, description=description, repeatable=True)
    async def run(task: str, context: ToolContext) -> ToolResult | Delegate:
        if not task.strip():
            raise ArgumentError("the task is blank")
        if not (answer := context.waited and context.waited.answer):
            return Delegate(creature, task, seconds)
        return ToolResult(error=answer.text) if answer.failed else ToolResult(answer.text)

    return replace(run, delegates=True)
