"""`send_channel`, and the tools with which a privileged member reshapes its team."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from kt_engine.config.hints import nearest
from kt_engine.errors import ConflictError, InvalidRequestError, NotFoundError
from kt_engine.teams.graph import Team
from kt_engine.teams.relay import MemberTurn
from kt_engine.teams.topology import Channel, Member, Topology, Wire
from kt_engine.tools.function import Function, tool
from kt_engine.tools.tool import ArgumentError, Tool, ToolContext, ToolError

_MOST_MEMBERS = 32  # that a model may bring a team up to, where the recipe sets no limit
_SENT = "Sent. Do not wait or ask again: any answer comes as a new message."


@dataclass(frozen=True, slots=True)
class TeamTools:
    team: Team

    def for_all(self) -> list[Tool]:
        return [tool(repeatable=True)(self.send_channel)]

    def for_privileged(self) -> list[Tool]:
        changes: tuple[Function, ...] = (
            self.group_add_node,
            self.group_remove_node,
            self.group_start_node,
            self.group_stop_node,
            self.group_channel,
            self.group_wire,
        )
        status = tool(read_only=True, repeatable=True)(self.group_status)
        return [status, *map(tool(repeatable=True), changes)]

    async def send_channel(self, channel: str, message: str, context: ToolContext) -> str:
        """Send a message to teammates on a channel. Each also has one of its own name."""
        caller = await self._caller(context)
        if any(relay.ticket == context.ticket for relay in caller.journal.turn.relays):
            return _SENT  # before a crash
        if channel not in (allowed := caller.topology.open_to(caller.member)):
            raise ToolError(f"You cannot send on {channel!r}. {nearest(channel, allowed)}")
        if not message.strip():
            raise ArgumentError("the message is blank")
        if await caller.is_out_of_hops():
            raise ToolError("The team has sent too many messages. Answer with what you have.")
        names = await caller.send(channel, message, context.ticket)
        stopped = [name for name in names if not caller.topology.members[name].running]
        return f"Sent, but it waits until {', '.join(stopped)} is started." if stopped else _SENT

    async def history(self, channel: str, limit: int, context: ToolContext) -> str:
        """Shows a channel's last messages to a member that listens there, or is privileged."""
        caller = await self._caller(context)
        member, graph = caller.member, caller.graph
        heard = caller.topology.all_channels if member.privileged else [member.name, *member.listen]
        if channel not in heard:
            raise ToolError(f"You cannot read {channel!r}. {nearest(channel, heard)}")
        if limit < 1:
            raise ArgumentError("the limit must be 1 or more")
        messages = await graph.store.teams.messages(graph.home, channel, limit)
        return "\n".join(f"{each.sender}: {each.content}" for each in messages) or "No messages."

    async def group_status(self, context: ToolContext) -> str:
        """Show the team: its creatures, channels and wires."""
        caller = await self._caller(context)
        graph, topology = caller.graph, caller.topology
        busy = {child.id for child in await graph.store.sessions.busy_children(graph.home)}
        lines = []
        for member in caller.topology.members.values():
            working = member is caller.member or graph.session_of(member.name, topology) in busy
            state = "working" if working else "idle" if member.running else "stopped"
            lines.append(f"{member.name} ({state}): {describe(member) or 'no connections'}")
        channels = caller.topology.channels.items()
        return "\n".join([*lines, *(f"channel {name}: {c.description}" for name, c in channels)])

    async def group_add_node(
        self, name: str, like: str, context: ToolContext, brief: str = ""
    ) -> str:
        """Add a creature of the same kind as the one named by `like`. `brief` says its job."""

        def add(topology: Topology) -> Topology:
            known = self.team.topology.members | topology.members
            kinds = {key: member for key, member in known.items() if not member.privileged}
            if like not in kinds:
                raise NotFoundError(f"it cannot be like `{like}`. {nearest(like, kinds)}")
            if not topology.max_creatures and len(topology.members) >= _MOST_MEMBERS:
                raise ConflictError("the team is as large as it can be")
            added = Member(name, kinds[like].creature, brief=brief, source=kinds[like].source)
            return topology.with_member(added)

        return await self._change(context, add)

    async def group_remove_node(self, name: str, context: ToolContext) -> str:
        """Remove a creature, and end its work."""
        return await self._change(context, lambda topology: topology.without_member(name))

    async def group_start_node(self, name: str, context: ToolContext) -> str:
        """Let a stopped creature go on."""
        return await self._change(context, lambda topology: topology.with_running(name, True))

    async def group_stop_node(self, name: str, context: ToolContext) -> str:
        """Have a creature begin nothing more. Its messages wait until it is started."""
        return await self._change(context, lambda topology: topology.with_running(name, False))

    async def group_channel(
        self,
        action: Literal["create", "delete", "listen", "unlisten", "allow_send", "forbid_send"],
        channel: str,
        context: ToolContext,
        creature: str = "",
        description: str = "",
    ) -> str:
        """Create or delete a channel, or change whether a creature listens or may send there."""

        def edit(topology: Topology) -> Topology:
            match action:
                case "create":
                    return topology.with_channel(channel, Channel(description))
                case "delete":
                    return topology.without_channel(channel)
                case "listen" | "unlisten":
                    return topology.with_listener(creature, channel, action == "listen")
                case "allow_send" | "forbid_send":
                    return topology.with_sender(creature, channel, action == "allow_send")

        return await self._change(context, edit)

    async def group_wire(
        self, action: Literal["add", "remove"], source: str, target: str, context: ToolContext
    ) -> str:
        """Have each answer of one creature go to another, or no longer."""
        if action == "add":
            return await self._change(context, lambda t: t.with_wire(source, Wire(target)))
        return await self._change(context, lambda topology: topology.without_wire(source, target))

    async def _change(self, context: ToolContext, edit: Callable[[Topology], Topology]) -> str:
        caller = await self._caller(context)
        try:
            await caller.graph.change(edit)
        except (ConflictError, InvalidRequestError, NotFoundError) as error:
            raise ToolError(f"Nothing was changed: {error}") from error
        return "Done."

    async def _caller(self, context: ToolContext) -> MemberTurn:
        journal = context.engine.journal
        if not (caller := journal and await MemberTurn.of(journal, self.team)):
            raise ToolError("Only a member of the team can do this, and you are not one now.")
        return caller


def describe(member: Member) -> str:
    parts = {
        "listens on": member.listen,
        "sends on": member.can_send,
        "its answers go to": [wire.to for wire in member.wires],
    }
    return "; ".join(f"{verb} {', '.join(names)}" for verb, names in parts.items() if names)
