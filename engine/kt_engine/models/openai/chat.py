"""Chat Completions, as compatible servers really speak it."""

import hashlib
import json
from collections.abc import Iterable
from typing import assert_never

from kt_engine.models.endings import Ending, ending_of
from kt_engine.models.exchange import DraftCall, Exchange, Json
from kt_engine.models.faults import reported
from kt_engine.models.history import (
    Pictures,
    adapted,
    data_url,
    with_results_answered,
    with_tool_images_moved,
)
from kt_engine.models.messages import AssistantMessage, ModelMessage, ToolMessage, UserMessage
from kt_engine.models.model import Delta, ModelRequest, Thinking
from kt_engine.models.openai import common
from kt_engine.models.openai.reasoning_details import add_fragment, with_call_ids
from kt_engine.models.quirks import Quirk, quirks_of
from kt_engine.models.settings import ModelSettings

_REASONING_FIELDS = ("reasoning_content", "reasoning")
_UNSHOWN_FIELDS = frozenset([*_REASONING_FIELDS, "reasoning_details", "tool_calls"])
_WAIVER = "skip_thought_signature_validator"  # Gemini takes this for a call that it did not make.
_WAIVER_DETAIL = {"type": "reasoning.encrypted", "format": "google-gemini-v1", "data": _WAIVER}


