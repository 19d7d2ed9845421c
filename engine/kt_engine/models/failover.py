"""Wraps model calls: a slot, timeouts and a price for each, then retries and fallbacks."""

import asyncio
import logging
import random
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import aclosing, nullcontext
from dataclasses import replace

from kt_engine.models.facts import ModelFacts
from kt_engine.models.messages import Usage
from kt_engine.models.model import (
    Completion,
    Delta,
    Fault,
    Model,
    ModelError,
    ModelRequest,
    OwnersOnlyError,
    Restart,
    TextChunk,
    length_of,
)
from kt_engine.models.pacing import BackgroundPace
from kt_engine.models.servers import ServedWindow
from kt_engine.models.settings import ModelSettings, Retries
from kt_engine.models.tokens import message_tokens
from kt_engine.util.backoff import backoff
from kt_engine.util.clock import Clock
from kt_engine.util.text import redact

log = logging.getLogger(__name__)
_NOISE = 500
_RETRIED_ONCE = (Fault.TIMEOUT, Fault.BAD_ANSWER)  # Each try costs minutes, or tokens.
_TRUNCATES = (
    "Model %s counted %d tokens in a request of about %d, so its server may be dropping the rest"
    " in silence, as Ollama does. Raise the server's context length (OLLAMA_CONTEXT_LENGTH), and"
    " give the real figure as the model's `context_window`"
)


