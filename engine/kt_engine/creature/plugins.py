"""Plugins: ordered hooks around model calls, tools and sub-agents.

A hook returns a replacement or None, or raises `PluginBlockError`. One that fails around a tool
blocks that call, since it may be a guard. Any other that fails is logged and passed over.
"""

import asyncio
import logging
import re
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any, TypeVar

from pydantic import JsonValue, ValidationError

from kt_engine.config.fields import Many, Section
from kt_engine.creature.hooks import check_hooks
from kt_engine.errors import ConfigError, KTError
from kt_engine.models.messages import AssistantMessage, ModelMessage, ToolCall
from kt_engine.models.model import Completion, Delta, Model, ModelRequest, TextChunk
from kt_engine.models.tokens import history_tokens
from kt_engine.tools.context import TurnContext
from kt_engine.tools.tool import Tool, ToolContext, ToolResult
from kt_engine.util.user_code import call_hook

log = logging.getLogger(__name__)

T = TypeVar("T")

_HOOK_SECONDS = 60
_AFTER_TOOLS = frozenset({"post_tool_execute", "post_subagent_run"})
TOOL_HOOKS = _AFTER_TOOLS | {"pre_tool_dispatch", "pre_tool_execute", "pre_subagent_run"}
_MODEL_HOOKS = frozenset({"pre_llm_call", "post_llm_call"})
_WITH_THEIRS = {
    "on_load": ("on_load", "on_agent_start"),
    "on_unload": ("on_agent_stop", "on_unload"),
}


class PluginBlockError(KTError):
    """Refuses a tool call or a model call. The model or the chat is told the message."""


class AppliesTo(Section):
    """A plugin's `applies_to`. A list that is empty rules nothing out."""

    agent_names: Many[str] = ()
    model_patterns: Many[re.Pattern[str]] = ()


def reach_of(plugin: object) -> AppliesTo | None:
    if not (given := getattr(plugin, "applies_to", None)):
        return None
    fields = given if isinstance(given, dict) else {"agent_names": given}
    try:
        return AppliesTo.model_validate(fields)
    except ValidationError:
        raise ConfigError(
            f"{type(plugin).__name__}.applies_to must be a list of creatures' names, or a dict of"
            " `agent_names` and `model_patterns`, which are regular expressions"
        ) from None


