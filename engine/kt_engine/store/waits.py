"""An index of the calls that wait for a person. The log has the truth."""

from dataclasses import dataclass

from kt_engine.session.events import ToolWaiting
from kt_engine.session.parties import Address, PrincipalId, SessionId
from kt_engine.session.turn import Turn
from kt_engine.store.database import Database, Statement
from kt_engine.util.clock import Clock


@dataclass(frozen=True, slots=True)
class OpenWait:
    ticket: str
    session: SessionId
    principal: PrincipalId
    address: Address | None
    action: str | None
    """What is to be approved. None for a question."""
    grantable: bool


class Waits:
    def __init__(self, database: Database, clock: Clock) -> None:
        self._database = database
        self._clock = clock

    def add(self, session: SessionId, turn: Turn, wait: ToolWaiting) -> Statement:
        address, proposal = turn.address or Address("", ""), wait.proposal
        return Statement(
            "INSERT INTO waits VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            [
                *(wait.ticket, session, turn.principal.id, address.outlet, address.target),
                *((proposal.action, int(proposal.grantable)) if proposal else (None, 0)),
                wait.deadline,
            ],
        )

    def remove(self, ticket: str) -> Statement:
        return Statement("DELETE FROM waits WHERE ticket = ?", [ticket])

    async def open(self) -> list[OpenWait]:
        rows = await self._database.query(
            "SELECT ticket, session, principal, outlet, target, action, grantable FROM waits"
            " WHERE deadline > ? ORDER BY deadline",
            self._clock.now(),
        )
        return [
            OpenWait(ticket, session, who, Address(*at) if at[0] else None, action, bool(grantable))
            for ticket, session, who, *at, action, grantable in rows
        ]
