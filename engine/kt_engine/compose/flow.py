"""What the operators do when a pipeline runs. They know steps only as async functions."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, Generic, Self, TypeVar

from kt_engine.util.backoff import backoff
from kt_engine.util.clock import Clock

In = TypeVar("In")
Out = TypeVar("Out")

AsyncStep = Callable[[In], Awaitable[Out]]

_DEFAULT = "_default"


async def chain(first: AsyncStep[In, Any], second: AsyncStep[Any, Out], value: In) -> Out:
    return await second(await first(value))


async def route(routes: Mapping[Any, AsyncStep[Any, Out]], value: object) -> Out:
    key, payload = value if isinstance(value, tuple) and len(value) == 2 else (value, value)
    # Compared rather than looked up, so that a list, say, still finds the default.
    step = next((step for name, step in routes.items() if name == key), routes.get(_DEFAULT))
    if step is None:
        raise KeyError(f"no route for {key!r:.200} among {list(routes)}. Add it, or `{_DEFAULT}`")
    return await step(payload)


async def together(branches: Sequence[AsyncStep[In, Any]], value: In) -> Any:
    """However it ends, every branch has ended by then."""
    tasks = [asyncio.ensure_future(branch(value)) for branch in branches]
    try:
        for finished in asyncio.as_completed(tasks):
            await finished
        return tuple(task.result() for task in tasks)
    finally:
        for task in tasks:
            task.cancel()
        # Shielded, since a second cancellation would cut their cleaning up short.
        await asyncio.shield(asyncio.gather(*tasks, return_exceptions=True))


async def fall_back(first: AsyncStep[In, Out], spare: AsyncStep[In, Out], value: In) -> Out:
    try:
        return await first(value)
    except Exception as cause:
        try:
            return await spare(value)
        except Exception as error:
            raise error from cause


async def retry(
    step: AsyncStep[In, Out], attempts: int, delay: float, longest: float, clock: Clock, value: In
) -> Out:
    for failures in range(attempts - 1):
        try:
            return await step(value)
        except Exception:
            await clock.sleep(backoff(failures, delay, longest))
    return await step(value)


async def refuse_if(is_bad: AsyncStep[Out, object], value: Out) -> Out:
    if await is_bad(value):
        raise ValueError(f"`fails_when` refused {value!r:.200}")
    return value


class Iteration(Generic[In, Out]):
    """Runs a pipeline again and again, each time on its last output. The caller breaks off."""

    def __init__(self, step: AsyncStep[In, Out], value: In) -> None:
        self._step = step
        self._next: Any = value

    def feed(self, value: In) -> None:
        """Use this as the next input, in place of the last output."""
        self._next = value

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Out:
        self._next = output = await self._step(self._next)
        return output
