"""An index of the calls that wait for a person, and the one way to answer them.

The log has the truth. The first answer wins, whether it comes from a chat, the API, a terminal or
a Python function.
"""

from dataclasses import dataclass
from enum import StrEnum

from kt_engine.errors import ConflictError, NotFoundError
from kt_engine.session.events import ToolWaiting
from kt_engine.session.inputs import Answer
from kt_engine.session.parties import Address, Principal, PrincipalId, SessionId
from kt_engine.session.turn import Turn
from kt_engine.store.database import Database, GuardError, Row, Statement, Value
from kt_engine.store.inbox import Inbox
from kt_engine.util.clock import Clock
from kt_engine.util.text import well_formed


class Verdict(StrEnum):
    """The text of an approver's `Answer`. Any other text denies too, and is the reason."""

    ONCE = "once"
    ALWAYS = "always"
    DENY = "deny"


def denial(reason: str) -> str:
    return f"they said: {reason}" if reason else Verdict.DENY


RESUME = Answer("(resume)", "", Principal("caller", PrincipalId("host")))
"""An input that answers no call. It has a suspended turn see whether it can go on."""


@dataclass(frozen=True, slots=True)
class WaitingCall:
    ticket: str
    session: SessionId
    principal: PrincipalId
    address: Address | None
    action: str | None
    """What is to be approved. None for a question."""
    grantable: bool
    deadline: float
    answer: str | None
    answered_by: str | None

    @classmethod
    def from_row(cls, row: Row) -> "WaitingCall":
        address = Address(row[3], row[4]) if row[3] else None
        return cls(row[0], row[1], row[2], address, row[5], bool(row[6]), *row[7:])

    @property
    def decision(self) -> str:
        """Says in words what was decided, once the call has been answered."""
        words: dict[str | None, str] = {Verdict.ONCE: "allowed once", Verdict.ALWAYS: "allowed"}
        return words.get(self.answer, "denied") if self.action else "answered"


class NotWaitingError(NotFoundError):
    """The call was answered by someone else, has expired or was stopped."""


class Waits:
    """Tracks the calls that wait for a person, and accepts the first answer to each."""

    def __init__(self, database: Database, clock: Clock, inbox: Inbox) -> None:
        self._database = database
        self._clock = clock
        self._inbox = inbox

    def add(self, session: SessionId, turn: Turn, wait: ToolWaiting) -> list[Statement]:
        address, proposal = turn.address or Address("", ""), wait.proposal
        values: list[Value] = [
            *(wait.ticket, session, turn.principal.id, address.outlet, address.target),
            *((proposal.action, int(proposal.grantable)) if proposal else (None, 0)),
            wait.deadline,
        ]
        return [
            Statement("DELETE FROM waits WHERE ticket = ? AND answer IS NOT NULL", [wait.ticket]),
            Statement("INSERT INTO waits VALUES (?, ?, ?, ?, ?, ?, ?, ?, NULL, NULL)", values),
        ]

    def end(self, ticket: str) -> Statement:
        """An approval that was answered is kept, for whoever answers it again."""
        sql = "DELETE FROM waits WHERE ticket = ? AND (answer IS NULL OR action IS NULL)"
        return Statement(sql, [ticket])

    def prune(self) -> Statement:
        sql = "DELETE FROM waits WHERE answer IS NOT NULL AND deadline < ?"
        return Statement(sql, [self._clock.now()])

    async def resuming_all(self) -> list[Statement]:
        """Wakes every waiting turn, so that one whose asker has lost their rights ends at once."""
        return [self._inbox.put(id, RESUME) for id in {wait.session for wait in await self.open()}]

    def answering(
        self, wait: WaitingCall, text: str, sender: Principal, *, failed: bool = False
    ) -> list[Statement]:
        """The first statement is a guard, which fails if another answer was first."""
        if text == Verdict.ALWAYS and wait.action and not wait.grantable:
            problem = f"`{wait.action}` has no sandbox here"
            raise ConflictError(f"{problem}, so allow it `once` each time")
        answer = Answer(wait.ticket, text, sender, failed)
        first = Statement(
            "UPDATE waits SET answer = ?, answered_by = ?"
            " WHERE ticket = ? AND answer IS NULL AND deadline > ?",
            [well_formed(text), well_formed(sender.name), wait.ticket, self._clock.now()],
            guard=True,
        )
        return [first, self._inbox.put(wait.session, answer)]

    async def answer(
        self, wait: WaitingCall, text: str, sender: Principal, *, failed: bool = False
    ) -> None:
        """`failed` marks a text that only says why no one answers."""
        try:
            await self._database.commit(*self.answering(wait, text, sender, failed=failed))
        except GuardError:
            late = await self.find(wait.ticket)
            why = f": it was {late.decision} by {late.answered_by}" if late and late.answer else ""
            raise NotWaitingError(f"that call is no longer waiting{why}") from None

    async def find(self, ticket: str) -> WaitingCall | None:
        """Finds a call by its ticket, even if it has been answered."""
        return next(iter(await self._select("ticket = ?", ticket)), None)

    async def open(self) -> list[WaitingCall]:
        """The most pressing first."""
        return await self._select("answer IS NULL")

    async def _select(self, condition: str, *values: Value) -> list[WaitingCall]:
        rows = await self._database.query(
            "SELECT ticket, session, principal, outlet, target, action, grantable, deadline,"
            f" answer, answered_by FROM waits WHERE deadline > ? AND {condition}"
            " ORDER BY deadline, ticket",
            self._clock.now(),
            *values,
        )
        return [WaitingCall.from_row(row) for row in rows]
