"""One team at work: its topology in the store, and its members' sessions."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from pydantic import TypeAdapter

from kt_engine.session.inputs import Stop
from kt_engine.session.parties import SessionId
from kt_engine.store.database import GuardError, Statement
from kt_engine.store.sessions import Session
from kt_engine.store.store import Store
from kt_engine.teams.topology import Member, Topology

TOPOLOGY = TypeAdapter(Topology)


@dataclass(eq=False)
class Team:
    """What all the conversations of one recipe have in common."""

    name: str
    topology: Topology
    """The topology with which each conversation begins."""
    watchers: list[Callable[[Topology, Topology], None]] = field(default_factory=list)
    """Each is told of a change, with what was and what is."""


@dataclass(frozen=True, slots=True)
class Graph:
    team: Team
    store: Store
    home: SessionId
    """The team's own session. Its members' are its children, and go when it does."""
    beside: Session
    """Any session of the team, for the host and the audience that they all share."""

    @classmethod
    def around(cls, session: Session, team: Team, store: Store) -> "Graph":
        return cls(team, store, session.parent or session.id, session)

    def session_of(self, name: str, topology: Topology) -> SessionId:
        if name == topology.head:
            return self.home
        return SessionId(hashlib.sha256(f"{self.home}/{name}".encode()).hexdigest()[:16])

    def member_at(self, session: SessionId, topology: Topology) -> Member | None:
        members = topology.members.values()
        return next((m for m in members if self.session_of(m.name, topology) == session), None)

    def create_session(self, member: Member, topology: Topology) -> Statement:
        """Begins the member's session, if it has none yet."""
        session, ours = self.session_of(member.name, topology), self.beside
        parent = None if session == self.home else self.home
        sessions = self.store.sessions
        return sessions.create(session, member.creature, ours.host, ours.audience, parent)

    async def topology(self) -> Topology:
        return (await self._read())[0]

    async def change(self, edit: Callable[[Topology], Topology]) -> None:
        """Changes that race are made one after the other."""
        while True:
            old, version = await self._read()
            new = edit(old)
            names = old.members | new.members
            changed = [name for name in names if _state(old, name) != _state(new, name)]
            with suppress(GuardError):
                await self._save(old, new, version, changed)
                for watch in self.team.watchers:
                    watch(old, new)
                return

    async def _read(self) -> tuple[Topology, int]:
        (body, version), fresh = await self.store.teams.load(self.home), self.team.topology
        stored = TOPOLOGY.validate_json(body) if body else fresh
        if stored.edition == fresh.edition:
            to_one = {name: channel.deliver_one for name, channel in fresh.channels.items()}
            return stored.with_delivery(to_one), version
        # The recipe has been edited, which starts the members that were stopped.
        if stopped := [name for name in fresh.members if _state(stored, name) is False]:
            with suppress(GuardError):
                await self._save(stored, fresh, version, stopped)
            return await self._read()
        return fresh, version

    async def _save(self, old: Topology, new: Topology, version: int, changed: list[str]) -> None:
        """Raises `GuardError` if the stored version is no longer that one."""
        await self.store.database.commit(
            self.store.teams.save(self.home, TOPOLOGY.dump_json(new).decode(), version),
            *(row for name in changed for row in self._follow(name, old, new)),
        )

    def _follow(self, name: str, old: Topology, new: Topology) -> list[Statement]:
        """What a member's session must do when it is added, removed, started or stopped."""
        member, session = new.members.get(name), self.session_of(name, new)
        rows = [
            self.create_session(member or old.members[name], new),
            self.store.sessions.hold(session, bool(member and not member.running)),
        ]
        if not member:
            return [*rows, self.store.inbox.put(session, Stop(notice=""))]
        # A name may be given anew to another kind of creature.
        return [*rows, self.store.sessions.set_childs_creature(session, member.creature)]


def _state(topology: Topology, name: str) -> bool | None:
    return member.running if (member := topology.members.get(name)) else None
