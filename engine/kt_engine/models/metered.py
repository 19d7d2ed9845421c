"""What applies to each single call, whatever the provider: a slot, timeouts and a price."""

import asyncio
import logging
from collections.abc import AsyncGenerator, AsyncIterator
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
    length_of,
)
from kt_engine.models.settings import ModelSettings
from kt_engine.models.tokens import message_tokens

log = logging.getLogger(__name__)

_NOISE = 500
_TRUNCATES = (
    "Model %s counted %d tokens in a request of about %d, so its server may be dropping the rest"
    " in silence, as Ollama does. Raise the server's context length (OLLAMA_CONTEXT_LENGTH), and"
    " give the real figure as the model's `context_window`"
)


class Metered:
    def __init__(self, name: str, model: Model, settings: ModelSettings, facts: ModelFacts) -> None:
        self.name = name
        self.settings = settings
        self._model = model
        self._facts = facts
        self._has_warned = False
        limit = settings.max_concurrent
        self._slot = asyncio.Semaphore(limit) if limit else nullcontext()

    async def stream(self, request: ModelRequest) -> AsyncGenerator[Delta, None]:
        async with self._slot, aclosing(self._model.stream(request)) as deltas:
            if request.admit:  # only now, since the wait for a slot may have been long
                await request.admit()
            characters, began = 0, False
            try:
                while not isinstance(delta := await self._next(deltas, began), Completion):
                    characters, began = characters + length_of(delta), True
                    yield delta
            except BaseException as error:
                refused = isinstance(error, ModelError) and not began
                if request.charge and not refused:
                    request.charge(self._facts.priced(Usage(request.estimate, characters // 4)))
                raise
        # The slot is free by now, even if the reader stops here and keeps the generator.
        yield replace(delta, name=self.name, usage=self._usage(request, delta))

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
