"""Calls a tool as a turn would, without one."""

from types import SimpleNamespace

from kt_engine.session.parties import Audience, Principal
from kt_engine.tools.tool import EngineAccess, ToolContext


class _NoRows:
    """A database that keeps nothing, for calls that belong to no stored session."""

    async def query(self, sql, *values):
        return []

    async def commit(self, *statements):
        return [[] for _ in statements]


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
        engine=EngineAccess(SimpleNamespace(database=_NoRows()), {}, send=None),
    )
