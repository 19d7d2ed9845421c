"""What applies to each single call, whatever the provider: a slot, timeouts and a price."""

import asyncio
import logging
from collections.abc import AsyncGenerator
from contextlib import aclosing, nullcontext
from dataclasses import replace

from kt_engine.models.facts import Facts
from kt_engine.models.messages import Usage
from kt_engine.models.model import Completion, Delta, Fault, Model, ModelError, ModelRequest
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
    def __init__(self, name: str, model: Model, settings: ModelSettings, facts: Facts) -> None:
        self.name = name
        self.settings = settings
        self._model = model
        self._facts = facts
        self._has_warned = False
        limit = settings.max_concurrent
        self._slot = asyncio.Semaphore(limit) if limit else nullcontext()

    async def stream(self, request: ModelRequest) -> AsyncGenerator[Delta, None]:
        timeouts = self.settings.timeouts
        patience, silence = timeouts.first_token, "no answer began within"
        async with self._slot, aclosing(self._model.stream(request)) as deltas:
            if request.admit:  # only now, since the wait for a slot may have been long
                await request.admit()
            while True:
                try:
                    # Never around the yield: a slow reader is not a slow model.
                    async with asyncio.timeout(patience):
                        delta = await anext(deltas, None)
                except TimeoutError:
                    raise ModelError(Fault.TIMEOUT, f"{silence} {patience:g} s") from None
                if delta is None:
                    raise ModelError(Fault.UNAVAILABLE, "the answer broke off")
                if isinstance(delta, Completion):
                    break
                yield delta
                patience, silence = timeouts.idle, "the answer stalled for"
        # The slot is free by now, even if the reader stops here and keeps the generator.
        yield replace(delta, name=self.name, usage=self._usage(request, delta))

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
