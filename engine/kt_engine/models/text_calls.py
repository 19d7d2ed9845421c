"""For models that write a tool call in their text: run it or send it back, but never show it."""

import logging
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import replace

from kt_engine.models.call_markup import TAGS, find_attempt, may_be_all_call, read_calls
from kt_engine.models.messages import (
    AssistantMessage,
    CallId,
    ModelMessage,
    ToolCall,
    ToolMessage,
    ToolSchema,
)
from kt_engine.models.model import (
    Completion,
    Delta,
    Model,
    ModelRequest,
    Restart,
    TextChunk,
    Thinking,
)

log = logging.getLogger(__name__)

# No tool has this name, so the turn rejects the call as invalid, and counts it as such.
_SENT_BACK = "call_written_as_text"
_IF_OFF = "Nothing was run: you wrote a call as text. Use the tool-calling interface instead."
_IF_ON = (
    "Nothing was run. Write only the call, with no other text, to a tool that you were offered:"
    ' <tool_call>{"name": "...", "arguments": {...}}</tool_call>'
)
_IF_AN_EXAMPLE = "If it was only an example, explain it and put it in a code block."


class TextCalls:
    """Wraps a model, and turns tool calls that it writes as text into real calls or errors."""

    def __init__(self, name: str, model: Model, *, enabled: bool) -> None:
        self._name = name
        self._model = model
        self._enabled = enabled

    async def stream(self, request: ModelRequest) -> AsyncGenerator[Delta, None]:
        tools = request.context.tools
        preview = _Preview(tools)
        request = replace(request, messages=tuple(map(self._corrected, request.messages)))
        async with aclosing(self._model.stream(request)) as deltas:
            async for delta in deltas:
                if isinstance(delta, Restart):
                    preview = _Preview(tools)
                elif isinstance(delta, TextChunk) and tools:
                    text = preview.feed(delta.text)
                    delta = TextChunk(text) if text else Thinking(len(delta.text))
                elif isinstance(delta, Completion) and tools:
                    message = self._read(delta.message, tools)
                    if message is not delta.message:
                        delta = replace(delta, message=message)
                    elif preview.held:
                        yield TextChunk(preview.held)
                yield delta

    async def close(self) -> None:
        await self._model.close()

    def _read(self, message: AssistantMessage, tools: Sequence[ToolSchema]) -> AssistantMessage:
        if not (attempt := find_attempt(message.text, tools)):
            return message
        prose, markup = attempt
        # After prose, a call cannot be told from an example of one.
        calls = message.calls or (read_calls(markup, tools) if self._enabled and not prose else ())
        if not calls:
            why = "`text_tool_calls` runs only well-formed calls that stand alone"
            why = why if self._enabled else "Set `text_tool_calls: true` to run such calls"
            warning = "Model %s wrote a tool call as text, which was not run. %s"
            log.warning(warning, self._name, why)
            calls = (ToolCall(CallId(_SENT_BACK), _SENT_BACK, markup),)
        return replace(message, text=prose, calls=calls)

    def _corrected(self, message: ModelMessage) -> ModelMessage:
        """Replaces the turn's "no such tool" result with advice on how to make the call."""
        if isinstance(message, ToolMessage) and message.call == _SENT_BACK:
            advice = _IF_ON if self._enabled else _IF_OFF
            return replace(message, text=f"{advice}\n{_IF_AN_EXAMPLE}")
        return message


class _Preview:
    """Lets text through, up to the first that may be a call."""

    def __init__(self, tools: Sequence[ToolSchema]) -> None:
        self.held = ""
        self._tools = tools
        self._began = False

    def feed(self, text: str) -> str:
        self.held += text
        if not self._began and may_be_all_call(self.held, self._tools):
            return ""
        self._began = True
        end = self.held.find("<")
        while end >= 0 and not any(t.startswith(self.held[end : end + len(t)]) for t in TAGS):
            end = self.held.find("<", end + 1)
        end = len(self.held) if end < 0 else end
        shown, self.held = self.held[:end], self.held[end:]
        return shown
