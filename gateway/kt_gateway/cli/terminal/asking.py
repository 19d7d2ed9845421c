"""The calls that wait for the user: which are answered for them, and which they are asked."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from kt_engine.session.history import History
from kt_engine.session.inputs import Answer
from kt_engine.session.parties import Principal
from kt_engine.store.waits import OpenWait
from kt_engine.turn.approval import Verdict
from kt_gateway.cli.terminal.display import AssistantText, DisplayEvent, Notice
from kt_gateway.core.approvals import ask_approval
from kt_gateway.core.services import Services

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


class WaitingCalls:
    def __init__(
        self, services: Services, attendance: Attendance, show: Callable[[DisplayEvent], None]
    ) -> None:
        self._services = services
        self._store = services.store
        self._attendance = attendance
        self._show = show
        self.current: OpenWait | None = None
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

    async def _settled(self, wait: OpenWait) -> bool:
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
        answer = Answer(wait.ticket, text, Principal("person", wait.principal))
        await self._store.database.commit(
            self._store.waits.remove(wait.ticket), self._store.inbox.put(wait.session, answer)
        )
        self._services.engine.runner.wake(wait.session)
        return True

    async def _request(self, wait: OpenWait) -> None:
        turn = History(await self._store.log.recent(wait.session)).turn
        for waiting in turn.steps[-1].waiting.values() if turn else ():
            if turn and waiting.ticket == wait.ticket and waiting.proposal:
                posts = ask_approval(self._services.accounts, turn, wait.ticket, waiting.proposal)
                for _, request in posts or ():
                    without_commands = request.text.rpartition("\n\n")[0]
                    self._show(AssistantText(without_commands, "request"))
