"""How a member's words reach the others: in the commit that logs them, so once."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from kt_engine.creature.rule import Rule
from kt_engine.session.events import Relayed, TurnFinished
from kt_engine.session.inputs import Message, Note
from kt_engine.session.silence import final_answer
from kt_engine.store.database import Statement
from kt_engine.store.journal import Journal
from kt_engine.store.teams import ChannelMessage
from kt_engine.teams.graph import Graph, Team
from kt_engine.teams.topology import TO_ROOT, Member, Topology, Wire

_LIMIT = "(limit)"  # no channel's name can begin so
_MESSAGES_PER_HOP = 5  # hops alone would let a broadcast double at each of them


def for_member(message: Message, member: Member, topology: Topology) -> Message:
    """Signs a message with the member's name and channels, since those may have changed."""
    channels = ", ".join(topology.open_to(member))
    may_send = f" You may send on: {channels}." if channels else ""
    signature = f"(You are {member.name}.{may_send} {member.brief}".strip() + ")"
    return replace(message, signature=signature, steers=False)


async def recipients(
    graph: Graph, topology: Topology, channel: str, sender: str, sent: Sequence[Relayed] = ()
) -> list[Member]:
    """`sent` is what the sender's turn has passed on so far, which the store may not show yet."""
    listeners = topology.listeners(channel, sender)
    if listeners and (declared := topology.channels.get(channel)) and declared.deliver_one:
        listeners = [member for member in listeners if member.running] or listeners
        names = [member.name for member in listeners]
        next_one = await graph.store.teams.count(graph.home, channel)
        for relay in sent:
            if relay.channel == channel and relay.to and relay.to[0] in names:
                next_one = names.index(relay.to[0]) + 1
        return [listeners[next_one % len(listeners)]]
    return listeners


def heading(channel: str, sender: str) -> str:
    return f"[Channel '{channel}' from {sender}]:"


