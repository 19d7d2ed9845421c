"""What the terrarium reads from the store: who a session is, and where its turn stands."""

from collections import defaultdict
from collections.abc import Collection

from kt_engine.session.parties import SessionId
from kt_engine.store.codec import EVENTS
from kt_engine.store.database import Database, placeholders
from kt_gateway.web.studio.scene.activity import Progress

_REMEMBERED = 4096
_AT_A_TIME = 500
_OPEN = "host = ? AND turn_principal IS NOT NULL"
_STEPS = f"""
SELECT sessions.id, kind, version, body
FROM sessions JOIN events ON session = sessions.id AND position >= (
    SELECT began.position FROM events began
    WHERE began.session = sessions.id AND began.kind = 'turn_started'
    ORDER BY began.position DESC LIMIT 1
)
WHERE {_OPEN}
AND kind IN ('turn_started', 'tool_started', 'tool_waiting', 'wait_ended', 'tool_finished')
ORDER BY sessions.id, position
"""


class OpenTurns:
    def __init__(self, database: Database, host: str) -> None:
        self._database = database
        self._host = host
        self._creatures: dict[SessionId, str] = {}

    async def sessions(self) -> set[SessionId]:
        rows = await self._database.scan(f"SELECT id FROM sessions WHERE {_OPEN}", self._host)
        return {session for (session,) in rows}

    async def progress(self) -> dict[SessionId, Progress]:
        turns = defaultdict[SessionId, Progress](Progress)
        for session, *stored in await self._database.scan(_STEPS, self._host):
            turns[session].apply(EVENTS.decode(*stored))
        return dict(turns)

    async def creatures(self, sessions: Collection[SessionId]) -> dict[SessionId, str]:
        """Without the sessions that have been deleted."""
        found = {s: self._creatures[s] for s in sessions if s in self._creatures}
        unknown = [session for session in sessions if session not in found]
        for start in range(0, len(unknown), _AT_A_TIME):
            some = unknown[start : start + _AT_A_TIME]
            sql = f"SELECT id, creature FROM sessions WHERE id IN ({placeholders(some)})"
            found |= {row[0]: row[1] for row in await self._database.scan(sql, *some)}
        if len(self._creatures) > _REMEMBERED:
            self._creatures.clear()
        self._creatures |= found
        return found
