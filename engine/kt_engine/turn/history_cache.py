"""Keeps the histories of long, lively sessions, so that each turn need not replay the log."""

import asyncio
from dataclasses import dataclass

from kt_engine.session.history import History
from kt_engine.session.parties import SessionId
from kt_engine.store.journal import Journal
from kt_engine.store.sessions import LogState, Session

KEPT_SECONDS = 300
MOST_TOKENS = 4_000_000  # in all sessions together, which is about 20 MB of English
FEWEST_MESSAGES = 40  # A shorter history is replayed in a millisecond or two.
_PER_MESSAGE = 100  # Its objects take as much memory as so many tokens.


@dataclass(frozen=True, slots=True)
class _Kept:
    history: History
    state: LogState
    tokens: int
    expiry: asyncio.TimerHandle


class HistoryCache:
    """A history is given back only if no one has claimed or changed its session meanwhile."""

    def __init__(self) -> None:
        self._kept: dict[SessionId, _Kept] = {}
        self._tokens = 0

    def keep(self, journal: Journal) -> None:
        """Takes a journal that has committed all its changes, and will not be used again."""
        session, history, lines = (
            journal.session.id,
            journal.history,
            journal.history.transcript.lines,
        )
        if history.turn or history.needs_replay or len(lines) < FEWEST_MESSAGES:
            return
        self._drop(session)
        tokens = history.transcript.tokens + _PER_MESSAGE * len(lines)
        expiry = asyncio.get_running_loop().call_later(KEPT_SECONDS, self._drop, session)
        self._kept[session] = _Kept(history, journal.stored, tokens, expiry)
        self._tokens += tokens
        while self._tokens > MOST_TOKENS:
            self._drop(next(iter(self._kept)))  # the one that has rested longest

    def take(self, claimed: Session) -> History | None:
        kept = self._drop(claimed.id)
        return kept.history if kept and kept.state == claimed.log_state else None

    def _drop(self, session: SessionId) -> _Kept | None:
        if kept := self._kept.pop(session, None):
            kept.expiry.cancel()
            self._tokens -= kept.tokens
        return kept
