"""/v1, where a model is a creature, and a completion is a run's answer."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass
from functools import partial

from kt_engine.models.messages import ToolCall, Usage
from kt_engine.session.events import LogEntry, ModelAnswered, TurnFinished, TurnStarted
from kt_engine.session.silence import without_marker
from kt_engine.tools.knowledge.citations import before_targets
from kt_gateway.db.addresses import run_in
from kt_gateway.db.runs import Run
from kt_gateway.web.api.call import ApiCall, CaughtUp, Writing
from kt_gateway.web.api.questions import Question, ask, creatures_of, require_creature
from kt_gateway.web.api.results import by_public_id
from kt_gateway.web.api.route import Frame, Reply, Stream
from kt_gateway.web.api.runs import find_run
from kt_gateway.web.api.v1.schema import (
    Answered,
    Call,
    ChatChunk,
    ChatCompletion,
    ChatHeaders,
    ChatRequest,
    ChatUsage,
    Choice,
    ChunkChoice,
    Delta,
    DeltaCall,
    FinishReason,
    FunctionCall,
    ModelList,
    ModelView,
    PromptDetails,
)
from kt_gateway.web.server.errors import ApiError

_RESTARTED = (
    "the model broke off, and its new answer differs from what was sent already. Discard that,"
    " and ask again. With the same `Idempotency-Key`, that costs no second turn"
)


@dataclass(frozen=True, slots=True)
class StepText:
    """One step's text so far, which is the answer or what is said beside a tool call."""

    text: str
    finished: bool


class AnswerReader:
    """Reads one run's answer from its session while it is being written."""

    def __init__(self, call: ApiCall, run: Run, question: Question) -> None:
        self.run = run
        self.usage = Usage()
        """The usage of the creature's own model calls."""
        self.truncated = False
        self.calls: tuple[ToolCall, ...] = ()
        """The calls of the client's own tools in which the run ended."""
        self._call = call
        self._keyed = bool(question.key)
        self._can_be_fetched = bool(question.key or question.session_name)
        self._is_checked = bool(question.client.format or question.client.must_call)
        """Whether the turn may reject an answer. Then no words are shown until it has ended."""
        creature = call.services.engine.creatures[question.creature]
        self._cites = any(kin.knowledge for kin in creature.family())
        self._turn: TurnStarted | None = None
        """The session's open turn, if it is this run's."""
        self._said = ""

    @property
    def reply(self) -> str:
        return "" if self.calls and self._is_checked else self.run.reply

    async def words(self) -> AsyncGenerator[StepText | None, None]:
        """Yields each step's text, and None now and then.

        If this is closed early, it stops a run whose answer no one could fetch.
        """
        try:
            async with aclosing(self._follow()) as steps:
                async for step in steps:
                    yield step
        finally:
            if not self.run.is_over and not self._can_be_fetched:
                await asyncio.shield(self._call.services.runs.stop(self.run.id))
        self._raise_unless_answered()
        if self.reply not in ("", self._said):  # It was checked, or a team's other member wrote it.
            yield StepText(self.reply, finished=True)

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
                    case Writing(text=text) if self._turn and not self._is_checked:
                        yield StepText(
                            before_targets(text) if self._cites else text, finished=False
                        )
                    case LogEntry(event=ModelAnswered() as answered) if self._turn:
                        yield self._take(answered, self._turn)
                    case LogEntry(event=TurnFinished(calls=calls)) if self._turn:
                        self._turn, had_turn, self.calls = None, True, calls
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
        run = run_in(turn.ref)
        return run is not None and run.id == self.run.id

    def _take(self, answered: ModelAnswered, turn: TurnStarted) -> StepText | None:
        self.usage += answered.usage
        self.truncated = answered.truncated
        if turn.muted or answered.withheld or self._is_checked:
            return None
        self._said = without_marker(answered.text, finished=True)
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


async def list_models(call: ApiCall) -> ModelList:
    """List the creatures, as models."""
    names = creatures_of(call.services, call.caller)
    return ModelList(data=[await get_model(call, name) for name in names])


async def get_model(call: ApiCall, model: str) -> ModelView:
    """Show a creature, as a model."""
    require_creature(call.services, model, call.caller)
    return ModelView(id=model, description=call.services.engine.creatures[model].description)


async def complete_chat(
    call: ApiCall, headers: ChatHeaders, body: ChatRequest
) -> Reply[ChatCompletion] | Stream[ChatChunk]:
    """Have a creature answer, as OpenAI's Chat Completions would."""
    run = await ask(call.services, call.caller, question := await body.question(headers))
    answer = AnswerReader(call, run, question)
    ids = {"X-KT-Run": run.id, "X-KT-Session": run.session or ""}
    if body.stream:
        return Stream(_chunks(answer, body), ids, last_word="[DONE]")
    async for _ in answer.words():
        pass
    calls = _calls(answer)
    message = Answered(content=answer.reply or (None if calls else ""), tool_calls=calls)
    completion = ChatCompletion(
        id=f"chatcmpl-{run.id}",
        created=int(run.due_at),
        model=body.model,
        choices=[Choice(message=message, finish_reason=_reason(answer))],
        usage=_usage(answer),
    )
    return Reply(completion, ids)


async def _chunks(
    answer: AnswerReader, body: ChatRequest
) -> AsyncGenerator[Frame[ChatChunk] | None, None]:
    run, appender = answer.run, Appender()
    chunk = partial(ChatChunk, id=f"chatcmpl-{run.id}", created=int(run.due_at), model=body.model)
    async with aclosing(answer.words()) as steps:
        await anext(steps)  # Closing it stops the run only once it has begun.
        yield Frame(chunk(choices=[ChunkChoice(delta=Delta(role="assistant", content=""))]))
        async for words in steps:
            more = appender.more(words) if words else ""
            yield Frame(chunk(choices=[ChunkChoice(delta=Delta(content=more))])) if more else None
    for index, made in enumerate(_calls(answer)):
        delta = Delta(tool_calls=[DeltaCall(index=index, id=made.id, function=made.function)])
        yield Frame(chunk(choices=[ChunkChoice(delta=delta)]))
    yield Frame(chunk(choices=[ChunkChoice(delta=Delta(), finish_reason=_reason(answer))]))
    if body.stream_options and body.stream_options.include_usage:
        yield Frame(chunk(choices=[], usage=_usage(answer)))


def _calls(answer: AnswerReader) -> list[Call]:
    return [
        Call(id=id, function=FunctionCall(name=call.name, arguments=call.arguments))
        for id, call in by_public_id(answer.run.id, answer.calls).items()
    ]


def _reason(answer: AnswerReader) -> FinishReason:
    if answer.calls:
        return "tool_calls"
    return "length" if answer.truncated else "stop"


def _usage(answer: AnswerReader) -> ChatUsage:
    """All that sub-agents read and wrote counts as prompt: to the creature it was input."""
    own, total = answer.usage, answer.run.tokens
    return ChatUsage(
        prompt_tokens=total - own.completion_tokens,
        completion_tokens=own.completion_tokens,
        total_tokens=total,
        prompt_tokens_details=PromptDetails(cached_tokens=own.cached_tokens),
    )
