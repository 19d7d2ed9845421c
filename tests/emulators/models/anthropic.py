"""Anthropic's Messages API, with thinking bound to all that precedes it."""

import json
import re

from tests.emulators.models.api import NAME, ModelApi, deltas, digest, json_object, require, whole
from tests.emulators.models.steps import End, Failure, Finish

_ERROR_TYPES = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    429: "rate_limit_error",
    529: "overloaded_error",
}


def _error(failure):
    usual = "api_error" if failure.status >= 500 else "invalid_request_error"
    error = {"type": _ERROR_TYPES.get(failure.status, usual), "message": failure.message}
    if failure.code:
        error["details"] = {"error_code": failure.code}
    return {"type": "error", "error": error}


def _signature(body, position, blocks, thought):
    """Covers the model, the context, earlier messages and the kinds of block before this one."""
    context = [body["model"], body.get("system"), body.get("tools")]
    return digest(context, body["messages"][:position], blocks, thought)


class AnthropicWriter:
    def __init__(self, api, request, tokens):
        self.api, self.body, self.tokens = api, request.body, tokens
        self.blocks = []

    def block(self, opened, *events):
        index = len(self.blocks)
        self.blocks.append(opened["type"])
        yield {"type": "content_block_start", "index": index, "content_block": opened}
        for event in events:
            wrapped = {"type": "content_block_delta", "index": index, "delta": event}
            yield wrapped if isinstance(event, dict) else event
        yield {"type": "content_block_stop", "index": index}

    def start(self):
        tokens = self.tokens
        usage = {"input_tokens": tokens.prompt, "output_tokens": 1}
        if "cache_control" in self.body:  # caching is opt-in, and the three figures add up
            usage["input_tokens"] = 0
            usage["cache_read_input_tokens"] = tokens.cached
            usage["cache_creation_input_tokens"] = tokens.prompt - tokens.cached
        message = {"id": "msg_1", "role": "assistant", "content": [], "usage": usage}
        yield {"type": "message_start", "message": message}
        yield {"type": "ping"}

    def text(self, part):
        events = deltas(part, lambda text: {"type": "text_delta", "text": text})
        return self.block({"type": "text", "text": ""}, *events)

    def thought(self, part):
        thought = "" if part.redacted else whole(part)
        signature = _signature(self.body, len(self.body["messages"]), self.blocks, thought)
        if part.redacted:
            return self.block({"type": "redacted_thinking", "data": signature})
        return self.block(
            {"type": "thinking", "thinking": "", "signature": ""},
            *deltas(part, lambda text: {"type": "thinking_delta", "thinking": text}),
            {"type": "signature_delta", "signature": signature},
        )

    def call(self, part):
        id_ = f"toolu_{next(self.api.serial)}" if part.id is None else part.id
        events = deltas(part, lambda text: {"type": "input_json_delta", "partial_json": text})
        return self.block({"type": "tool_use", "id": id_, "name": part.name, "input": {}}, *events)

    def failure(self, failure):
        return _error(failure)

    def end(self, how):
        usual = "tool_use" if "tool_use" in self.blocks else "end_turn"
        reason = {End.TRUNCATED: "max_tokens", End.REFUSED: "refusal"}.get(how, usual)
        reason = how.reason if isinstance(how, Finish) else reason
        usage = {"output_tokens": self.tokens.completion, "input_tokens": None}
        yield {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage}
        yield {"type": "message_stop"}


class AnthropicApi(ModelApi):
    path = "/v1/messages"
    fields = frozenset(
        [
            "model",
            "messages",
            "system",
            "tools",
            "tool_choice",
            "stream",
            "max_tokens",
            "thinking",
            "output_config",
            "cache_control",
            "metadata",
        ]
    )
    overflow = Failure(400, "prompt is too long: 250000 tokens > 200000 maximum")
    error = staticmethod(_error)
    Writer = AnthropicWriter

    def settings(self):
        return {"provider": "anthropic", "base_url": self.url}

    def units(self, body):
        blocks = [[m["role"], block] for m in body["messages"] for block in _blocks(m["content"])]
        return [body.get("tools"), body.get("system"), *blocks]

    def read(self, request):
        body = request.body
        require("anthropic-version" in request.headers, "anthropic-version: header is required")
        require(body["max_tokens"] > 0, "max_tokens: must be positive")
        request.system = _text(body.get("system", []), request)
        request.tools = [tool["name"] for tool in body.get("tools", ())]
        for tool in body.get("tools", ()):
            require(tool["input_schema"]["type"] == "object", "input_schema.type must be object")
        unanswered, seen = [], set()
        for position, message in enumerate(body["messages"]):
            blocks = _blocks(message["content"])
            require(blocks, f"messages.{position}: all messages must have non-empty content")
            results, rest = blocks[: len(unanswered)], blocks[len(unanswered) :]
            answered = [block.get("tool_use_id", "") for block in results]
            require(sorted(answered) == sorted(unanswered), "tool_use ids without tool_result")
            request.messages += [("tool", _text(block["content"], request)) for block in results]
            unanswered = []
            if message["role"] == "assistant":
                unanswered = self._read_assistant(position, blocks, request, seen)
            elif rest:
                request.messages.append((message["role"], _text(rest, request)))
        require(body["messages"][-1]["role"] == "user", "This model does not support prefill.")

    def _read_assistant(self, position, blocks, request, seen):
        kinds = [block["type"] for block in blocks]
        require("thinking" not in kinds[-1], "The final block cannot be `thinking`.")
        for index, block in enumerate(blocks):
            if "thinking" in block["type"]:
                thought = block.get("thinking", "")
                given = block["signature" if block["type"] == "thinking" else "data"]
                expected = _signature(request.body, position, kinds[:index], thought)
                require(given == expected, "The block is bound to a different conversation.")
                request.reasoning.append(thought)
            elif block["type"] == "tool_use":
                require(re.fullmatch(r"[\w-]+", block["id"], re.ASCII), "Invalid tool_use.id")
                require(block["id"] not in seen, "tool_use ids must be unique")
                require(NAME.fullmatch(block["name"]), f"Invalid name: {block['name']!r}")
                require(json_object(json.dumps(block["input"])), "input must be a dictionary")
                seen.add(block["id"])
                request.calls.append((block["name"], block["input"]))
        said = [b for b in blocks if b["type"] not in ("thinking", "redacted_thinking", "tool_use")]
        request.messages.append(("assistant", _text(said, request)))
        return [block["id"] for block in blocks if block["type"] == "tool_use"]


def _blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _text(content, request):
    blocks = _blocks(content)
    for block in blocks:
        if block["type"] == "image":
            request.pictures.append((block["source"]["media_type"], block["source"]["data"]))
        else:
            require(block["type"] == "text", f"Unexpected block: {block['type']}")
            require(block["text"].strip(), "text content blocks must contain non-whitespace text")
    return "".join(block.get("text", "") for block in blocks)
