"""`@file_tool`: a function as the factory of a file tool."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from kt_engine.tools.files.scope import FileScope
from kt_engine.tools.function import Function, tool
from kt_engine.tools.setup import ToolOptions, ToolSetup
from kt_engine.tools.tool import Tool, ToolContext

_PATHS = "Paths start in the workspace, and must stay in it or in a folder that you were given."


def file_tool(
    *, read_only: bool = False, repeatable: bool = False
) -> Callable[[Function], Callable[[ToolSetup], Tool]]:
    """The function takes the setup first. Its docstring's first line is the tool's description,
    and the rest its manual."""

    def decorate(function: Function) -> Callable[[ToolSetup], Tool]:
        def make(setup: ToolSetup) -> Tool:
            options = ToolOptions.model_validate(setup.options)
            description, _, manual = (inspect.getdoc(function) or "").partition("\n\n")
            flags = {"read_only": read_only, "repeatable": repeatable}
            as_tool = tool(name=function.__name__, description=description, **flags)
            made = as_tool(partial(function, setup))
            return options.applied_to(replace(made, manual=f"{manual}\n{_PATHS}"))

        return make

    return decorate


def scope_of(setup: ToolSetup, context: ToolContext) -> FileScope:
    return FileScope(context.working_dir, setup.folders, setup.containment.hidden)