class ChatExchange(Exchange):
    path = "/chat/completions"

    def __init__(self, settings: ModelSettings, pictures: Pictures) -> None:
        super().__init__(settings, pictures)
        self._quirks = quirks_of(settings)
        self.binds_reasoning = Quirk.BOUND_REASONING in self._quirks
        self._prefix = ""  # a digest of the request so far, if reasoning is bound to it
        self._offers_tools = False
        self._thoughts: dict[str, str] = {}  # by the field that they came in
        self._thinking = ""  # what came as parts of the content
        self._details: list[Json] = []
        self._extras: dict[str, Json] = {}  # by the call's position
        self._latest: dict[int | None, int] = {}  # a wire index, and the position it now means

    def body(self, request: ModelRequest) -> Json:
        settings, context, quirks = self.settings, request.context, self._quirks
        tools = [{"type": "function", "function": common.function(t)} for t in context.tools]
        self._offers_tools = bool(tools)
        system = [{"role": "system", "content": context.system}] if context.system.strip() else []
        self._extend_prefix([tools, system])
        messages: list[Json] = [*system]
        for message in self._history(request):
            messages.append(self._message(message))
            self._extend_prefix(messages[-1])
        if Quirk.CACHE_MARKS in quirks:
            _mark_for_cache(messages)
        newer, asks = Quirk.NEWER_FIELDS in quirks, Quirk.NO_STREAM_OPTIONS not in quirks
        return {
            "model": settings.model,
            "stream": True,
            "stream_options": {"include_usage": True} if asks else None,
            "max_completion_tokens" if newer else "max_tokens": settings.max_tokens,
            "temperature": settings.temperature,
            "reasoning_effort": settings.reasoning_effort,
            "prompt_cache_key": common.cache_key(request) if newer else None,
            "tools": tools or None,
            "messages": messages,
        }

    def _history(self, request: ModelRequest) -> Iterable[ModelMessage]:
        moved = with_tool_images_moved(request.messages)
        history = adapted(moved, self.pictures, short_ids=Quirk.SHORT_CALL_IDS in self._quirks)
        if Quirk.NO_USER_AFTER_TOOL in self._quirks:
            return with_results_answered(history)
        return history

    def _extend_prefix(self, part: object) -> None:
        if self.binds_reasoning:
            self._prefix = hashlib.sha256(json.dumps([self._prefix, part]).encode()).hexdigest()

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
        if own.get("prefix", "") != self._prefix:
            own = {}
        wire = {"role": "assistant", "content": message.text or None, **own.get("thoughts", {})}
        if "thinking" in own:
            thought = {"type": "thinking", "thinking": [{"type": "text", "text": own["thinking"]}]}
            wire["content"] = [thought, *_parts(message.text)]
        if Quirk.REASONING_REQUIRED in self._quirks and "thoughts" not in own:
            wire |= {"reasoning_content": ""} if self._offers_tools or message.calls else {}
        if details := self._details_for(message, own):
            wire["reasoning_details"] = details
        if not message.calls:
            return wire
        extras = own.get("extras", {})
        if Quirk.SIGNED_CALLS in self._quirks and not extras:
            extras = {"0": {"google": {"thought_signature": _WAIVER}}}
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

    def _details_for(self, message: AssistantMessage, own: Json) -> list[Json]:
        ids = zip(own.get("ids", ()), (call.id for call in message.calls), strict=False)
        details = with_call_ids(own.get("details", []), dict(ids))
        is_signed = any(detail.get("type") == _WAIVER_DETAIL["type"] for detail in details)
        if Quirk.SIGNED_DETAILS in self._quirks and message.calls and not is_signed:
            details.append(_WAIVER_DETAIL | {"id": message.calls[0].id})
        return details

    def read(self, event: Json) -> Delta | None:
        if figures := event.get("usage"):
            self.usage = common.usage(figures, "prompt_tokens", "completion_tokens")
        if not event.get("choices"):
            return None
        choice = event["choices"][0]
        if choice.get("finish_reason"):
            self._read_ending(choice)
        delta = choice.get("delta") or {}
        text = delta.get("content")
        if text and isinstance(text, str) and _UNSHOWN_FIELDS.isdisjoint(delta):  # Most chunks.
            return self.write(text)
        unshown = self._read_unshown(delta)
        if isinstance(text, list):
            text, thought = _read_parts(text)
            self._thinking += thought
            unshown = (unshown or 0) + len(thought)
        if text := text or delta.get("refusal"):
            return self.write(text)
        return None if unshown is None else Thinking(unshown)

    def _read_ending(self, choice: Json) -> None:
        if choice.get("error"):
            raise reported(choice["error"])
        # A router reports a model's own reason beside its own, which may be "error" or "stop".
        reason, native = choice["finish_reason"], choice.get("native_finish_reason") or ""
        explains = reason == "error" and ending_of(native) is Ending.REFUSED
        is_bad_call = native.upper() in ("MALFORMED_FUNCTION_CALL", "UNEXPECTED_TOOL_CALL")
        self.end(native if explains or is_bad_call else reason)

    def _read_unshown(self, delta: Json) -> int | None:
        """Takes in reasoning and calls. Returns their length, or None if there were none."""
        length = None
        for fragment in delta.get("reasoning_details") or ():
            add_fragment(self._details, fragment)
            length = len(fragment.get("text") or "")
        for field in _REASONING_FIELDS:
            if thought := delta.get(field):
                self._thoughts[field] = self._thoughts.get(field, "") + thought
                length = len(thought)  # Each field repeats the others.
        for fragment in delta.get("tool_calls") or ():
            length = (length or 0) + self._read_call(fragment)
        return length

    def _read_call(self, fragment: Json) -> int:
        """Returns the length of the arguments that it added."""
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
        return len(arguments)

    def reasoning(self) -> Json | None:
        kept = {
            "thoughts": self._thoughts,
            "thinking": self._thinking,
            "extras": self._extras,
            "details": self._details,
            "ids": [call.id for call in self.calls if self._details],
        }
        if any(kept.values()):
            kept["prefix"] = self._prefix
        return {key: value for key, value in kept.items() if value}


def _parts(content: str | list[Json] | None) -> list[Json]:
    if isinstance(content, list):
        return content
    return [{"type": "text", "text": content}] if content else []


def _read_parts(parts: list[Json]) -> tuple[str, str]:
    """The text and the thinking of content that is a list, as Mistral's is."""
    text = thought = ""
    for part in parts:
        if part["type"] == "text":
            text += part["text"]
        elif part["type"] == "thinking":
            thought += "".join(inner.get("text", "") for inner in _parts(part["thinking"]))
    return text, thought


def _mark_for_cache(messages: list[Json]) -> None:
    """Marks the system prompt, which sessions share, and the end of the history."""
    for message in (messages[0], messages[-1]):
        parts = message["content"] = _parts(message["content"])
        for part in [part for part in parts if part["type"] == "text"][-1:]:
            part["cache_control"] = {"type": "ephemeral"}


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
