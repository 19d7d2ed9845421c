"""Chat Completions, with the rules of OpenAI and of the strictest compatible servers."""

import json
import re

from tests.emulators.models.api import NAME, ModelApi, deltas, json_object, require, whole
from tests.emulators.models.steps import End, Failure, Finish

OPENAI_OVERFLOW = Failure(400, "Your input is too large.", "context_length_exceeded")


def openai_error(failure):
    kind = "server_error" if failure.status >= 500 else "invalid_request_error"
    code = failure.code or {429: "rate_limit_exceeded"}.get(failure.status)
    return {"error": {"message": failure.message, "type": kind, "param": None, "code": code}}


class ChatWriter:
    def __init__(self, api, request, tokens):
        self.api, self.body, self.tokens = api, request.body, tokens
        self.calls = 0
        self.reasoning = ""
        self.unreported = 0
        """Tokens of output that `completion_tokens` leaves out."""

    def chunk(self, delta, finish_reason=None):
        choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
        return {
            "id": "chatcmpl-1",
            "object": "chat.completion.chunk",
            "created": 1,
            "model": self.body["model"],
            "choices": [choice],
        }

    def start(self):
        yield self.chunk({"role": "assistant", "content": ""})

    def text(self, part):
        return deltas(part, lambda text: self.chunk({"content": text}))

    def thought(self, part):
        self.reasoning += whole(part)
        return deltas(part, lambda text: self.chunk({self.api.reasoning_field: text}))

    def call_id(self):
        return f"call_{next(self.api.serial)}"

    def call_fields(self, part, index):
        return {}

    def call(self, part):
        index, self.calls = self.calls, self.calls + 1
        id_ = self.call_id() if part.id is None else part.id
        function = {"name": part.name, "arguments": ""}
        head = {"index": index, "id": id_, "type": "function", "function": function}
        head |= self.call_fields(part, index)
        if self.reasoning and part.id is None:
            self.api.owed[self.body["model"], id_] = self.reasoning
        yield self.chunk({"tool_calls": [head]})
        for text in part.chunks:
            yield self.chunk({"tool_calls": [{"index": index, "function": {"arguments": text}}]})

    def failure(self, failure):
        return openai_error(failure)

    def last_chunk(self, how):
        usual = "tool_calls" if self.calls else "stop"
        reason = {End.TRUNCATED: "length", End.REFUSED: "content_filter"}.get(how, usual)
        return self.chunk({}, how.reason if isinstance(how, Finish) else reason)

    def end(self, how):
        yield self.last_chunk(how)
        if self.body.get("stream_options", {}).get("include_usage"):
            usage = {
                "prompt_tokens": self.tokens.prompt,
                "completion_tokens": self.tokens.completion - self.unreported,
                "total_tokens": self.tokens.prompt + self.tokens.completion,
                "prompt_tokens_details": {"cached_tokens": self.tokens.cached},
            }
            if self.api.cost is not None:
                usage["cost"] = self.api.cost
            yield {**self.chunk({}), "choices": [], "usage": usage}
        yield b"data: [DONE]\n\n"


class ChatApi(ModelApi):
    path = "/v1/chat/completions"
    fields = frozenset(
        [
            "model",
            "messages",
            "tools",
            "tool_choice",
            "stream",
            "stream_options",
            "max_tokens",
            "max_completion_tokens",
            "temperature",
            "top_p",
            "seed",
            "reasoning_effort",
            "prompt_cache_key",
        ]
    )
    answer_fields = frozenset(["role", "content", "tool_calls"])
    text_fields = frozenset(["type", "text"])
    call_fields = frozenset(["id", "type", "function"])
    overflow = OPENAI_OVERFLOW
    error = staticmethod(openai_error)
    Writer = ChatWriter

    def __init__(self, model="test-model"):
        super().__init__(model)
        self.reasoning_field = "reasoning_content"
        self.cost = None
        """What to report as each answer's cost, as routers do."""
        self.owed = {}

    def settings(self):
        return {"base_url": f"{self.url}/v1"}

    def units(self, body):
        return [body.get("tools"), *body["messages"]]

    def read(self, request):
        require(request.body.get("tools") != [], "'tools' must not be empty.")
        request.tools = [tool["function"]["name"] for tool in request.body.get("tools", ())]
        unanswered, seen, previous = [], set(), None
        for message in request.body["messages"]:
            role, text = message["role"], self._text(message, request)
            if role == "system":
                require(previous is None, "The system message must come first.")
                request.system = text
            elif role == "tool":
                require(message["tool_call_id"] in unanswered, "A result must answer a call.")
                unanswered.remove(message["tool_call_id"])
            else:
                require(role in ("user", "assistant"), f"Invalid role: {role}")
                require(not unanswered, f"These calls have no result: {unanswered}")
                require(not role == previous == "user", "Roles must alternate.")
                unanswered = self._read_calls(message, request, seen)
            if role != "system":
                request.messages.append((role, text))
            previous = role
        require(not unanswered, f"These calls have no result: {unanswered}")

    def _text(self, message, request):
        content = message.get("content") or ""
        if isinstance(content, str):
            require(content.strip() or message.get("tool_calls"), "A message must not be empty.")
            return content
        for part in content:
            self.read_part(part, message["role"], request)
        return "".join(part.get("text", "") for part in content)

    def read_part(self, part, role, request):
        if part["type"] == "image_url":
            require(role == "user", "Only user messages may hold images.")
            request.add_image_url(part["image_url"]["url"])
        else:
            require(part["text"].strip(), "A text part must not be empty.")
            require(part.keys() <= self.text_fields, f"Unknown field in a text part: {part}")

    def check_answer(self, message, request):
        """A service's own rules for an assistant message in the history."""

    def _read_calls(self, message, request, seen):
        if message["role"] == "assistant":
            self.check_answer(message, request)
        known = self.answer_fields | {self.reasoning_field}
        require(message.keys() <= known, f"Unknown field: {message.keys() - known}")
        require(message.get("tool_calls") != [], "'tool_calls' must not be empty.")
        model, reasoning = request.body["model"], message.get(self.reasoning_field)
        request.reasoning += [reasoning] if reasoning else []
        calls = message.get("tool_calls", ())
        for call in calls:
            id_, name, arguments = call["id"], *map(call["function"].get, ("name", "arguments"))
            require(re.fullmatch(r"[\w-]{1,40}", id_, re.ASCII), f"Invalid call id: {id_!r}")
            require(id_ not in seen, f"Duplicate call id: {id_}")
            require(NAME.fullmatch(name), f"Invalid function name: {name!r}")
            require(json_object(arguments), f"Arguments are not a JSON object: {arguments!r}")
            owed = self.owed.get((model, id_), reasoning)
            require(owed == reasoning, "The reasoning of a tool call must be passed back.")
            require(call.keys() <= self.call_fields, f"Unknown field in a call: {call}")
            seen.add(id_)
            request.calls.append((name, json.loads(arguments)))
        return [call["id"] for call in calls]
