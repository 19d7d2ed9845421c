"""Creatures as steps. Each is given `str(value)`, and raises unless its turn ends well."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self, TypedDict, TypeVar, Unpack, overload

from kt_engine.compose.pipeline import Pipeline
from kt_engine.errors import TurnError
from kt_engine.library.agent import Agent
from kt_engine.library.building import Subagent
from kt_engine.library.host import Approve
from kt_engine.loader.locate import locate
from kt_engine.models.model import Model
from kt_engine.models.settings import ModelSettings
from kt_engine.tools.function import Function
from kt_engine.tools.setup import SandboxMode
from kt_engine.tools.tool import Tool
from kt_engine.tools.web.settings import SearchSettings

T = TypeVar("T")
Out = TypeVar("Out", covariant=True)


class Options(TypedDict, total=False):
    """The options that are passed on to `Agent.build`."""

    llm: str | Model | None
    models: Mapping[str, ModelSettings] | None
    tools: Sequence[Tool | Function]
    plugins: Sequence[object]
    subagents: Sequence[Subagent]
    approve: Approve | None
    sandbox: SandboxMode
    web_search: SearchSettings | Mapping[str, object] | None
    pwd: str | Path | None


class AgentStep(Pipeline[object, Out]):
    """One running agent, which remembers from call to call."""

    def __init__(self, agent: Agent, output_type: type[Out] | None, timeout: float | None) -> None:
        super().__init__(self._ask)
        self.agent = agent
        self._output_type = output_type
        self._timeout = timeout

    async def close(self) -> None:
        await self.agent.stop()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _ask(self, value: object) -> Any:
        content, timeout = str(value), self._timeout
        if kind := self._output_type:
            return (await self.agent.run(content, timeout=timeout, output_type=kind)).output
        result = await self.agent.run(content, timeout=timeout)
        if not result.ok:
            raise TurnError(f"the turn of {self.agent.creature.name} was {result.status}")
        return result.text.strip()


@overload
async def agent(
    config: str | Path, *, timeout: float | None = None, **options: Unpack[Options]
) -> AgentStep[str]: ...
@overload
async def agent(
    config: str | Path,
    *,
    output_type: type[T],
    timeout: float | None = None,
    **options: Unpack[Options],
) -> AgentStep[T]: ...
async def agent(
    config: str | Path,
    *,
    output_type: type[Any] | None = None,
    timeout: float | None = None,
    **options: Unpack[Options],
) -> AgentStep[Any]:
    """A step that remembers. It is running: close it, or use `async with`."""
    return await _started(config, output_type, timeout, options)


@overload
def factory(
    config: str | Path, *, timeout: float | None = None, **options: Unpack[Options]
) -> Pipeline[object, str]: ...
@overload
def factory(
    config: str | Path,
    *,
    output_type: type[T],
    timeout: float | None = None,
    **options: Unpack[Options],
) -> Pipeline[object, T]: ...
def factory(
    config: str | Path,
    *,
    output_type: type[Any] | None = None,
    timeout: float | None = None,
    **options: Unpack[Options],
) -> Pipeline[object, Any]:
    """A step that has a new agent for each call, and so needs no closing."""
    file = locate(config, Path.cwd())  # now, or a `|` would hide a slip in the name

    async def ask(value: object) -> Any:
        async with await _started(file, output_type, timeout, options) as step:
            return await step(value)

    return Pipeline(ask)


async def _started(
    config: str | Path, output_type: type[Any] | None, timeout: float | None, options: Options
) -> AgentStep[Any]:
    built = await Agent.build(config, io="headless", **options)
    await built.start()
    return AgentStep(built, output_type, timeout)
