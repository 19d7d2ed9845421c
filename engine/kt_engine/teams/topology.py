"""Who is in a team, and who hears whom. It is stored: add fields only with defaults.

Each change returns a new topology, or raises an error that a model can act on.
"""

import re
from collections.abc import Mapping
from dataclasses import field, replace

from pydantic.dataclasses import dataclass

from kt_engine.config.hints import nearest
from kt_engine.errors import ConflictError, InvalidRequestError, NotFoundError
from kt_engine.util.text import Text

TO_ROOT = "report_to_root"


@dataclass(frozen=True, slots=True)
class Wire:
    to: str
    with_content: bool = True
    prompt: str = ""
    is_jinja: bool = False


@dataclass(frozen=True, slots=True)
class Channel:
    description: Text = ""
    deliver_one: bool = False


@dataclass(frozen=True, slots=True)
class Member:
    name: str
    creature: str
    listen: tuple[str, ...] = ()
    can_send: tuple[str, ...] = ()
    wires: tuple[Wire, ...] = ()
    privileged: bool = False
    running: bool = True
    brief: Text = ""
    """What it was told when it was added."""
    source: str = ""
    """The file that it was loaded from, unless that is the recipe."""


@dataclass(frozen=True, slots=True)
class Topology:
    members: dict[str, Member] = field(default_factory=dict)
    channels: dict[str, Channel] = field(default_factory=dict)
    root: str = ""
    head: str = ""
    """The member whose session is the team's own, if any is."""
    max_creatures: int = 0
    max_hops: int = 20
    recipe: str = ""
    edition: str = ""
    """Changes when the recipe's members, channels or wires do."""

    @property
    def entry(self) -> Member:
        """Who hears what the team is asked."""
        if not self.members:
            raise NotFoundError("the team has no creature yet")
        return self.members[self.root or self.head or next(iter(self.members))]

    @property
    def all_channels(self) -> list[str]:
        """Each member has one of its own name."""
        return [*self.channels, *self.members, *([TO_ROOT] if self.root else [])]

    def member(self, name: str) -> Member:
        if name not in self.members:
            raise NotFoundError(f"there is no creature `{name}`. {nearest(name, self.members)}")
        return self.members[name]

    def require_channel(self, name: str) -> None:
        if name not in (known := self.all_channels):
            raise NotFoundError(f"there is no channel `{name}`. {nearest(name, known)}")

    def open_to(self, member: Member) -> list[str]:
        if member.privileged:
            return [name for name in self.all_channels if name not in (member.name, TO_ROOT)]
        return list(dict.fromkeys([*member.can_send, *([TO_ROOT] if self.root else [])]))

    def listeners(self, channel: str, sender: str) -> list[Member]:
        """Never the sender. What no one else listens to is the root's."""
        others = [member for member in self.members.values() if member.name != sender]
        listening = [m for m in others if channel == m.name or channel in m.listen]
        return listening or [member for member in others if member.name == self.root]

    def with_member(self, member: Member) -> "Topology":
        if (known := self.members.get(member.name)) and known.creature == member.creature:
            return self
        self._require_new(member.name)
        if self.max_creatures and len(self.members) >= self.max_creatures:
            raise ConflictError(f"the team has its `max_creatures` of {self.max_creatures} already")
        return self._with(member)

    def without_member(self, name: str) -> "Topology":
        self._require_ordinary(name)
        members = {key: _cut_off(member, name) for key, member in self.members.items()}
        del members[name]
        return replace(self, members=members)

    def with_running(self, name: str, running: bool) -> "Topology":
        self._require_ordinary(name)
        return self._with(replace(self.members[name], running=running))

    def with_channel(self, name: str, channel: Channel) -> "Topology":
        if name not in self.channels:
            self._require_new(name)
        return replace(self, channels={**self.channels, name: channel})

    def with_delivery(self, to_one: Mapping[str, bool]) -> "Topology":
        """Sets whether each of these channels delivers to one listener, if it still exists."""
        channels = {
            name: replace(channel, deliver_one=to_one.get(name, channel.deliver_one))
            for name, channel in self.channels.items()
        }
        return replace(self, channels=channels)

    def without_channel(self, name: str) -> "Topology":
        if name not in self.channels:
            raise NotFoundError(f"no channel `{name}` was made. {nearest(name, self.channels)}")
        members = {key: _cut_off(member, name) for key, member in self.members.items()}
        channels = {key: channel for key, channel in self.channels.items() if key != name}
        return replace(self, members=members, channels=channels)

    def with_listener(self, name: str, channel: str, listens: bool = True) -> "Topology":
        self.require_channel(channel)
        member = self.member(name)
        return self._with(replace(member, listen=_toggled(member.listen, channel, listens)))

    def with_sender(self, name: str, channel: str, sends: bool = True) -> "Topology":
        self.require_channel(channel)
        member = self.member(name)
        return self._with(replace(member, can_send=_toggled(member.can_send, channel, sends)))

    def with_wire(self, source: str, wire: Wire, allow_self: bool = False) -> "Topology":
        if wire.to == source and not allow_self:
            raise InvalidRequestError(
                f"`{source}` is wired to itself. If that is meant, set `allow_self_trigger`"
            )
        member = self.without_wire(source, wire.to).members[source]
        return self._with(replace(member, wires=(*member.wires, wire)))

    def without_wire(self, source: str, to: str) -> "Topology":
        member, target = self.member(source), self.member(to)
        wires = tuple(wire for wire in member.wires if wire.to != target.name)
        return self._with(replace(member, wires=wires))

    def _with(self, member: Member) -> "Topology":
        return replace(self, members={**self.members, member.name: member})

    def _require_new(self, name: str) -> None:
        if not re.fullmatch(r"[\w-]{1,64}", name):
            raise InvalidRequestError(f"{name!r} is no name: use letters, digits, _ and -")
        if name in self.all_channels or name == TO_ROOT:
            raise ConflictError(f"a creature or a channel is named `{name}` already")

    def _require_ordinary(self, name: str) -> None:
        if self.member(name).name in (self.root, self.head):
            raise InvalidRequestError(f"`{name}` hears what the team is asked, and must stay")


def _toggled(names: tuple[str, ...], name: str, present: bool) -> tuple[str, ...]:
    return (*(other for other in names if other != name), *([name] if present else []))


def _cut_off(member: Member, name: str) -> Member:
    return replace(
        member,
        listen=_toggled(member.listen, name, False),
        can_send=_toggled(member.can_send, name, False),
        wires=tuple(wire for wire in member.wires if wire.to != name),
    )
