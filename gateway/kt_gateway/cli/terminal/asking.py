"""The calls that wait for the user: which are answered for them, and which they are asked."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase

from kt_engine.session.history import History
from kt_engine.session.parties import Principal
from kt_engine.store.store import Store
from kt_engine.store.waits import NotWaitingError, Verdict, WaitingCall
from kt_gateway.cli.terminal.display import AssistantText, DisplayEvent, Notice
from kt_gateway.core.account import Account
from kt_gateway.core.approvals import ask_approval

_NO_ONE = "no one is here to answer"
_SHORT_ANSWERS = {
    **dict.fromkeys(("y", "yes"), "/approve {}"),
    **dict.fromkeys(("a", "always"), "/approve {} always"),
    **dict.fromkeys(("n", "no"), "/deny {}"),
}


@dataclass(frozen=True, slots=True)
class Attendance:
    attended: bool = True
    """Whether there is someone to ask."""
    allowed: Sequence[str] = ()
    """Patterns for the tools that they have allowed beforehand."""


class PendingQuestions:
    def __init__(
        self,
        store: Store,
        accounts: Mapping[str, Account],
        attendance: Attendance,
        show: Callable[[DisplayEvent], None],
    ) -> None:
        self._store = store
        self._accounts = accounts
        self._attendance = attendance
        self._show = show
        self.current: WaitingCall | None = None
        """What the user has before them. One at a time, so that "y" can mean only one thing."""

    def in_full(self, text: str) -> str:
        """The command that a short answer stands for."""
        command = _SHORT_ANSWERS.get(text.strip().lower())
        wait = self.current
        return command.format(wait.ticket) if command and wait and wait.action else text

    async def review(self) -> None:
        waits = [w for w in await self._store.waits.open() if not await self._settled(w)]
        if self.current in waits:
            return
        self.current = next(iter(waits), None)
        if self.current and self.current.action:
            await self._request(self.current)

    async def _settled(self, wait: WaitingCall) -> bool:
        if wait.action and any(fnmatchcase(wait.action, p) for p in self._attendance.allowed):
            text: str = Verdict.ONCE
        elif self._attendance.attended:
            return False
        else:
            text = _NO_ONE
            if wait.action:
                hint = f"`--allow {wait.action}` lets it run"
                self._show(
                    Notice(f"{wait.action} needs approval, and was denied. {hint}.", "warning")
                )
        with suppress(NotWaitingError):
            await self._store.waits.answer(wait, text, Principal("person", wait.principal))
        return True

    async def _request(self, wait: WaitingCall) -> None:
        turn = History(await self._store.log.recent(wait.session)).turn
        for waiting in turn.steps[-1].waiting.values() if turn else ():
            if turn and waiting.ticket == wait.ticket and waiting.proposal:
                posts = ask_approval(self._accounts, turn, wait.ticket, waiting.proposal)
                for _, request in posts or ():
                    without_commands = request.text.rpartition("\n\n")[0]
                    self._show(AssistantText(without_commands, "request"))