class Metered:
    """Applies one model's pace, concurrency limit, timeouts and price to each call."""

    def __init__(
        self, name: str, model: Model, settings: ModelSettings, facts: ModelFacts, clock: Clock
    ) -> None:
        self.name = name
        self.settings = settings
        self._model = model
        self._facts = facts
        self._served = ServedWindow(settings)
        self._has_warned = False
        self._pace = BackgroundPace(clock)
        limit = settings.max_concurrent
        self._slot = asyncio.Semaphore(limit) if limit else nullcontext()

    @property
    def facts(self) -> ModelFacts:
        """With the window that its server has told, if it has."""
        size = self._served.size
        return replace(self._facts, window=size) if size else self._facts

    async def stream(self, request: ModelRequest) -> AsyncGenerator[Delta, None]:
        if self._facts.asks_server and request.estimate:
            await self._require_room(request.estimate)
        await self._pace.take_turn(background=request.background)
        prompt = self._facts.priced(Usage(request.estimate))
        admitted = request.admit(prompt) if request.admit else nullcontext()
        # It is admitted last, since the wait for a slot may be long.
        async with self._slot, admitted, aclosing(self._model.stream(request)) as deltas:
            characters, began = 0, False
            try:
                while not isinstance(delta := await self._next(deltas, began), Completion):
                    characters, began = characters + length_of(delta), True
                    yield delta
            except BaseException as error:
                if isinstance(error, ModelError) and error.fault is Fault.RATE_LIMIT:
                    self._pace.limited(error.retry_after)
                is_free = isinstance(error, ModelError) and error.fault is not Fault.BAD_ANSWER
                refused = is_free and not began
                if request.charge and not refused:
                    request.charge(self._facts.priced(Usage(request.estimate, characters // 4)))
                raise
        self._pace.answered()
        # The slot is free by now, even if the reader stops here and keeps the generator.
        yield replace(delta, name=self.name, usage=self._usage(request, delta))

    async def _require_room(self, tokens: int) -> None:
        """Refuses on the server's behalf, since Ollama would drop the excess in silence."""
        window = await self._served.learn()
        if window and tokens > window:
            detail = f"the request is about {tokens} tokens, and its server takes {window}"
            raise ModelError(Fault.OVERFLOW, detail)

    async def _next(self, deltas: AsyncIterator[Delta], began: bool) -> Delta:
        timeouts = self.settings.timeouts
        patience = timeouts.idle if began else timeouts.first_token
        try:
            async with asyncio.timeout(patience):
                return await anext(deltas)
        except TimeoutError:
            silence = "the answer stalled for" if began else "no answer began within"
            raise ModelError(Fault.TIMEOUT, f"{silence} {patience:g} s") from None
        except StopAsyncIteration:
            raise ModelError(Fault.UNAVAILABLE, "the answer broke off") from None

    async def close(self) -> None:
        await self._served.close()
        await self._model.close()

    def _usage(self, request: ModelRequest, answer: Completion) -> Usage:
        usage = answer.usage
        if not usage.total_tokens and request.estimate:  # or no budget would ever be reached
            written = message_tokens(answer.message)
            usage = replace(usage, prompt_tokens=request.estimate, completion_tokens=written)
        elif 2 * usage.prompt_tokens + _NOISE < request.estimate and not self._has_warned:
            self._has_warned = True
            log.warning(_TRUNCATES, self.name, usage.prompt_tokens, request.estimate)
        return self._facts.priced(usage)


class Failover:
    """Retries a failed call, and then tries each fallback model in order."""

    def __init__(self, chain: Sequence[Metered], clock: Clock) -> None:
        self._chain = chain
        self._clock = clock

    async def stream(self, request: ModelRequest) -> AsyncGenerator[Delta, None]:
        failures: dict[str, list[ModelError]] = {}
        for model in (chain := self._open_to(request)):
            errors = failures[model.name] = []
            while True:
                shown = False
                try:
                    async with aclosing(model.stream(request)) as deltas:
                        async for delta in deltas:
                            shown = shown or isinstance(delta, TextChunk)
                            yield delta
                    return
                except ModelError as error:
                    log.warning("Model %s failed: %s", model.name, redact(str(error)))
                    errors.append(error)
                delay = _delay(errors, model.settings.retry_policy) if request.retries else None
                # The caller can cure the first model's overflow, by compacting.
                overflow = errors[-1].fault is Fault.OVERFLOW and model is chain[0]
                if delay is None and (overflow or model is chain[-1]):
                    raise _account(failures)
                if shown:
                    yield Restart()
                if delay is None:
                    break
                await self._clock.sleep(delay)

    async def close(self) -> None:
        """Nothing to do: chains share their models, so the catalog closes them."""

    def _open_to(self, request: ModelRequest) -> list[Metered]:
        chain = [m for m in self._chain if request.for_owner or not m.settings.is_subscription]
        if not chain:
            raise OwnersOnlyError(
                f"the model `{self._chain[0].name}` is a subscription, which serves only owners."
                " Give it a `fallback` for everyone else"
            )
        return chain


def _delay(errors: Sequence[ModelError], policy: Retries) -> float | None:
    """How long to wait before asking the same model again, or None to give up on it."""
    last = errors[-1]
    if last.fault not in (Fault.RATE_LIMIT, Fault.UNAVAILABLE, *_RETRIED_ONCE):
        return None
    costly = sum(error.fault in _RETRIED_ONCE for error in errors)
    asked = last.retry_after or 0.0
    if len(errors) > policy.max_retries or costly > 1 or asked > policy.max_delay:
        return None
    pause = backoff(len(errors) - 1, policy.base_delay, policy.max_delay)
    # Jitter, so that calls which failed together do not come back together.
    return max(asked, pause / 2) + random.uniform(0, pause / 2)


def _account(failures: dict[str, list[ModelError]]) -> ModelError:
    """One error for the whole chain: the first model's fault, and how each one ended."""
    endings = [
        f"{name}: {errors[-1]}" + (f" (tried {len(errors)} times)" if len(errors) > 1 else "")
        for name, errors in failures.items()
    ]
    lasts = [errors[-1] for errors in failures.values()]
    # The caller can make the request fit a smaller fallback.
    cause = lasts[-1] if lasts[-1].fault is Fault.OVERFLOW else lasts[0]
    soonest = min(error.retry_after or 0 for error in lasts) or None
    return ModelError(cause.fault, redact("; then ".join(endings)), soonest)
