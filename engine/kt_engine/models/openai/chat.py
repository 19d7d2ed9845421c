"""Chat Completions, as compatible servers really speak it."""

import json
from typing import assert_never

from kt_engine.models.exchange import DraftCall, Ending, Exchange, Json
from kt_engine.models.history import Pictures, adapted, data_url, with_tool_images_moved
from kt_engine.models.messages import AssistantMessage, ModelMessage, ToolMessage, UserMessage
from kt_engine.models.model import Delta, ModelRequest, Thinking
from kt_engine.models.openai import common
from kt_engine.models.settings import ModelSettings

_REASONING_FIELDS = ("reasoning_content", "reasoning")
_ENDINGS: dict[str, Ending | None] = {
    "length": "truncated",
    "content_filter": "refused",
    "error": None,
}
_NOT_GEMINIS_CALL = {"google": {"thought_signature": "skip_thought_signature_validator"}}


class ChatExchange(Exchange):
    path = "/chat/completions"

    def __init__(self, settings: ModelSettings, pictures: Pictures) -> None:
        super().__init__(settings, pictures)
        self._thoughts: dict[str, str] = {}
        self._extras: dict[str, Json] = {}  # by the call's position
        self._latest: dict[int | None, int] = {}  # a wire index, and the position it now means

    def body(self, request: ModelRequest) -> Json:
        settings, context = self.settings, request.context
        history = adapted(with_tool_images_moved(request.messages), self.pictures)
        system = [{"role": "system", "content": context.system}] if context.system.strip() else []
        tools = [{"type": "function", "function": common.function(t)} for t in context.tools]
        # Other servers ignore OpenAI's newer fields, or reject them.
        genuine = not self.host or self.host.endswith((".openai.com", ".openai.azure.com"))
        return {
            "model": settings.model,
            "stream": True,
            "stream_options": {"include_usage": True},
            "max_completion_tokens" if genuine else "max_tokens": settings.max_tokens,
            "temperature": settings.temperature,
            "reasoning_effort": settings.reasoning_effort,
            "prompt_cache_key": common.cache_key(request) if genuine else None,
            "tools": tools or None,
            "messages": [*system, *map(self._message, history)],
        }

    def _message(self, message: ModelMessage) -> Json:
        match message:
            case UserMessage(images=()):
                return {"role": "user", "content": message.full_text}
            case UserMessage(full_text=text):
                parts: list[Json] = [{"type": "text", "text": text}] if text else []
                for image in message.images:
                    url = data_url(image, self.pictures)
                    parts.append({"type": "image_url", "image_url": {"url": url}})
                return {"role": "user", "content": parts}
            case AssistantMessage():
                return self._assistant(message)
            case ToolMessage():
                return {"role": "tool", "tool_call_id": message.call, "content": message.text}
            case _:
                assert_never(message)

    def _assistant(self, message: AssistantMessage) -> Json:
        own = self.own_reasoning(message)
        wire = {"role": "assistant", "content": message.text or None, **own.get("thoughts", {})}
        if not message.calls:
            return wire
        extras = own.get("extras", {})
        # These two demand their reasoning even on calls that another model made.
        if "deepseek" in self.settings.model.lower() and "thoughts" not in own:
            wire["reasoning_content"] = ""
        if "gemini" in self.settings.model.lower() and not extras:
            extras = {"0": _NOT_GEMINIS_CALL}
        wire["tool_calls"] = [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": call.name, "arguments": call.arguments},
                **({"extra_content": extras[str(i)]} if str(i) in extras else {}),
            }
            for i, call in enumerate(message.calls)
        ]
        return wire

    def read(self, event: Json) -> Delta | None:
        if figures := event.get("usage"):
            self.usage = common.usage(figures, "prompt_tokens", "completion_tokens")
        if not event.get("choices"):
            return None
        choice = event["choices"][0]
        if reason := choice.get("finish_reason"):
            self.ending = _ENDINGS.get(reason, "complete")
        delta = choice.get("delta") or {}
        alive = False
        for field in _REASONING_FIELDS:
            if thought := delta.get(field):
                self._thoughts[field] = self._thoughts.get(field, "") + thought
                alive = True
        for fragment in delta.get("tool_calls") or ():
            self._read_call(fragment)
            alive = True
        if text := delta.get("content") or delta.get("refusal"):
            return self.write(text)
        return Thinking(_unshown(delta)) if alive else None

    def _read_call(self, fragment: Json) -> None:
        function = fragment.get("function") or {}
        arguments = function.get("arguments")
        if not isinstance(arguments, str):  # some servers send them parsed
            arguments = "" if arguments is None else json.dumps(arguments, ensure_ascii=False)
        index, id_, name = fragment.get("index"), fragment.get("id") or "", function.get("name")
        position = self._latest.get(index)
        if position is None or _starts_another(self.calls[position], id_, name, arguments):
            position = self._latest[index] = len(self.calls)
            self.calls.append(DraftCall("", ""))
        call = self.calls[position]
        call.id = call.id or id_
        call.name = call.name or name or ""  # some servers repeat it in every fragment
        call.arguments += arguments
        if extra := fragment.get("extra_content"):
            self._extras[str(position)] = extra

    def reasoning(self) -> Json | None:
        kept = {"thoughts": self._thoughts, "extras": self._extras}
        return {key: value for key, value in kept.items() if value}


def _starts_another(call: DraftCall, id_: str, name: str | None, arguments: str) -> bool:
    """Whether a fragment begins a new call. Its index cannot tell: some servers always say 0."""
    if name is None:
        return False
    if id_ and call.id and id_ != call.id:
        return True
    if name and call.name and name != call.name:
        return True
    return bool(name) and arguments.startswith("{") and _is_json(call.arguments)


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except ValueError:
        return False
    return True


def _unshown(delta: Json) -> int:
    calls = (call.get("function") or {} for call in delta.get("tool_calls") or ())
    thought = delta.get("reasoning_content") or delta.get("reasoning") or ""
    return len(thought) + sum(len(call.get("arguments") or "") for call in calls)
