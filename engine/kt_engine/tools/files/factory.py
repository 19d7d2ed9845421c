"""`@file_tool`: a function as the factory of a file tool."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from kt_engine.config.fields import Section
from kt_engine.tools.files.scope import Scope
from kt_engine.tools.function import Function, tool
from kt_engine.tools.setup import ToolSetup
from kt_engine.tools.tool import Tool, ToolContext

_PATHS = "Paths start in the workspace, and must stay in it or in a folder that you were given."


class _Options(Section):
    """The file tools take none."""


def file_tool(
    *, read_only: bool = False, repeatable: bool = False
) -> Callable[[Function], Callable[[ToolSetup], Tool]]:
    """The function takes the setup first. Its docstring's first line is the tool's description,
    and the rest its manual."""

    def decorate(function: Function) -> Callable[[ToolSetup], Tool]:
        def make(setup: ToolSetup) -> Tool:
            _Options.model_validate(dict(setup.options))
            description, _, manual = (inspect.getdoc(function) or "").partition("\n\n")
            as_tool = tool(
                name=function.__name__,
                description=description,
                read_only=read_only,
                repeatable=repeatable,
            )
            return replace(as_tool(partial(function, setup)), manual=f"{manual}\n{_PATHS}")

        return make

    return decorate


def scope_of(setup: ToolSetup, context: ToolContext) -> Scope:
    return Scope(context.working_dir, setup.folders, setup.containment.hidden)
