"""One run's answer, read from its session as it is written."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass

from kt_engine.models.messages import Usage
from kt_engine.session.events import LogEntry, ModelAnswered, TurnFinished, TurnStarted
from kt_engine.session.silence import without_marker
from kt_gateway.db.addresses import Origin
from kt_gateway.db.runs import Run
from kt_gateway.web.api.call import ApiCall
from kt_gateway.web.api.feeds import CaughtUp, Writing
from kt_gateway.web.api.runs import find_run
from kt_gateway.web.server.errors import ApiError

_RESTARTED = (
    "the model broke off, and its new answer differs from what was sent already. Discard that,"
    " and ask again. With the same `Idempotency-Key`, that costs no second turn"
)


@dataclass(frozen=True, slots=True)
class StepText:
    """All so far of one step: the answer, or what is said beside a tool call."""

    text: str
    finished: bool


class AnswerReader:
    def __init__(self, call: ApiCall, run: Run, *, keyed: bool, named: bool) -> None:
        self.run = run
        self.usage = Usage()
        """Of the creature's own model calls."""
        self.truncated = False
        self._call = call
        self._keyed = keyed
        self._can_be_fetched = keyed or named
        self._turn: TurnStarted | None = None
        """The session's open turn, if it is this run's."""
        self._said = ""

    async def words(self) -> AsyncGenerator[StepText | None, None]:
        """None now and then. If this is closed early, a run that no one could get at is stopped."""
        try:
            async with aclosing(self._follow()) as steps:
                async for step in steps:
                    yield step
        finally:
            if not self.run.is_over and not self._can_be_fetched:
                await asyncio.shield(self._call.services.runs.stop(self.run.id))
        self._raise_unless_answered()
        if self.run.reply not in ("", self._said):  # a team's, which another member wrote
            yield StepText(self.run.reply, finished=True)

    async def _follow(self) -> AsyncGenerator[StepText | None, None]:
        call, session = self._call, self.run.session
        assert session, "a caller's run has one"
        yield None
        start = await call.services.store.log.position_before(session, self.run.due_at)
        had_turn = was_over = False
        async with aclosing(call.feeds.follow(session, start)) as feed:
            async for item in feed:
                match item:
                    case LogEntry(event=TurnStarted() as started):
                        self._turn = started if self._is_ours(started) else None
                    case Writing(text=text) if self._turn:
                        yield StepText(text, finished=False)
                    case LogEntry(event=ModelAnswered() as answered) if self._turn:
                        yield self._take(answered, self._turn)
                    case LogEntry(event=TurnFinished()) if self._turn:
                        self._turn, had_turn = None, True
                        if await self._is_over():  # a team's run has further turns
                            return
                    case CaughtUp():
                        if was_over or call.has_hung_up():
                            return
                        # If it ended just now, the log may have more. It is read once again.
                        was_over = await self._is_over()
                        if was_over and had_turn and not self._turn:
                            return
                        yield None

    def _is_ours(self, turn: TurnStarted) -> bool:
        origin = Origin.from_ref(turn.ref)
        return bool(origin and origin.run and origin.run.id == self.run.id)

    def _take(self, answered: ModelAnswered, turn: TurnStarted) -> StepText | None:
        self.usage += answered.usage
        self.truncated = answered.truncated
        if turn.muted or answered.withheld:
            return None
        self._said = without_marker(answered.message.text, finished=True)
        return StepText(self._said, finished=True)

    async def _is_over(self) -> bool:
        self.run = await find_run(self._call, self.run.id)
        return self.run.is_over

    def _raise_unless_answered(self) -> None:
        run = self.run
        if not run.is_over:
            text = "the gateway is stopping. Ask again when it is back"
            raise ApiError(503, "stopping", text, retry=self._keyed)
        if run.status == "stopped":
            raise ApiError(409, "turn_stopped", "the turn was stopped. Ask again if need be")
        if run.status == "failed":
            cause = self._call.caller.error(run.error).rstrip(".")
            text = f"the turn failed: {cause}. When that is mended, ask again"
            raise ApiError(502, "turn_failed", text + (" with a new key" if self._keyed else ""))


class Appender:
    """Turns words into text that only grows, since a client cannot take back what it has got."""

    def __init__(self) -> None:
        self._sent = ""
        self._gap = ""

    def more(self, words: StepText) -> str:
        text, new = words.text.lstrip(), ""
        if text.startswith(self._sent):
            if new := text.removeprefix(self._sent):
                new, self._sent, self._gap = self._gap + new, text, ""
        elif words.finished:
            raise ApiError(502, "answer_restarted", _RESTARTED)
        if words.finished and self._sent:
            self._sent, self._gap = "", "\n\n"
        return new
