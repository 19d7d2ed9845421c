"""`@file_tool`: a function as the factory of a file tool."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial

from pydantic import JsonValue

from kt_engine.tools.files.scope import FileScope
from kt_engine.tools.files.versions import tracking
from kt_engine.tools.function import Function, tool
from kt_engine.tools.setup import ToolOptions, ToolSetup
from kt_engine.tools.tool import Tool, ToolContext, ToolReturn

_PATHS = "Paths start in the workspace, and must stay in it or in a folder that you were given."


@dataclass(frozen=True, kw_only=True)
class _TrackedTool(Tool):
    """A file tool that reads or changes one file, whose version the session then remembers."""

    inner: Tool

    async def run(self, arguments: Mapping[str, JsonValue], context: ToolContext) -> ToolReturn:
        async with tracking(context) as tracked:
            return await self.inner.run(arguments, tracked)


def file_tool(
    *, read_only: bool = False, repeatable: bool = False, tracked: bool = True
) -> Callable[[Function], Callable[[ToolSetup], Tool]]:
    """The function takes the setup first. Its docstring's first line is the tool's description,
    and the rest its manual."""

    def decorate(function: Function) -> Callable[[ToolSetup], Tool]:
        def make(setup: ToolSetup) -> Tool:
            options = ToolOptions.model_validate(setup.options)
            description, _, manual = (inspect.getdoc(function) or "").partition("\n\n")
            flags = {"read_only": read_only, "repeatable": repeatable}
            as_tool = tool(name=function.__name__, description=description, **flags)
            made: Tool = as_tool(partial(function, setup))
            if tracked:
                made = _TrackedTool(
                    schema=made.schema, read_only=read_only, repeatable=repeatable, inner=made
                )
            return options.applied_to(replace(made, manual=f"{manual}\n{_PATHS}"))

        return make

    return decorate


def scope_of(setup: ToolSetup, context: ToolContext) -> FileScope:
    return FileScope(
        context.working_dir,
        setup.folders,
        setup.containment.hidden,
        limit=setup.containment.workspace_limit(context.working_dir),
        seen=context.engine.file_versions,
    )
