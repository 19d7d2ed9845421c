"""/v1, where a model is a creature."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from functools import partial

from kt_gateway.web.api.call import ApiCall
from kt_gateway.web.api.questions import ask, creatures_of, require_creature
from kt_gateway.web.api.route import Reply
from kt_gateway.web.api.sse import Frame, Stream
from kt_gateway.web.api.v1.answer import AnswerReader, Appender
from kt_gateway.web.api.v1.request import ChatHeaders, ChatRequest
from kt_gateway.web.api.v1.response import (
    Answered,
    ChatChunk,
    ChatCompletion,
    ChatUsage,
    Choice,
    ChunkChoice,
    Delta,
    FinishReason,
    ModelList,
    ModelView,
    PromptDetails,
)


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
    run = await ask(call.services, call.caller, body.question(headers))
    answer = AnswerReader(call, run, keyed=bool(headers.key), named=bool(headers.session_name))
    ids = {"X-KT-Run": run.id, "X-KT-Session": run.session or ""}
    if body.stream:
        return Stream(_chunks(answer, body), ids, last_word="[DONE]")
    async for _ in answer.words():
        pass
    choice = Choice(message=Answered(content=answer.run.reply), finish_reason=_reason(answer))
    completion = ChatCompletion(
        id=f"chatcmpl-{run.id}",
        created=int(run.due_at),
        model=body.model,
        choices=[choice],
        usage=_usage(answer),
    )
    return Reply(completion, ids)


async def _chunks(
    answer: AnswerReader, body: ChatRequest
) -> AsyncGenerator[Frame[ChatChunk] | None, None]:
    run, appender = answer.run, Appender()
    chunk = partial(ChatChunk, id=f"chatcmpl-{run.id}", created=int(run.due_at), model=body.model)
    async with aclosing(answer.words()) as steps:
        await anext(steps)  # only once it has begun does closing it stop the run
        yield Frame(chunk(choices=[ChunkChoice(delta=Delta(role="assistant", content=""))]))
        async for words in steps:
            more = appender.more(words) if words else ""
            yield Frame(chunk(choices=[ChunkChoice(delta=Delta(content=more))])) if more else None
    yield Frame(chunk(choices=[ChunkChoice(delta=Delta(), finish_reason=_reason(answer))]))
    if body.stream_options and body.stream_options.include_usage:
        yield Frame(chunk(choices=[], usage=_usage(answer)))


def _reason(answer: AnswerReader) -> FinishReason:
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
