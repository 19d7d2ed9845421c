"""Sessions as Studio and the API name them: with a title, a place and a role."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from kt_engine.store.database import Database, placeholders
from kt_engine.store.listing import SessionInfo
from kt_engine.util.text import title_of

_ORIGINS = """
SELECT id, title, o.account, side.session IS NOT NULL,
    (SELECT room_name FROM speakers WHERE session = id ORDER BY at DESC LIMIT 1)
FROM sessions
LEFT JOIN session_origins o ON o.session = id LEFT JOIN side_threads side ON side.session = id
WHERE id IN ({})
"""
# A file's content follows this line in the message that the model hears.
_ATTACHED = re.compile(r"\[Attached as files/\w+/([^\]]*)\].*", re.DOTALL)
_CHILD_ROLES = {"job": "job", "summary": "summary", "call": "sub-agent"}


@dataclass(frozen=True, slots=True)
class SessionCard:
    session: SessionInfo
    own_title: str | None = None
    account: str | None = None
    """The one in whose chat it began, if it began in any."""
    is_side_thread: bool = False
    room_name: str | None = None

    @property
    def title(self) -> str:
        return self.own_title or title_of(_ATTACHED.sub(r"\1", self.session.opening[:1000]))

    @property
    def role(self) -> str:
        """What it is to its parent."""
        if not self.session.parent:
            return ""
        if self.is_side_thread:
            return "side thread"
        otherwise = "team member" if self.session.fork_position is None else "fork"
        return _CHILD_ROLES.get(self.session.handoff_kind, otherwise)


async def cards_of(database: Database, sessions: Sequence[SessionInfo]) -> list[SessionCard]:
    ids = [session.id for session in sessions]
    rows = await database.scan(_ORIGINS.format(placeholders(ids)), *ids)
    origins = {id: origin for id, *origin in rows}
    return [SessionCard(session, *origins.get(session.id, ())) for session in sessions]
