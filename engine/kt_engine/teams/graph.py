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
from kt_engine.util.text import well_formed

TOPOLOGY = TypeAdapter(Topology)


@dataclass(eq=False)
class Team:
    """What all the conversations of one recipe have in common."""

    name: str
    topology: Topology
    """As each of them begins."""
    watchers: list[Callable[[Topology, Topology], None]] = field(default_factory=list)
    """Each is told of a change, with what was and what is."""


@dataclass(frozen=True, slots=True)
class ChannelMessage:
    sender: str
    content: str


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

    def seat(self, member: Member, topology: Topology) -> Statement:
        """Begins the member's session, if it has none yet."""
        session, ours = self.session_of(member.name, topology), self.beside
        parent = None if session == self.home else self.home
        return self.store.sessions.create(
            session, member.creature, ours.host, ours.audience, parent
        )

    def share_model(self, session: SessionId) -> Statement:
        """One that is chosen for the conversation is chosen for all its members."""
        sql = "UPDATE sessions SET model = (SELECT model FROM sessions WHERE id = ?) WHERE id = ?"
        return Statement(sql, [self.home, session])

    async def topology(self) -> Topology:
        return (await self._read())[0]

    async def change(self, edit: Callable[[Topology], Topology]) -> None:
        """Changes that race are made one after the other."""
        while True:
            old, version = await self._read()
            save = Statement(
                "INSERT INTO teams VALUES (?, ?, ?) ON CONFLICT (session) DO UPDATE"
                " SET version = excluded.version, topology = excluded.topology"
                " WHERE teams.version = ?",
                [self.home, version + 1, TOPOLOGY.dump_json(new := edit(old)).decode(), version],
                guard=True,
            )
            changed = [
                name for name in old.members | new.members if _state(old, name) != _state(new, name)
            ]
            with suppress(GuardError):
                await self.store.database.commit(
                    save, *(row for name in changed for row in self._follow(name, old, new))
                )
                for watch in self.team.watchers:
                    watch(old, new)
                return

    def keep(self, channel: str, sender: str, text: str, ref: str, hops: int) -> Statement:
        return Statement(
            "INSERT INTO channel_messages (team, channel, sender, text, cause, hops, at)"
            " VALUES (?, ?, ?, ?, ?, ?, ?)",
            [
                self.home,
                channel,
                sender,
                well_formed(text),
                _cause(ref),
                hops,
                self.store.clock.now(),
            ],
        )

    async def messages(self, channel: str) -> list[ChannelMessage]:
        sql = "SELECT sender, text FROM channel_messages WHERE team = ? AND channel = ? ORDER BY id"
        rows = await self.store.database.query(sql, self.home, channel)
        return [ChannelMessage(*row) for row in rows]

    async def count(self, channel: str) -> int:
        sql = "SELECT COUNT(*) FROM channel_messages WHERE team = ? AND channel = ?"
        return int((await self.store.database.query(sql, self.home, channel))[0][0])

    async def channels_since_asked(self, ref: str) -> list[str]:
        """Of each message that has come of one request. All of a trigger's have the same ref."""
        rows = await self.store.database.query(
            "SELECT channel FROM channel_messages WHERE team = ? AND cause = ? AND id >"
            " (SELECT COALESCE(MAX(id), 0) FROM channel_messages"
            " WHERE team = ? AND cause = ? AND hops <= 1)",
            *(self.home, _cause(ref)) * 2,
        )
        return [channel for (channel,) in rows]

    async def _read(self) -> tuple[Topology, int]:
        sql = "SELECT topology, version FROM teams WHERE session = ?"
        rows = await self.store.database.query(sql, self.home)
        if not rows:
            return self.team.topology, 0
        stored, fresh = TOPOLOGY.validate_json(rows[0][0]), self.team.topology
        return stored if stored.edition == fresh.edition else fresh, rows[0][1]

    def _follow(self, name: str, old: Topology, new: Topology) -> list[Statement]:
        """What a member's session must do when it is added, removed, started or stopped."""
        member, session = new.members.get(name), self.session_of(name, new)
        rows = [
            self.seat(member or old.members[name], new),
            self.store.sessions.hold(session, bool(member and not member.running)),
        ]
        if not member:
            return [*rows, self.store.inbox.put(session, Stop(notice=""))]
        # A name may be given anew to another kind of creature.
        sql = "UPDATE sessions SET creature = ? WHERE id = ? AND parent IS NOT NULL"
        return [*rows, Statement(sql, [member.creature, session])]


def _cause(ref: str) -> str:
    return hashlib.sha256(ref.encode()).hexdigest()[:16]


def _state(topology: Topology, name: str) -> bool | None:
    return member.running if (member := topology.members.get(name)) else None
