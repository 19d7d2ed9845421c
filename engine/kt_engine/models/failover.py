"""Trying again, and then trying the next model."""

import logging
import random
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing

from kt_engine.models.metered import Metered
from kt_engine.models.model import Delta, Fault, ModelError, ModelRequest, Restart, TextChunk
from kt_engine.models.settings import Retries
from kt_engine.util.backoff import backoff
from kt_engine.util.clock import Clock
from kt_engine.util.text import redact

log = logging.getLogger(__name__)


class Failover:
    def __init__(self, chain: Sequence[Metered], clock: Clock) -> None:
        self._chain = chain
        self._clock = clock

    async def stream(self, request: ModelRequest) -> AsyncGenerator[Delta, None]:
        failures: dict[str, list[ModelError]] = {}
        for model in self._chain:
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
                delay = _delay(errors, model.settings.retry_policy)
                # The caller can cure the first model's overflow, by compacting.
                overflow = errors[-1].fault is Fault.OVERFLOW and model is self._chain[0]
                if delay is None and (overflow or model is self._chain[-1]):
                    raise _account(failures)
                if shown:
                    yield Restart()
                if delay is None:
                    break
                await self._clock.sleep(delay)

    async def close(self) -> None:
        """Nothing to do: chains share their models, so the catalog closes them."""


def _delay(errors: Sequence[ModelError], policy: Retries) -> float | None:
    """How long to wait before asking the same model again, or None to give up on it."""
    last = errors[-1]
    if last.fault not in (Fault.RATE_LIMIT, Fault.UNAVAILABLE, Fault.TIMEOUT):
        return None
    timeouts = sum(error.fault is Fault.TIMEOUT for error in errors)  # each costs minutes
    asked = last.retry_after or 0.0
    if len(errors) > policy.max_retries or timeouts > 1 or asked > policy.max_delay:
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
    cause = next(iter(failures.values()))[-1]
    if (last := [*failures.values()][-1][-1]).fault is Fault.OVERFLOW:
        cause = last  # the caller can make the request fit a smaller fallback
    return ModelError(cause.fault, redact("; then ".join(endings)), cause.retry_after)
