"""Calls a tool as a turn would, without one."""

from kt_engine.session.parties import Audience, Principal
from kt_engine.tools.tool import ToolContext


def context_in(workspace):
    workspace.mkdir(parents=True, exist_ok=True)
    return ToolContext(
        agent_name="c",
        session="s",
        audience=Audience("person", "ana"),
        sender=Principal("person", "ana"),
        address=None,
        ref="",
        working_dir=workspace,
        media_dir=workspace.with_name(f"{workspace.name}-media"),
        ticket="t",
        engine=None,
    )
