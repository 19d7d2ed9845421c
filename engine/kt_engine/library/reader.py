"""`SessionReader`: what is in a store, offline and without changing it."""

import asyncio
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Self, TypeVar

from kt_engine.config.hints import nearest
from kt_engine.errors import InvalidRequestError, SessionNotFoundError
from kt_engine.models.messages import ModelMessage
from kt_engine.session.history import History
from kt_engine.session.replay import Logged, PastTurn, readable, turns_in
from kt_engine.store.listing import SessionInfo
from kt_engine.store.read_only import ReadOnlySqlite
from kt_engine.store.search.hits import Hit
from kt_engine.store.search.scope import SearchScope
from kt_engine.store.search.words import search
from kt_engine.store.store import Store
from kt_engine.store.teams import ChannelMessage
from kt_engine.util.clock import Clock

T = TypeVar("T")


class SessionReader:
    """Reads a gateway's database or an agent's session file, also while either is running.

    `session` is an id, or the start of one. With none, it is the one that was used last, and
    `search` covers the whole store.
    """

    def __init__(self, store: str | Path, session: str | None = None) -> None:
        if str(store).startswith(("postgres://", "postgresql://")):
            raise InvalidRequestError(
                "SessionReader reads only SQLite's files. For a cluster's sessions, use"
                " `kt-gateway sessions export` or the HTTP API"
            )
        if not (path := Path(store).expanduser()).is_file():
            hint = "Give a session file, or the `gateway.db` in a data folder"
            raise SessionNotFoundError(f"there is no file {path}. {hint}")
        self._store = Store(ReadOnlySqlite(path), Clock())
        self.sessions(limit=0)  # it raises if the file is no store
        self._chosen = None if session is None else _run(self._store.listing.find(session))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Nothing is held open between reads, so there is nothing to do."""

    def sessions(self, creature: str | None = None, limit: int | None = None) -> list[SessionInfo]:
        """Lists the sessions, the last used first. Forks and sub-agents are left out."""
        return _run(self._store.listing.page("used", limit, creature=creature))

    @cached_property
    def meta(self) -> SessionInfo:
        if not (found := self._chosen or next(iter(self.sessions(limit=1)), None)):
            raise SessionNotFoundError("this store has no sessions yet")
        return found

    @property
    def children(self) -> list[SessionInfo]:
        """Its forks, sub-agents and team members, and theirs, the oldest first."""
        return _run(self._store.listing.descendants(self.meta.id))

    @property
    def agents(self) -> list[str]:
        return list(dict.fromkeys(session.creature for session in self._family()))

    def events(self, agent: str | None = None) -> list[Logged]:
        """The session's whole log, or else those of one of its `agents`, one after another."""
        return [entry for session in self._of(agent) for entry in self._log(session)]

    def turns(self, agent: str | None = None) -> list[PastTurn]:
        turns = [turn for session in self._of(agent) for turn in turns_in(self._log(session))]
        return [replace(turn, index=index) for index, turn in enumerate(turns)]

    def conversation(self, agent: str | None = None) -> list[ModelMessage]:
        """What a model would be shown next: of a child agent, in its latest session."""
        return History(readable(self._log(self._of(agent)[-1]))).messages

    def channel_messages(self, channel: str) -> list[ChannelMessage]:
        """Returns what was said on a channel of the session's team, the oldest first."""
        return _run(self._store.teams.messages(self.meta.parent or self.meta.id, channel))

    def search(
        self, query: str, *, mode: str = "fts", k: int = 10, agent: str | None = None
    ) -> list[Hit]:
        """The best first. A session's own come before its children's."""
        if mode not in ("fts", "auto"):
            raise InvalidRequestError(f"offline, search goes by words: `mode` is fts, not {mode!r}")
        scopes = [SearchScope(None, creature=agent)]
        if self._chosen:
            sessions = self._of(agent) if agent else self._family()
            scopes = [SearchScope.of_session(session.id) for session in sessions]

        async def hits() -> list[Hit]:
            return [hit for scope in scopes for hit in await search(self._store, query, scope, k)]

        return _run(hits())[:k]

    def _log(self, session: SessionInfo) -> list[Logged]:
        return _run(self._store.log.browse(session.id))

    def _family(self) -> list[SessionInfo]:
        return [self.meta, *self.children]

    def _of(self, agent: str | None) -> list[SessionInfo]:
        if agent is None or agent == self.meta.creature:
            return [self.meta]
        theirs = [
            child
            for child in self.children
            if child.fork_position is None and f"/{child.creature}".endswith(f"/{agent}")
        ]
        if not theirs:
            raise SessionNotFoundError(f"no {agent!r} took part. {nearest(agent, self.agents)}")
        return theirs


def _run(work: Coroutine[None, None, T]) -> T:
    """Runs the work in a thread of its own, since the caller's may have a loop running."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(asyncio.run, work).result()