@dataclass(frozen=True, slots=True)
class MemberTurn:
    """A member in the midst of its turn."""

    journal: Journal
    graph: Graph
    topology: Topology
    member: Member

    @classmethod
    async def of(cls, journal: Journal, team: Team) -> "MemberTurn | None":
        """None for a member's fork or sub-agent, and for one that has been removed."""
        if journal.turn.handoff or journal.session.forked_from:
            return None
        graph = Graph.around(journal.session, team, journal.store)
        member = graph.member_at(journal.session.id, topology := await graph.topology())
        return cls(journal, graph, topology, member) if member else None

    async def is_out_of_hops(self) -> bool:
        hops, most = self.journal.turn.hops, self.topology.max_hops
        if not hops:
            return False
        return hops >= most or len(await self._channels_so_far()) >= most * _MESSAGES_PER_HOP

    async def send(self, channel: str, text: str, ticket: str = "") -> list[str]:
        """Returns who will answer. A root that is not among them overhears it."""
        name, topology = self.member.name, self.topology
        members = await recipients(self.graph, topology, channel, name, self.journal.turn.relays)
        for member in members:
            self._hand(member, text, heading(channel, name))
        names = [member.name for member in members]
        if topology.root and topology.root not in (name, *names):
            self.journal.write(self.graph.create_session(topology.members[topology.root], topology))
            overheard = Note(text, f"[Overheard] {heading(channel, name)}")
            self.journal.send(self.graph.session_of(topology.root, topology), overheard)
        self._log(channel, names, text, ticket)
        if not names:
            self._tell_entry(text)
        return names

    def send_along(self, wire: Wire, text: str) -> None:
        name, content = self.member.name, text if wire.with_content else ""
        said = _prompt(wire, name, content) or content or f"{name} has finished a turn."
        self._hand(self.topology.members[wire.to], said, f"[Output of {name}]:")
        self._log("", [wire.to], said)

    def answer(self, text: str) -> None:
        self.journal.add(Relayed(self.member.name, "", (), text))
        self._tell_entry(text)

    def _tell_entry(self, text: str) -> None:
        """Tells the entry member, since it hears what people say next, which may be about this."""
        name, entry = self.member.name, self.topology.entry.name
        if entry != name:
            note = Note(text, f"[The team's answer, which {name} has given:]")
            self.journal.send(self.graph.session_of(entry, self.topology), note)

    async def give_up(self, text: str, end: TurnFinished) -> TurnFinished:
        """Of many that reach the limit, only the first answers with what it has."""
        # The mark has a commit of its own, so that those who arrive together agree on the first.
        own = f"{_LIMIT} {self.journal.session.id} {self.journal.turn.position}"
        mark = replace(self._kept(own, "", hops=2), lock=f"limit {self.graph.home}")
        await self.journal.store.database.commit(mark)
        marks = (channel for channel in await self._channels_so_far() if channel.startswith(_LIMIT))
        if next(marks, own) != own:
            return end
        if text:
            self.answer(text)
        notice = f"The team stopped at its limit of {self.topology.max_hops} hops."
        return replace(end, notice=notice)

    def _hand(self, member: Member, text: str, heading: str) -> None:
        turn, topology = self.journal.turn, self.topology
        message = Message(text, turn.principal, turn.address, turn.ref, heading, hops=turn.hops + 1)
        session = self.graph.session_of(member.name, topology)
        self.journal.write(
            self.journal.store.inbox.unless_stopped(self.journal.session.id, self.journal.inbox),
            self.graph.create_session(member, topology),
            self.journal.store.sessions.share_model(self.graph.home, session),
        )
        self.journal.send(session, for_member(message, member, topology))

    def _log(self, channel: str, to: list[str], text: str, ticket: str = "") -> None:
        name, turn = self.member.name, self.journal.turn
        held = tuple(each for each in to if not self.topology.members[each].running)
        self.journal.write(self._kept(channel, text, turn.hops + 1))
        self.journal.add(Relayed(name, channel, tuple(to), text, ticket, held))

    def _kept(self, channel: str, text: str, hops: int) -> Statement:
        message, ref = ChannelMessage(self.member.name, text), self.journal.turn.ref
        return self.journal.store.teams.add_message(self.graph.home, channel, message, ref, hops)

    async def _channels_so_far(self) -> list[str]:
        teams = self.journal.store.teams
        return await teams.channels_since_asked(self.graph.home, self.journal.turn.ref)


@dataclass(frozen=True, slots=True)
class RelayRule(Rule):
    """A member's answer goes along its wires. If it has passed nothing on, it goes to the root,
    or where there is none, to whoever asked."""

    team: Team

    async def at_end(self, journal: Journal, end: TurnFinished) -> TurnFinished:
        turn = journal.turn
        text = final_answer(turn.steps[-1].text, turn.principal) if turn.steps else ""
        if end.status != "done" or not (text := text.strip()):
            return end
        if not (sender := await MemberTurn.of(journal, self.team)):
            return end
        topology, wires = sender.topology, sender.member.wires
        is_root = sender.member.name == topology.root  # whose answers are the team's as they are
        if not wires and (is_root or turn.relays):
            return end
        if (wires or topology.root) and await sender.is_out_of_hops():
            return await sender.give_up("" if is_root else text, end)
        for wire in wires:
            sender.send_along(wire, text)
        if not wires and topology.root:
            await sender.send(TO_ROOT, text)
        elif not wires:
            sender.answer(text)
        return end


def _prompt(wire: Wire, source: str, content: str) -> str:
    values = {
        "source": source,
        "target": wire.to,
        "content": content,
        "with_content": wire.with_content,
    }
    if wire.is_jinja:
        from jinja2 import TemplateError
        from jinja2.sandbox import SandboxedEnvironment

        try:
            return SandboxedEnvironment().from_string(wire.prompt).render(values)
        except (TemplateError, ArithmeticError, LookupError, TypeError, ValueError):
            return content  # the work must get there all the same
    variable = r"\{(source|target|content|with_content)\}"
    filled = re.sub(variable, lambda found: str(values[found[1]]), wire.prompt)
    return filled if "{content}" in wire.prompt or not filled else f"{filled}\n\n{content}".strip()
