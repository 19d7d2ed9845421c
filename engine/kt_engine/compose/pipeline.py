"""The operators and their types. Overloads for async steps come before those for sync ones."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Generic, Protocol, TypeVar, TypeVarTuple, overload

from kt_engine.compose import flow
from kt_engine.compose.flow import AsyncStep, Iteration
from kt_engine.errors import InvalidRequestError
from kt_engine.tools.function import FunctionTool, tool
from kt_engine.util.clock import Clock
from kt_engine.util.user_code import call_safely

In = TypeVar("In", contravariant=True)
Out = TypeVar("Out", covariant=True)
A = TypeVar("A")
B = TypeVar("B")
Each = TypeVarTuple("Each")

SyncStep = Callable[[A], B]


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
            then = Pipeline(partial(flow.route, {key: pure(step) for key, step in then.items()}))
        return Pipeline(partial(flow.chain, self, pure(then)))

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
        return Pipeline(partial(flow.fall_back, self, pure(spare)))

    def __mul__(self, attempts: int) -> "Pipeline[In, Out]":
        return self.retry(attempts)

    __rmul__ = __mul__

    def retry(
        self, attempts: int, backoff: float = 0, max_backoff: float = 30, clock: Clock | None = None
    ) -> "Pipeline[In, Out]":
        """Try this often in all, while it raises. The pause begins at `backoff` and doubles."""
        if not isinstance(attempts, int) or attempts < 1:
            raise InvalidRequestError(f"attempts must be a whole number from 1, not {attempts!r}")
        return Pipeline(partial(flow.retry, self, attempts, backoff, max_backoff, clock or Clock()))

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
        return self >> Pipeline[Out, Out](partial(flow.refuse_if, pure(is_bad)))

    def iterate(self, first: In) -> Iteration[In, Out]:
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
        super().__init__(partial(flow.together, branches))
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
