"""Hosted services that speak Chat Completions, each with its own rules and oddities."""

import json
import re
from dataclasses import replace

from tests.emulators.models.api import deltas, digest, require, whole
from tests.emulators.models.chat import ChatApi, ChatWriter
from tests.emulators.models.steps import Failure, Finish

WAIVER = "skip_thought_signature_validator"


class DeepSeekApi(ChatApi):
    def __init__(self):
        super().__init__("deepseek-chat")

    def check_answer(self, message, request):
        if request.tools or "tool_calls" in message:
            require("reasoning_content" in message, "The `reasoning_content` must be passed back.")


class _GeminiWriter(ChatWriter):
    def thought(self, part):
        self.unreported += len(part.chunks)
        return ()

    def call_fields(self, part, index):
        signature = {"google": {"thought_signature": f"signed {part.name}"}}
        return {} if index else {"extra_content": signature}


class GeminiApi(ChatApi):
    """Its thinking is not shown, and is counted only in `total_tokens`."""

    Writer = _GeminiWriter
    call_fields = ChatApi.call_fields | {"extra_content"}
    overflow = Failure(400, "The input token count (9) exceeds the maximum number allowed (8).")

    def __init__(self):
        super().__init__("gemini-3")

    def bad_key(self, given):
        return Failure(400, "Please pass a valid API key")

    def error(self, failure):
        status = {400: "INVALID_ARGUMENT", 429: "RESOURCE_EXHAUSTED"}.get(failure.status, "UNKNOWN")
        error = {"code": failure.status, "message": failure.message, "status": status}
        if failure.retry_after is not None:
            kind = "type.googleapis.com/google.rpc.RetryInfo"
            error["details"] = [{"@type": kind, "retryDelay": f"{failure.retry_after}s"}]
        return [{"error": error}]

    def error_headers(self, failure):
        return {}

    def check_answer(self, message, request):
        for call in message.get("tool_calls", ())[:1]:
            signature = call["extra_content"]["google"]["thought_signature"]
            valid = (f"signed {call['function']['name']}", WAIVER)
            require(signature in valid, "Corrupted thought signature.")


class _MistralWriter(ChatWriter):
    def thought(self, part):
        def chunk(text):
            thinking = [{"type": "text", "text": text}]
            return self.chunk({"content": [{"type": "thinking", "thinking": thinking}]})

        return deltas(part, chunk)

    def text(self, part):
        return deltas(part, lambda text: self.chunk({"content": [{"type": "text", "text": text}]}))

    def call_id(self):
        return f"{next(self.api.serial):09d}"


class MistralApi(ChatApi):
    Writer = _MistralWriter

    def __init__(self):
        super().__init__("magistral-medium-latest")
        self.reasoning_field = None

    def read(self, request):
        super().read(request)
        roles = " ".join(role for role, _ in request.messages)
        require("tool user" not in roles, "Unexpected role 'user' after role 'tool'")

    def read_part(self, part, role, request):
        if part["type"] == "thinking" and role == "assistant":
            request.reasoning.append("".join(inner["text"] for inner in part["thinking"]))
        else:
            super().read_part(part, role, request)

    def check_answer(self, message, request):
        for call in message.get("tool_calls", ()):
            rule = "A tool call's id must be a-z, A-Z, 0-9, with a length of 9."
            require(re.fullmatch("[a-zA-Z0-9]{9}", call["id"]), rule)


def _claudes_signature(body, position, text):
    """It holds only after the same tools and messages, wherever their cache marks are."""
    return digest(_units(body)[: position + 1], text)


def _units(body):
    return [body.get("tools"), *map(_unmarked, body["messages"])]


def _unmarked(message):
    content = message["content"]
    parts = [{"type": "text", "text": content}] if isinstance(content, str) else content or ()
    return message | {"content": [part | {"cache_control": None} for part in parts]}


class _OpenRouterWriter(ChatWriter):
    def detail(self, **fields):
        is_claude = self.body["model"].startswith("anthropic/")
        form = "anthropic-claude-v1" if is_claude else "google-gemini-v1"
        return {"reasoning_details": [{"format": form, "index": 0, **fields}]}

    def thought(self, part):
        def chunk(text):
            return self.chunk({"reasoning": text, **self.detail(type="reasoning.text", text=text)})

        yield from deltas(part, chunk)
        if self.body["model"].startswith("anthropic/"):
            signature = _claudes_signature(self.body, len(self.body["messages"]), whole(part))
            yield self.chunk(self.detail(type="reasoning.text", signature=signature))

    def call(self, part):
        part = replace(part, id=part.id or self.call_id())
        if self.body["model"].startswith("google/gemini") and not self.calls:
            signed = {"id": part.id, "data": f"signed {part.name}"}
            yield self.chunk(self.detail(type="reasoning.encrypted", **signed))
        yield from super().call(part)

    def failure(self, failure):
        error = self.api.error(failure)["error"]
        error["metadata"] = {"error_type": failure.code or "server"}
        return self.chunk({"content": ""}, "error") | {"error": error}

    def last_chunk(self, how):
        if not isinstance(how, Finish):
            return super().last_chunk(how)
        chunk = self.chunk({}, "error")
        chunk["choices"][0]["native_finish_reason"] = how.reason
        return chunk


class OpenRouterApi(ChatApi):
    """A model's maker, as in `anthropic/claude`, decides which rules apply."""

    Writer = _OpenRouterWriter
    answer_fields = ChatApi.answer_fields | {"reasoning_details"}
    text_fields = ChatApi.text_fields | {"cache_control"}
    overflow = Failure(400, "prompt is too long: 9 tokens > 8 maximum", "upstream")

    def __init__(self, model="anthropic/claude-test"):
        super().__init__(model)
        self.reasoning_field = "reasoning"

    def error(self, failure):
        """The codes `upstream`, `moderation` and `guardrail` stand for its forms of metadata."""
        error = {"code": failure.status, "message": failure.message}
        match failure.code:
            case "upstream":
                raw = json.dumps({"type": "error", "error": {"message": failure.message}})
                error["message"] = "Provider returned error"
                error["metadata"] = {"raw": raw, "provider_name": "Anthropic"}
            case "moderation":
                error["metadata"] = {"reasons": ["violence"], "flagged_input": "private words"}
            case "guardrail":
                error["metadata"] = {"patterns": ["private words"]}
            case str(kind):
                error["metadata"] = {"error_type": kind}
        return {"error": error}

    def units(self, body):
        return _units(body)

    def is_cached(self, body, position):
        """Claude caches only as far as a part that is marked."""
        if not body["model"].startswith("anthropic/"):
            return True
        content = body["messages"][position - 1]["content"] if position else None
        return isinstance(content, list) and any("cache_control" in part for part in content)

    def read(self, request):
        super().read(request)
        marks = json.dumps(request.body["messages"]).count('"cache_control":')
        require(marks <= 4, "A maximum of 4 blocks with cache_control may be provided.")

    def check_answer(self, message, request):
        body, details = request.body, message.get("reasoning_details", ())
        if body["model"].startswith("anthropic/"):
            position = next(i for i, each in enumerate(body["messages"]) if each is message)
            for detail in details:
                genuine = _claudes_signature(body, position, detail["text"])
                require(detail.get("signature") == genuine, "Invalid signature in thinking block.")
        elif body["model"].startswith("google/gemini") and "tool_calls" in message:
            call = message["tool_calls"][0]
            given = [detail["data"] for detail in details if detail.get("id") == call["id"]]
            valid = ([f"signed {call['function']['name']}"], [WAIVER])
            require(given in valid, "Function call is missing a thought_signature.")
