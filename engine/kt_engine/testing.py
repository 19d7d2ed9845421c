"""A scripted model, a pretended chat and test cases, for your own creatures and tools."""

import asyncio
import json
import re
from collections import deque
from collections.abc import AsyncGenerator, Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypedDict, Unpack, cast

from pydantic import JsonValue

from kt_engine.library.building import catalog_of
from kt_engine.library.evals.cases import Case, load_cases, run_case
from kt_engine.library.evals.runner import trial_runner
from kt_engine.library.evals.trial import TurnSummary
from kt_engine.loader.load import Loader
from kt_engine.loader.locate import locate
from kt_engine.models.messages import AssistantMessage, CallId, ToolCall, Usage
from kt_engine.models.model import (
    Completion,
    Delta,
    Fault,
    Model,
    ModelError,
    ModelRequest,
    TextChunk,
)
from kt_engine.models.settings import ModelSettings
from kt_engine.session.parties import Audience, Principal, PrincipalId, SessionId
from kt_engine.session.silence import SILENCE_PROMPT
from kt_engine.teams.load import load_any
from kt_engine.tools.context import Location
from kt_engine.tools.tool import EngineAccess, ToolContext

if TYPE_CHECKING:
    from kt_engine.library.agent import Agent

__all__ = [
    "Fault",
    "ScriptError",
    "ScriptedModel",
    "Step",
    "assert_case",
    "calls",
    "fails",
    "hangs",
    "in_chat",
    "load_cases",
    "says",
    "tool_context",
]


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
    """Gives no answer until the call is cancelled."""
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


async def assert_case(
    creature: str | Path,
    case: Case,
    *,
    llm: str | Model | None = None,
    judge: str | Model | None = None,
    models: Mapping[str, ModelSettings] | None = None,
) -> TurnSummary:
    """Runs one of `load_cases` as `kt-gateway eval` does, and fails unless it passes.

    `llm` and `judge` are models, or names from `models`, which by default are the environment's.
    """
    __tracebackhide__ = True  # pytest then shows the caller's line.
    catalog, file = catalog_of(models), locate(creature, Path.cwd())
    loaded = load_any(Loader(catalog), file, host_prompt=SILENCE_PROMPT, llm=llm)
    if isinstance(judge, str):
        catalog.chain(judge)
    try:
        async with trial_runner(loaded, catalog) as runner:
            checked = await run_case(runner, case, judge)
    finally:
        await catalog.close()
    if checked.problems:
        raise AssertionError(f"{case}: {checked.account}")
    return checked.result


class _Where(TypedDict, total=False):
    platform: str
    chat: str
    thread: str
    account: str


def in_chat(
    agent: "Agent", *, sender: str = "Tester", handle: str = "", **where: Unpack[_Where]
) -> None:
    """Has the agent's tools and hooks take its next messages for a person's, in that chat."""
    agent.caller, agent.location = _person(sender, handle), _location(where)


def tool_context(
    *,
    sender: str = "Tester",
    handle: str = "",
    options: Mapping[str, Any] | None = None,
    working_dir: Path = Path(),
    **where: Unpack[_Where],
) -> ToolContext:
    """Makes a context with which to call a tool, a command or a hook directly, with no agent."""
    person = _person(sender, handle)
    return ToolContext(
        agent_name="test",
        session=SessionId("test"),
        audience=Audience("person", person.id),
        sender=person,
        location=_location(where),
        address=None,
        ref="",
        working_dir=working_dir,
        media_dir=working_dir / ".kt" / "media",
        ticket="test",
        engine=cast(EngineAccess, None),  # Only built-in tools use it.
        options=options or {},
    )


def _person(name: str, handle: str) -> Principal:
    return Principal("person", PrincipalId(handle or name), name, handle or name)


def _location(where: _Where) -> Location:
    """An account is named after its platform, as it is by default in a gateway's config."""
    return replace(Location(**where), account=where.get("account", where.get("platform")))
