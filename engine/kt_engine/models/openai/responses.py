"""The Responses API, used without state: the provider stores nothing between calls."""

from collections.abc import Iterator
from typing import assert_never

from kt_engine.models.exchange import DraftCall, Exchange, Json, laid_out
from kt_engine.models.faults import reported
from kt_engine.models.history import Pictures, adapted, data_url
from kt_engine.models.messages import (
    AssistantMessage,
    Image,
    ModelMessage,
    ToolCall,
    ToolMessage,
    UserMessage,
)
from kt_engine.models.model import Delta, ModelRequest, Thinking
from kt_engine.models.openai import common
from kt_engine.models.settings import ModelSettings


class ResponsesExchange(Exchange):
    path = "/responses"

    def __init__(self, settings: ModelSettings, pictures: Pictures) -> None:
        super().__init__(settings, pictures)
        self._layout: list[Json] = []
        self._message_start: int | None = None  # where in the text the open message item began

    def body(self, request: ModelRequest) -> Json:
        settings, context = self.settings, request.context
        history = adapted(request.messages, self.pictures)
        # Strict mode, the default here, would make every optional parameter required.
        tools = [{"type": "function", "strict": False, **common.function(t)} for t in context.tools]
        effort = settings.reasoning_effort
        return {
            "model": settings.model,
            "stream": True,
            "store": False,
            "max_output_tokens": settings.max_tokens,
            "temperature": settings.temperature,
            "reasoning": {"effort": effort} if effort else None,
            "prompt_cache_key": common.cache_key(request),
            "tools": tools or None,
            "instructions": context.system or None,
            "input": [item for message in history for item in self._items(message)],
        }

    def _items(self, message: ModelMessage) -> Iterator[Json]:
        match message:
            case UserMessage():
                content = self._content(message.full_text, message.images)
                yield {"type": "message", "role": "user", "content": content}
            case AssistantMessage():
                layout = self.own_reasoning(message).get("layout", [])
                yield from (_output_item(*piece) for piece in laid_out(message, layout))
            case ToolMessage():
                output = self._content(message.text, message.images)
                yield {"type": "function_call_output", "call_id": message.call, "output": output}
            case _:
                assert_never(message)

    def _content(self, text: str, images: tuple[Image, ...]) -> str | list[Json]:
        if not images:
            return text
        parts = [{"type": "input_text", "text": text}] if text else []
        for image in images:
            url = data_url(image, self.pictures)
            parts.append({"type": "input_image", "image_url": url, "detail": "auto"})
        return parts

    def read(self, event: Json) -> Delta | None:
        match event.get("type", ""):
            case "response.output_text.delta" | "response.refusal.delta":
                return self._read_text(event["delta"])
            case "response.output_item.done":
                return self._read_item(event["item"])
            case "response.completed" | "response.incomplete":
                self._read_ending(event["response"], event["type"] == "response.completed")
            case "response.failed":
                raise reported(event["response"].get("error"))
            case "error":
                raise reported(event)
            case kind if kind.endswith(".delta"):
                return Thinking(len(event.get("delta") or ""))
        return None

    def _read_text(self, text: str) -> Delta:
        if self._message_start is None:
            self._message_start = self.text.tell()
            if self._message_start:  # a commentary came first
                text = "\n\n" + text
        return self.write(text)

    def _read_item(self, item: Json) -> Delta:
        keep = {key: item[key] for key in ("id", "phase") if item.get(key)}
        match item["type"]:
            case "message" if self._message_start is not None:
                self._layout.append({"text": self._message_start, "keep": keep})
                self._message_start = None
            case "function_call":
                self._layout.append({"call": len(self.calls), "keep": keep})
                id_, name, arguments = (item.get(k) or "" for k in ("call_id", "name", "arguments"))
                self.calls.append(DraftCall(id_, name, arguments))
            # With neither, the item would refer to a stored copy, and there is none.
            case "reasoning" if item.get("encrypted_content") or item.get("content"):
                whole = {k: v for k, v in item.items() if k != "status" and v is not None}
                self._layout.append({"reasoning": whole})
        return Thinking()

    def _read_ending(self, response: Json, completed: bool) -> None:
        self.usage = common.usage(response.get("usage") or {}, "input_tokens", "output_tokens")
        status = response.get("status") or ("completed" if completed else "incomplete")
        if status == "incomplete":
            self.end((response.get("incomplete_details") or {}).get("reason") or "length")
        else:
            self.end("stop" if status == "completed" else status)

    def reasoning(self) -> Json | None:
        if not any("reasoning" in slot for slot in self._layout):
            # Ids tie items to their reasoning. Without it, only a phase is worth keeping.
            for slot in self._layout:
                slot["keep"].pop("id", None)
            if not any(slot["keep"] for slot in self._layout):
                return None
        return {"layout": self._layout}


def _output_item(slot: Json, content: str | ToolCall | None) -> Json:
    match content:
        case None:
            return {"summary": [], **slot["reasoning"]}  # Some servers give none.
        case str():
            text = content.removeprefix("\n\n") if slot["text"] else content
            item: Json = {"type": "message", "role": "assistant", "content": text}
            if "id" in slot.get("keep", {}):  # The longer form needs an id, and all of these.
                part = {"type": "output_text", "text": text, "annotations": [], "logprobs": []}
                item |= {"status": "completed", "content": [part]}
        case ToolCall(id=id_, name=name, arguments=arguments):
            item = {"type": "function_call", "call_id": id_, "name": name, "arguments": arguments}
    return {**item, **slot.get("keep", {})}
