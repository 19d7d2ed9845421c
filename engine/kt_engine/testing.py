"""A model that follows a script, for tests of your own creatures, tools and pipelines."""

import asyncio
import json
import re
from collections import deque
from collections.abc import AsyncGenerator, Callable
from dataclasses import dataclass, field
from typing import Self

from pydantic import JsonValue

from kt_engine.models.messages import AssistantMessage, CallId, ToolCall, Usage
from kt_engine.models.model import Completion, Delta, Fault, ModelError, ModelRequest, TextChunk

__all__ = ["Fault", "ScriptError", "ScriptedModel", "Step", "calls", "fails", "hangs", "says"]


class ScriptError(AssertionError):
    """The model was called more often than its script says, or less."""


@dataclass(frozen=True, slots=True)
class Step:
    """What one model call does. `+` joins steps into one, as in `says("Hm.") + calls("read")`."""

    text: str = ""
    calls: tuple[tuple[str, str], ...] = ()
    """Each with a tool's name, and its arguments as the model would write them."""
    error: ModelError | None = None
    hangs: bool = False
    usage: Usage = field(default_factory=Usage)

    def __add__(self, other: "Step") -> "Step":
        return Step(
            self.text + other.text,
            self.calls + other.calls,
            self.error or other.error,
            self.hangs or other.hangs,
            self.usage + other.usage,
        )

    def __repr__(self) -> str:
        parts = [f"says({self.text!r})"] if self.text else []
        parts += [f"calls({name!r})" for name, _ in self.calls]
        parts += [f"fails({self.error.fault})"] if self.error else []
        parts += ["hangs()"] if self.hangs else []
        return " + ".join(parts) or "says('')"


def says(text: str, *, usage: Usage | None = None) -> Step:
    return Step(text, usage=usage or Usage())


def calls(tool: str, /, **arguments: JsonValue) -> Step:
    return Step(calls=((tool, json.dumps(arguments)),))


def fails(fault: Fault = Fault.UNAVAILABLE, detail: str = "a scripted failure") -> Step:
    return Step(error=ModelError(fault, detail))


def hangs() -> Step:
    """Until the call is cancelled."""
    return Step(hangs=True)


class ScriptedModel:
    """Takes one step for each call. As a context manager, it ends with `assert_done`."""

    def __init__(self, *steps: Step | str | Callable[[ModelRequest], Step | str]) -> None:
        self.requests: list[ModelRequest] = []
        self._steps = deque(steps)
        self._mishap: Exception | None = None

    async def stream(self, request: ModelRequest) -> AsyncGenerator[Delta, None]:
        self.requests.append(request)
        number = len(self.requests)
        try:
            step = self._next(request)
        except Exception as error:  # the engine makes a failed turn of it, which may go unseen
            self._mishap = self._mishap or error
            raise
        for word in re.findall(r"\s*\S+|\s+", step.text):
            yield TextChunk(word)
        if step.hangs:
            await asyncio.Event().wait()
        if step.error:
            raise step.error
        made = (ToolCall(CallId(f"call_{number}_{n}"), *call) for n, call in enumerate(step.calls))
        yield Completion(AssistantMessage(step.text, tuple(made)), "scripted", step.usage)

    async def close(self) -> None:
        """Nothing to do: one script may serve several agents."""

    def assert_done(self) -> None:
        """Raise unless every step was taken, and no more were asked for."""
        if self._mishap:
            raise self._mishap
        if self._steps:
            raise ScriptError(f"these steps were never taken: {list(self._steps)}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        # Unused steps follow from most failures, and would hide them. A mishap is their cause.
        if self._mishap or not failure:
            self.assert_done()

    def _next(self, request: ModelRequest) -> Step:
        if not self._steps:
            raise ScriptError(
                f"the script has no step for call {len(self.requests)},"
                f" which follows {request.messages[-1].text!r:.200}"
            )
        step = self._steps.popleft()
        given = step(request) if callable(step) else step
        return says(given) if isinstance(given, str) else given
