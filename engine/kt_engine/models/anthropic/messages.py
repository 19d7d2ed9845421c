"""Anthropic's Messages API."""

import hashlib
import json
from typing import assert_never

from kt_engine.models.exchange import DraftCall, Exchange, Json, laid_out
from kt_engine.models.history import Pictures, adapted
from kt_engine.models.messages import (
    AssistantMessage,
    Image,
    ModelMessage,
    ToolCall,
    ToolMessage,
    Usage,
    UserMessage,
)
from kt_engine.models.model import Delta, ModelRequest, Thinking
from kt_engine.models.settings import ModelSettings

_MAX_TOKENS = 16_384  # the API has no default
_CACHE = {"type": "ephemeral"}


class MessagesExchange(Exchange):
    path = "/v1/messages"
    binds_reasoning = True

    def __init__(self, settings: ModelSettings, pictures: Pictures) -> None:
        super().__init__(settings, pictures)
        self._sent: list[Json] = []  # the context, then the messages
        self._digest = hashlib.sha256()
        self._digested = 0
        self._layout: list[Json] = []
        self._slots: dict[int, Json] = {}  # by block index
        self._figures: Json = {}

    def body(self, request: ModelRequest) -> Json:
        settings, context = self.settings, request.context
        tools = [
            {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
            for tool in context.tools
        ]
        # Marked apart from the history, so that a creature's sessions share this much.
        system = [{"type": "text", "text": context.system, "cache_control": _CACHE}]
        preamble = {"tools": tools or None, "system": system if context.system.strip() else None}
        self._sent = [preamble]
        for message in adapted(request.messages, self.pictures):
            role = "assistant" if isinstance(message, AssistantMessage) else "user"
            blocks = self._blocks(message)
            if self._sent[-1].get("role") == role == "user":
                self._sent[-1]["content"] += blocks
            else:
                self._sent.append({"role": role, "content": blocks})
        effort = settings.reasoning_effort if settings.reasoning_effort != "none" else None
        return {
            "model": settings.model,
            "stream": True,
            "max_tokens": settings.max_tokens or _MAX_TOKENS,
            "thinking": {"type": "adaptive"} if effort else None,
            "output_config": {"effort": effort} if effort else None,
            "cache_control": _CACHE,
            **preamble,
            "messages": self._sent[1:],
        }

    def _blocks(self, message: ModelMessage) -> list[Json]:
        match message:
            case UserMessage():
                return self._content(message.full_text, message.images)
            case AssistantMessage():
                # Thinking after a changed prefix is a 400 on every later turn. The caller knows
                # of most changes, but not of an image that has since gone or been rejected.
                own = self.own_reasoning(message)
                layout = own["layout"] if own and own["prefix"] == self._prefix() else []
                return [_output_block(*piece) for piece in laid_out(message, layout)]
            case ToolMessage():
                content = self._content(message.text, message.images)
                result = {"type": "tool_result", "tool_use_id": message.call}
                return [{**result, "content": content, "is_error": message.is_error}]
            case _:
                assert_never(message)

    def _content(self, text: str, images: tuple[Image, ...]) -> list[Json]:
        blocks: list[Json] = [{"type": "text", "text": text}] if text.strip() else []
        for image in images:
            source = {"type": "base64", "media_type": image.mime, "data": self.pictures[image]}
            blocks.append({"type": "image", "source": source})
        return blocks

    def _prefix(self) -> str:
        """A digest of the request so far."""
        for part in self._sent[self._digested :]:
            self._digest.update(json.dumps(part).encode())
        self._digested = len(self._sent)
        return self._digest.hexdigest()[:32]

    def read(self, event: Json) -> Delta | None:
        match event.get("type"):
            case "content_block_delta":
                return self._read_delta(event["index"], event["delta"])
            case "content_block_start":
                return self._read_start(event["index"], event["content_block"])
            case "message_start":
                self._read_usage(event["message"].get("usage") or {})
            case "message_delta":
                self._read_usage(event.get("usage") or {})
                if reason := event["delta"].get("stop_reason"):
                    self.end(reason)
        return None

    def _read_start(self, index: int, block: Json) -> Delta | None:
        slot: Json
        match block["type"]:
            case "text":
                slot = {"text": self.text.tell()}
            case "tool_use":
                slot = {"call": len(self.calls)}
                whole = json.dumps(block["input"]) if block.get("input") else ""
                self.calls.append(DraftCall(block.get("id") or "", block.get("name") or "", whole))
            case "thinking" | "redacted_thinking":
                slot = {"reasoning": block}
            case _:
                return None
        self._slots[index] = slot
        self._layout.append(slot)
        return self.write(block["text"]) if block.get("text") else None

    def _read_delta(self, index: int, delta: Json) -> Delta:
        slot = self._slots.get(index, {})
        match delta["type"]:
            case "text_delta":
                return self.write(delta["text"])
            case "input_json_delta" if "call" in slot:
                self.calls[slot["call"]].arguments += delta["partial_json"]
            case "thinking_delta" | "signature_delta" if "reasoning" in slot:
                field = delta["type"].removesuffix("_delta")
                slot["reasoning"][field] = (slot["reasoning"].get(field) or "") + delta[field]
        return Thinking(len(delta.get("thinking") or delta.get("partial_json") or ""))

    def _read_usage(self, figures: Json) -> None:
        self._figures |= {name: count for name, count in figures.items() if count}
        read = self._figures.get("cache_read_input_tokens", 0)
        written = self._figures.get("cache_creation_input_tokens", 0)
        prompt = self._figures.get("input_tokens", 0) + read + written
        self.usage = Usage(prompt, self._figures.get("output_tokens", 0), read, written)

    def reasoning(self) -> Json | None:
        layout = [slot for slot in self._layout if not _unsigned(slot.get("reasoning", {}))]
        if not any("reasoning" in slot for slot in layout):
            return None
        return {"prefix": self._prefix(), "layout": layout}


def _unsigned(block: Json) -> bool:
    return block.get("type") == "thinking" and not block.get("signature")


def _output_block(slot: Json, content: str | ToolCall | None) -> Json:
    match content:
        case None:
            return dict(slot["reasoning"])
        case str():
            return {"type": "text", "text": content}
        case ToolCall(id=id_, name=name, arguments=arguments):
            return {"type": "tool_use", "id": id_, "name": name, "input": json.loads(arguments)}
