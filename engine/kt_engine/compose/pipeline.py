"""Pipelines and their operators. Overloads for async steps come before those for sync ones."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Generic, Protocol, Self, TypeVar, TypeVarTuple, overload

from kt_engine.errors import InvalidRequestError
from kt_engine.tools.function import FunctionTool, tool
from kt_engine.util.backoff import backoff
from kt_engine.util.clock import Clock
from kt_engine.util.user_code import call_safely

In = TypeVar("In", contravariant=True)
Out = TypeVar("Out", covariant=True)
A = TypeVar("A")
B = TypeVar("B")
Each = TypeVarTuple("Each")

SyncStep = Callable[[A], B]
AsyncStep = Callable[[A], Awaitable[B]]

_DEFAULT = "_default"


class _Branched(Protocol[In, Out]):
    """Matches `Parallel` alone, which a method of its base class cannot name as its `self`."""

    @property
    def branches(self) -> object: ...
    async def run(self, value: In) -> Out: ...


class Pipeline(Generic[In, Out]):
    """An async function of one value. Operators make new pipelines, and change none."""

    def __init__(self, step: AsyncStep[In, Out]) -> None:
        self._step = step

    async def run(self, value: In) -> Out:
        return await self._step(value)

    async def __call__(self, value: In) -> Out:
        return await self.run(value)

    @overload
    def __rshift__(self, then: AsyncStep[Out, B]) -> "Pipeline[In, B]": ...
    @overload
    def __rshift__(self, then: SyncStep[Out, B]) -> "Pipeline[In, B]": ...
    @overload
    def __rshift__(
        self: "Pipeline[In, tuple[Any, A]]", then: Mapping[Any, AsyncStep[A, B]]
    ) -> "Pipeline[In, B]": ...
    @overload
    def __rshift__(
        self: "Pipeline[In, tuple[Any, A]]", then: Mapping[Any, SyncStep[A, B]]
    ) -> "Pipeline[In, B]": ...
    @overload
    def __rshift__(self, then: Mapping[Any, AsyncStep[Out, B]]) -> "Pipeline[In, B]": ...
    @overload
    def __rshift__(self, then: Mapping[Any, SyncStep[Out, B]]) -> "Pipeline[In, B]": ...
    def __rshift__(self, then: Any) -> "Pipeline[In, Any]":
        if isinstance(then, Mapping):
            then = Pipeline(partial(_route, {key: pure(step) for key, step in then.items()}))
        return Pipeline(partial(_chain, self, pure(then)))

    @overload
    def __rrshift__(self, first: AsyncStep[A, In]) -> "Pipeline[A, Out]": ...
    @overload
    def __rrshift__(self, first: SyncStep[A, In]) -> "Pipeline[A, Out]": ...
    def __rrshift__(self, first: SyncStep[A, Any]) -> "Pipeline[A, Out]":
        return pure(first) >> self

    # A creature takes any input, so beside another step, that one's input is the one that counts.
    @overload
    def __and__(
        self: _Branched[In, tuple[*Each]], other: "Pipeline[In, B]"
    ) -> "Parallel[In, *Each, B]": ...
    @overload
    def __and__(
        self: _Branched[object, tuple[*Each]], other: "Pipeline[A, B]"
    ) -> "Parallel[A, *Each, B]": ...
    @overload
    def __and__(self, other: "Pipeline[In, B]") -> "Parallel[In, Out, B]": ...
    @overload
    def __and__(
        self: "Pipeline[object, Out]", other: "Pipeline[A, B]"
    ) -> "Parallel[A, Out, B]": ...
    def __and__(self, other: Any) -> Any:
        return Parallel(*(self.branches if isinstance(self, Parallel) else [self]), pure(other))

    @overload
    def __or__(self, spare: "Pipeline[In, B]") -> "Pipeline[In, Out | B]": ...
    @overload
    def __or__(
        self: "Pipeline[object, Out]", spare: "Pipeline[A, B]"
    ) -> "Pipeline[A, Out | B]": ...
    def __or__(self, spare: Any) -> "Pipeline[Any, Any]":
        return Pipeline(partial(_fall_back, self, pure(spare)))

    def __mul__(self, attempts: int) -> "Pipeline[In, Out]":
        return self.retry(attempts)

    __rmul__ = __mul__

    def retry(
        self, attempts: int, backoff: float = 0, max_backoff: float = 30, clock: Clock | None = None
    ) -> "Pipeline[In, Out]":
        """Try this often in all, while it raises. The pause begins at `backoff` and doubles."""
        if not isinstance(attempts, int) or attempts < 1:
            raise InvalidRequestError(f"attempts must be a whole number from 1, not {attempts!r}")
        return Pipeline(partial(_retry, self, attempts, backoff, max_backoff, clock or Clock()))

    @overload
    def map(self, function: AsyncStep[Out, B]) -> "Pipeline[In, B]": ...
    @overload
    def map(self, function: SyncStep[Out, B]) -> "Pipeline[In, B]": ...
    def map(self, function: SyncStep[Out, Any]) -> "Pipeline[In, Any]":
        return self >> pure(function)

    @overload
    def contramap(self, function: AsyncStep[A, In]) -> "Pipeline[A, Out]": ...
    @overload
    def contramap(self, function: SyncStep[A, In]) -> "Pipeline[A, Out]": ...
    def contramap(self, function: SyncStep[A, Any]) -> "Pipeline[A, Out]":
        return pure(function) >> self

    def fails_when(self, is_bad: Callable[[Out], object]) -> "Pipeline[In, Out]":
        """Raise `ValueError` for such an output, so that `|` and `*` act on it."""
        return self >> Pipeline[Out, Out](partial(_refuse_if, pure(is_bad)))

    def iterate(self, first: In) -> "Iteration[In, Out]":
        return Iteration(self, first)

    def as_tool(
        self,
        name: str,
        description: str,
        *,
        input_type: object = str,
        read_only: bool = False,
        timeout: float = 600,
    ) -> FunctionTool:
        """A tool with the one parameter `input`, which is checked against `input_type`."""

        async def call(input: Any) -> Out:
            return await self.run(input)

        call.__annotations__ = {"input": input_type}
        made = tool(name=name, description=description, read_only=read_only)(call)
        return replace(made, timeout=timeout)


class Parallel(Pipeline[In, tuple[*Each]]):
    """What `&` makes. A further `&` adds a branch to it."""

    def __init__(self, *branches: Pipeline[In, Any]) -> None:
        super().__init__(partial(_together, branches))
        self.branches = branches


@overload
def pure(function: AsyncStep[A, B]) -> Pipeline[A, B]: ...
@overload
def pure(function: SyncStep[A, B]) -> Pipeline[A, B]: ...
def pure(function: SyncStep[A, Any]) -> Pipeline[A, Any]:
    """A function of one value as a pipeline. A sync one runs in a thread, as a tool does."""
    if isinstance(function, Pipeline):
        return function
    if isinstance(function, Awaitable):
        raise TypeError(f"{function!r} must be awaited first, as in `await agent(...)`")
    if not callable(function):
        raise TypeError(f"a step must be a pipeline or a function, not {function!r:.200}")
    return Pipeline(lambda value: call_safely(partial(function, value)))


async def _chain(first: AsyncStep[A, Any], second: AsyncStep[Any, B], value: A) -> B:
    return await second(await first(value))


async def _route(routes: Mapping[Any, AsyncStep[Any, B]], value: object) -> B:
    key, payload = value if isinstance(value, tuple) and len(value) == 2 else (value, value)
    # Compared rather than looked up, so that a list, say, still finds the default.
    step = next((step for name, step in routes.items() if name == key), routes.get(_DEFAULT))
    if step is None:
        raise KeyError(f"no route for {key!r:.200} among {list(routes)}. Add it, or `{_DEFAULT}`")
    return await step(payload)


async def _together(branches: Sequence[AsyncStep[A, Any]], value: A) -> Any:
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


async def _fall_back(first: AsyncStep[A, B], spare: AsyncStep[A, B], value: A) -> B:
    try:
        return await first(value)
    except Exception as cause:
        try:
            return await spare(value)
        except Exception as error:
            raise error from cause


async def _retry(
    step: AsyncStep[A, B], attempts: int, delay: float, longest: float, clock: Clock, value: A
) -> B:
    for failures in range(attempts - 1):
        try:
            return await step(value)
        except Exception:
            await clock.sleep(backoff(failures, delay, longest))
    return await step(value)


async def _refuse_if(is_bad: AsyncStep[B, object], value: B) -> B:
    if await is_bad(value):
        raise ValueError(f"`fails_when` refused {value!r:.200}")
    return value


class Iteration(Generic[A, B]):
    """Runs a pipeline again and again, each time on its last output. The caller breaks off."""

    def __init__(self, step: AsyncStep[A, B], value: A) -> None:
        self._step = step
        self._next: Any = value

    def feed(self, value: A) -> None:
        """Use this as the next input, in place of the last output."""
        self._next = value

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> B:
        self._next = output = await self._step(self._next)
        return output
