"""What this process's model calls will cost, from their start until the commit that counts them."""

import asyncio
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from kt_engine.models.messages import Usage
from kt_engine.session.parties import SessionId
from kt_engine.util.clock import Clock
from kt_gateway.db.spending import BudgetKey

_COMMIT_SECONDS = 10  # If a call has not been counted by then, its commit has failed.


@dataclass(slots=True)
class _Reservation:
    keys: Sequence[BudgetKey]
    usage: Usage
    expires_at: float = math.inf


class Reservations:
    """A session makes one call at a time, so it has one reservation at most."""

    def __init__(self, clock: Clock) -> None:
        self.released = asyncio.Event()
        """Set at the next release, which puts a new event here."""
        self._clock = clock
        self._by_session: dict[SessionId, _Reservation] = {}
        self._by_key: dict[BudgetKey, set[SessionId]] = {}

    def on(self, key: BudgetKey) -> dict[SessionId, Usage]:
        held = {session: self._by_session[session] for session in self._by_key.get(key, ())}
        now = self._clock.now()
        return {session: each.usage for session, each in held.items() if each.expires_at > now}

    @contextmanager
    def holding(
        self, session: SessionId, keys: Sequence[BudgetKey], usage: Usage
    ) -> Iterator[None]:
        """A call that succeeds stays reserved after the block, until `release`."""
        self.release(session)
        self._by_session[session] = reservation = _Reservation(keys, usage)
        for key in keys:
            self._by_key.setdefault(key, set()).add(session)
        try:
            yield
        except BaseException:
            self.release(session)
            raise
        reservation.expires_at = self._clock.now() + _COMMIT_SECONDS

    def correct(self, session: SessionId, usage: Usage) -> None:
        """Reserves a call's whole cost once that is known, since its commit may be slow."""
        if reservation := self._by_session.get(session):
            reservation.usage = usage

    def release(self, session: SessionId) -> None:
        if not (reservation := self._by_session.pop(session, None)):
            return
        for key in reservation.keys:
            self._by_key[key].discard(session)
            if not self._by_key[key]:
                del self._by_key[key]
        self.released.set()
        self.released = asyncio.Event()