@dataclass(frozen=True, slots=True)
class Plugins:
    members: Sequence[object] = ()
    hooks: frozenset[str] = TOOL_HOOKS | _MODEL_HOOKS
    names: frozenset[str] = frozenset()
    models: frozenset[str] = frozenset()
    """`names` and `models` cover the creature's parents too, so no sub-agent escapes a guard."""

    def with_more(self, others: Sequence[object]) -> "Plugins":
        for plugin in others:
            check_hooks(plugin)
        members = sorted([*self.members, *others], key=lambda p: getattr(p, "priority", 50))
        return replace(self, members=members)

    def serving(self, model: str, *names: str) -> "Plugins":
        return replace(self, names=self.names | {*names}, models=self.models | {model})

    def applies(self, plugin: object) -> bool:
        if not (reach := reach_of(plugin)):
            return True
        found = (pattern.search(id) for pattern in reach.model_patterns for id in self.models)
        by_name = not reach.agent_names or not self.names.isdisjoint(reach.agent_names)
        return by_name and (not reach.model_patterns or any(found))

    def prompts(self, plugins: Sequence[Any]) -> list[str]:
        writers = [p for p in plugins if self.applies(p) and hasattr(p, "get_prompt_content")]
        return [text for plugin in writers if (text := plugin.get_prompt_content())]

    def for_job(self) -> "Plugins":
        """A job runs only the hooks after its tool, since the others ran in its parent."""
        return replace(self, hooks=_AFTER_TOOLS)

    def having(self, hook: str) -> list[object]:
        members = self.members if hook in self.hooks else ()
        return [plugin for plugin in members if hasattr(plugin, hook) and self.applies(plugin)]

    async def notify(self, event: str, *values: object) -> None:
        for hook, plugin in product(_WITH_THEIRS.get(event, [event]), self.members):
            try:
                async with asyncio.timeout(_HOOK_SECONDS):
                    await call_hook(plugin, hook, *values)
            except Exception:
                log.exception("%s.%s failed", type(plugin).__name__, hook)

    def around(self, model: Model, context: TurnContext) -> Model:
        has_hooks = any(map(self.having, _MODEL_HOOKS))
        return _ModelWithPlugins(model, self, context) if has_hooks else model

    async def before_dispatch(self, call: ToolCall, context: ToolContext) -> ToolCall:
        return await self.chain("pre_tool_dispatch", call, after=[context])

    async def before_tool(
        self, tool: Tool, arguments: dict[str, JsonValue], context: ToolContext
    ) -> dict[str, JsonValue]:
        if context.waited and tool.delegates:  # the sub-agent has run, and this fetches its answer
            return arguments
        about: dict[str, Any] = {"tool_name": tool.name, "context": context}
        arguments = await self.chain("pre_tool_execute", arguments, **about)
        if tool.delegates and isinstance(task := arguments.get("task"), str):
            return arguments | {"task": await self.chain("pre_subagent_run", task, **about)}
        return arguments

    async def after_tool(self, tool: Tool, result: ToolResult, context: ToolContext) -> ToolResult:
        about: dict[str, Any] = {"tool_name": tool.name, "context": context}
        try:
            if tool.delegates:
                result = await self.chain("post_subagent_run", result, **about)
            return await self.chain("post_tool_execute", result, **about)
        except PluginBlockError as error:
            return ToolResult(error=f"It ran, but its result is withheld: {error}")

    async def chain(
        self,
        hook: str,
        value: T,
        before: Sequence[object] = (),
        after: Sequence[object] = (),
        **extras: object,
    ) -> T:
        """Pass a value through each plugin's hook in turn."""
        for plugin in self.having(hook):
            try:
                async with asyncio.timeout(_HOOK_SECONDS):
                    changed = await call_hook(plugin, hook, *before, value, *after, **extras)
                value = _in_place_of(value, changed)
            except PluginBlockError:
                raise
            except Exception as error:
                name = type(plugin).__name__
                log.exception("%s.%s failed", name, hook)
                if hook in TOOL_HOOKS:
                    raise PluginBlockError(f"the plugin {name} failed: {error!r}") from error
        return value


def _in_place_of(old: Any, new: object) -> Any:
    match old, new:
        case _, None:
            return old
        case ToolResult(), str(text):
            return replace(old, output=text)
        case AssistantMessage(), str(text):  # the provider's own form holds the old text
            return replace(old, text=text, reasoning=old.reasoning if old.calls else None)
        case list(), list(items) if not all(isinstance(item, ModelMessage) for item in items):
            raise TypeError("it returned something other than messages of the kind it was given")
    if not isinstance(new, type(old)):
        raise TypeError(f"it returned {type(new).__name__}, not {type(old).__name__} or None")
    return new


@dataclass(frozen=True, slots=True)
class _ModelWithPlugins:
    model: Model
    plugins: Plugins
    context: TurnContext

    async def stream(self, request: ModelRequest) -> AsyncGenerator[Delta, None]:
        chain = partial(self.plugins.chain, context=self.context)
        messages = await chain("pre_llm_call", list(request.messages))
        added = history_tokens(messages) - history_tokens(request.messages)
        request = replace(request, messages=messages, estimate=request.estimate + added)
        withhold = bool(self.plugins.having("post_llm_call"))  # the text may yet be changed
        async with aclosing(self.model.stream(request)) as deltas:
            async for delta in deltas:
                if isinstance(delta, Completion) and withhold:
                    answer = await chain("post_llm_call", delta.message, [messages], [delta.usage])
                    if answer.text:
                        yield TextChunk(answer.text)
                    yield replace(delta, message=answer)
                elif not (withhold and isinstance(delta, TextChunk)):
                    yield delta

    async def close(self) -> None:
        pass
