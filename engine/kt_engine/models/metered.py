"""What applies to each single call, whatever the provider: a slot, timeouts and a price."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing, nullcontext
from dataclasses import replace

from kt_engine.models.messages import Usage
from kt_engine.models.model import Completion, Delta, Fault, Model, ModelError, ModelRequest
from kt_engine.models.settings import ModelSettings, Price


class Metered:
    def __init__(self, name: str, model: Model, settings: ModelSettings) -> None:
        self.name = name
        self.settings = settings
        self._model = model
        limit = settings.max_concurrent
        self._slot = asyncio.Semaphore(limit) if limit else nullcontext()

    async def stream(self, request: ModelRequest) -> AsyncGenerator[Delta, None]:
        timeouts = self.settings.timeouts
        patience, silence = timeouts.first_token, "no answer began within"
        async with self._slot, aclosing(self._model.stream(request)) as deltas:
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
        yield replace(delta, name=self.name, usage=_priced(delta.usage, self.settings.price))

    async def close(self) -> None:
        await self._model.close()


def _priced(usage: Usage, price: Price | None) -> Usage:
    if usage.usd or price is None:
        return usage
    fresh = usage.prompt_tokens - usage.cached_tokens - usage.cache_write_tokens
    items = (
        (fresh, price.input),
        (usage.cached_tokens, price.cached),
        (usage.cache_write_tokens, price.cache_write),
        (usage.completion_tokens, price.output),
    )
    total = sum(tokens * (price.input if rate is None else rate) for tokens, rate in items)
    return replace(usage, usd=total / 1e6)
