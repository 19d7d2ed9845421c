"""The team tools under KohakuTerrarium's older names, for members that still ask for those."""

import re

from kt_engine.creature.creature import Creature
from kt_engine.loader.compat.tool_names import is_of_a_team
from kt_engine.teams.tools import TeamTools
from kt_engine.tools.function import tool
from kt_engine.tools.tool import Tool, ToolContext

_IN_A_PROMPT = re.compile(
    r"(?<![\w.])(?:send_message|terrarium_(?:send|status|history|observe|create|stop))\b"
)


def expected_tools(creature: Creature) -> set[str]:
    """Returns the team tools that its config lists or its prompt names, and that it lacks."""
    listed = filter(is_of_a_team, creature.missing_tools)
    return {*listed, *_IN_A_PROMPT.findall(creature.system_prompt)} - creature.tools.keys()


def older_tools(ours: TeamTools, can_send: bool, privileged: bool) -> list[Tool]:
    """A member has one team and channels have no threads, so the ids of those are ignored."""

    @tool(repeatable=True)
    async def send_message(
        channel: str, message: str, context: ToolContext, reply_to: str = ""
    ) -> str:
        """Send a message to teammates on a channel."""
        return await ours.send_channel(channel, message, context)

    @tool(repeatable=True)
    async def terrarium_send(
        channel: str, message: str, context: ToolContext, terrarium_id: str = ""
    ) -> str:
        """Send a message to teammates on a channel."""
        return await ours.send_channel(channel, message, context)

    @tool(read_only=True, repeatable=True)
    async def terrarium_status(context: ToolContext, terrarium_id: str = "") -> str:
        """Show the team: its creatures, channels and wires."""
        return await ours.group_status(context)

    @tool(read_only=True, repeatable=True)
    async def terrarium_history(
        channel: str, context: ToolContext, limit: int = 10, terrarium_id: str = ""
    ) -> str:
        """Show what was last said on a channel, oldest first."""
        return await ours.history(channel, limit, context)

    sending = [send_message, terrarium_send] if can_send else []
    return [*sending, terrarium_history, *([terrarium_status] if privileged else [])]


def why_not_offered(ours: TeamTools, name: str) -> str:
    if name in ("send_channel", "send_message", "terrarium_send"):
        return "this member has no channel to send on. Give it `channels.can_send`"
    if name in ("terrarium_status", *(each.name for each in ours.for_privileged())):
        return "only a team's root has it"
    return "teams have no such tool here. Remove it from the member's tools and prompt"
