"""A sub-agent, as its parent sees it: a tool."""

from dataclasses import replace

from kt_engine.tools.function import tool
from kt_engine.tools.tool import ArgumentError, Delegate, Tool, ToolContext, ToolResult


def subagent_tool(
    name: str, creature: str, description: str, *, read_only: bool, seconds: float
) -> Tool:
    @tool(name=name, read_only=read_only, repeatable=True)
    async def run(task: str, context: ToolContext) -> ToolResult | Delegate:
        if not task.strip():
            raise ArgumentError("the task is blank")
        if not (answer := context.waited and context.waited.answer):
            return Delegate(creature, task, seconds)
        return ToolResult(error=answer.text) if answer.failed else ToolResult(answer.text)

    about = f"{description} It sees only the task that you give it."
    return replace(
        run, schema=replace(run.schema, description=about), delegates=True, may_background=True
    )
