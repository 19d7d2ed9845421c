"""Each team's topology, as JSON, and what its members have said on its channels."""

import hashlib
from dataclasses import dataclass

from kt_engine.session.parties import SessionId
from kt_engine.store.database import Database, Row, Statement
from kt_engine.store.log import NO_END
from kt_engine.util.clock import Clock
from kt_engine.util.text import well_formed


@dataclass(frozen=True, slots=True)
class ChannelMessage:
    sender: str
    content: str


@dataclass(frozen=True, slots=True)
class Teams:
    """A team is known by its own session."""

    _database: Database
    _clock: Clock

    def save(self, team: SessionId, topology: str, replacing: int) -> Statement:
        """A guard, which fails if the stored version is no longer the one that was read."""
        return Statement(
            "INSERT INTO teams VALUES (?, ?, ?) ON CONFLICT (session) DO UPDATE"
            " SET version = excluded.version, topology = excluded.topology"
            " WHERE teams.version = ?",
            [team, replacing + 1, topology, replacing],
            guard=True,
        )

    async def load(self, team: SessionId) -> tuple[str | None, int]:
        """Its topology and the version of that."""
        sql = "SELECT topology, version FROM teams WHERE session = ?"
        [(topology, version)] = await self._database.query(sql, team) or [(None, 0)]
        return topology, version

    async def of_host(self, host: str) -> list[Row]:
        """Lists the name and topology of each of a host's teams."""
        sql = "SELECT creature, topology FROM teams JOIN sessions ON id = session WHERE host = ?"
        return await self._database.query(f"{sql} ORDER BY created_at", host)

    def add_message(
        self, team: SessionId, channel: str, message: ChannelMessage, ref: str, hops: int
    ) -> Statement:
        text, now = well_formed(message.content), self._clock.now()
        return Statement(
            "INSERT INTO channel_messages (team, channel, sender, text, cause, hops, at)"
            " VALUES (?, ?, ?, ?, ?, ?, ?)",
            [team, channel, message.sender, text, _cause(ref), hops, now],
        )

    async def messages(
        self, team: SessionId, channel: str, limit: int = NO_END
    ) -> list[ChannelMessage]:
        """The latest, oldest first."""
        rows = await self._database.query(
            "SELECT sender, text FROM channel_messages WHERE team = ? AND channel = ?"
            " ORDER BY id DESC LIMIT ?",
            *(team, well_formed(channel), min(limit, NO_END)),
        )
        return [ChannelMessage(*row) for row in reversed(rows)]

    async def count(self, team: SessionId, channel: str) -> int:
        sql = "SELECT COUNT(*) FROM channel_messages WHERE team = ? AND channel = ?"
        return int((await self._database.query(sql, team, channel))[0][0])

    async def channels_since_asked(self, team: SessionId, ref: str) -> list[str]:
        """Lists the channel of each message that one request caused. A trigger reuses its ref."""
        rows = await self._database.query(
            "SELECT channel FROM channel_messages WHERE team = ? AND cause = ? AND id >"
            " (SELECT COALESCE(MAX(id), 0) FROM channel_messages"
            " WHERE team = ? AND cause = ? AND hops <= 1) ORDER BY id",
            *(team, _cause(ref)) * 2,
        )
        return [channel for (channel,) in rows]


def _cause(ref: str) -> str:
    return hashlib.sha256(ref.encode()).hexdigest()[:16]
