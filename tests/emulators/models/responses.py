"""OpenAI's Responses API, for a client that stores nothing there."""

import base64
import itertools
import json

from tests.emulators.models.api import NAME, ModelApi, deltas, digest, json_object, require, whole
from tests.emulators.models.chat import OPENAI_OVERFLOW, openai_error
from tests.emulators.models.steps import End, Finish

_DELTA_FIELDS = {
    "output_text.delta": {"content_index": 0, "logprobs": []},
    "reasoning_summary_text.delta": {"summary_index": 0},
    "function_call_arguments.delta": {},
}


def _sealed(model, id_, thought):
    return f"{base64.b64encode(thought.encode()).decode()}.{digest(model, id_, thought)}"


class ResponsesWriter:
    def __init__(self, api, request, tokens):
        self.api, self.model, self.tokens = api, request.body["model"], tokens
        self.body, self.output, self.numbers = request.body, [], itertools.count()

    def event(self, kind, **fields):
        return {"type": f"response.{kind}", "sequence_number": next(self.numbers), **fields}

    def response(self, status, **fields):
        return {
            "id": "resp_1",
            "object": "response",
            "created_at": 1,
            "status": status,
            "model": self.model,
            "error": None,
            "incomplete_details": None,
            "instructions": self.body.get("instructions"),
            "tools": self.body.get("tools", []),
            "tool_choice": "auto",
            "parallel_tool_calls": True,
            "temperature": self.body.get("temperature", 1),
            "top_p": 1,
            "metadata": {},
            "output": list(self.output),
            **fields,
        }

    def item(self, prefix, part, delta, opened, closed):
        """One output item. `closed` gives what it has gained by its end, from its id."""
        id_, index = f"{prefix}_{next(self.api.serial)}", len(self.output)
        if self.output and self.output[-1]["type"] == "reasoning":
            self.api.follows[id_] = self.output[-1]["id"]
        item = {"id": id_, "status": "in_progress", **opened}
        yield self.event("output_item.added", output_index=index, item=item)
        place = {"item_id": id_, "output_index": index, **_DELTA_FIELDS[delta]}
        yield from deltas(part, lambda text: self.event(delta, delta=text, **place))
        self.output.append({**item, "status": "completed", **closed(id_)})
        yield self.event("output_item.done", output_index=index, item=self.output[-1])

    def start(self):
        yield self.event("created", response=self.response("in_progress"))

    def text(self, part):
        opened = {"type": "message", "role": "assistant", "content": [], "phase": part.phase}
        content = [{"type": "output_text", "text": whole(part), "annotations": [], "logprobs": []}]
        return self.item("msg", part, "output_text.delta", opened, lambda _: {"content": content})

    def thought(self, part):
        return self.item(
            "rs",
            part,
            "reasoning_summary_text.delta",
            {"type": "reasoning", "summary": []},
            lambda id_: {"encrypted_content": _sealed(self.model, id_, whole(part))},
        )

    def call(self, part):
        id_ = f"call_{next(self.api.serial)}" if part.id is None else part.id
        return self.item(
            "fc",
            part,
            "function_call_arguments.delta",
            {"type": "function_call", "call_id": id_, "name": part.name, "arguments": ""},
            lambda _: {"arguments": part.arguments},
        )

    def failure(self, failure):
        error = openai_error(failure)["error"]
        code = error["code"] or ("server_error" if failure.status >= 500 else "invalid_prompt")
        response = self.response("failed", error={"code": code, "message": failure.message})
        return self.event("failed", response=response)

    def end(self, how):
        reason = {End.TRUNCATED: "max_output_tokens", End.REFUSED: "content_filter"}.get(how)
        reason = how.reason if isinstance(how, Finish) else reason
        status = "incomplete" if reason else "completed"
        usage = {
            "input_tokens": self.tokens.prompt,
            "input_tokens_details": {"cached_tokens": self.tokens.cached, "cache_write_tokens": 0},
            "output_tokens": self.tokens.completion,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": self.tokens.prompt + self.tokens.completion,
        }
        details = reason and {"reason": reason}
        response = self.response(status, incomplete_details=details, usage=usage)
        yield self.event(status, response=response)


class ResponsesApi(ModelApi):
    path = "/v1/responses"
    fields = frozenset(
        [
            "model",
            "input",
            "instructions",
            "tools",
            "tool_choice",
            "stream",
            "store",
            "include",
            "max_output_tokens",
            "temperature",
            "top_p",
            "reasoning",
            "prompt_cache_key",
        ]
    )
    overflow = OPENAI_OVERFLOW
    error = staticmethod(openai_error)
    Writer = ResponsesWriter

    def __init__(self, model="test-model"):
        super().__init__(model)
        self.follows = {}
        """An item's id, and that of the reasoning which led to it."""

    def settings(self):
        return {"base_url": f"{self.url}/v1", "api": "responses"}

    def units(self, body):
        return [body.get("tools"), body.get("instructions"), *body["input"]]

    def read(self, request):
        body = request.body
        require(len(body.get("prompt_cache_key", "")) <= 64, "prompt_cache_key is too long.")
        request.system = body.get("instructions", "")
        request.tools = [tool["name"] for tool in body.get("tools", ())]
        items, unanswered, seen = body["input"], set(), set()
        for before, item, after in zip([{}, *items], items, [*items[1:], {}], strict=False):
            if needed := self.follows.get(item.get("id")):
                require(before.get("id") == needed, f"{item['id']} lacks its reasoning item.")
            match item["type"]:
                case "message":
                    self._read_message(item, request)
                case "reasoning":
                    led_on = after.get("role") == "assistant" or "arguments" in after
                    require(led_on or "summary" in after, "Reasoning lacks its following item.")
                    self._read_reasoning(item, request)
                case "function_call":
                    require(item["call_id"] not in seen, f"Duplicate call id: {item['call_id']}")
                    seen.add(item["call_id"])
                    unanswered.add(item["call_id"])
                    self._read_call(item, request)
                case kind:
                    require(kind == "function_call_output", f"Invalid item type: {kind}")
                    require(item["call_id"] in unanswered, "No tool call found for this output.")
                    unanswered.remove(item["call_id"])
                    request.messages.append(("tool", _text(item["output"], "input", request)))
        require(not unanswered, f"No tool output found for: {unanswered}")

    def _read_message(self, item, request):
        require(item["role"] in ("user", "assistant"), f"Invalid role: {item['role']}")
        if item["role"] == "user":
            request.messages.append(("user", _text(item["content"], "input", request)))
        else:
            if not isinstance(item["content"], str):
                require({"id", "status"} <= item.keys(), "An output message needs id and status.")
                for part in item["content"]:
                    require({"annotations", "logprobs"} <= part.keys(), f"Incomplete part: {part}")
            _add_assistant(request, _text(item["content"], "output", request))

    def _read_reasoning(self, item, request):
        require("status" not in item and "summary" in item, "Malformed reasoning item.")
        require(item.get("encrypted_content"), "Items are not persisted when `store` is false.")
        thought = base64.b64decode(item["encrypted_content"].partition(".")[0]).decode()
        genuine = item["encrypted_content"] == _sealed(request.body["model"], item["id"], thought)
        require(genuine, "The encrypted content could not be verified.")
        request.reasoning.append(thought)

    def _read_call(self, item, request):
        require(NAME.fullmatch(item["call_id"]), f"Invalid call id: {item['call_id']!r}")
        require(item.get("id", "fc_").startswith("fc_"), "A call's item id must begin with fc_.")
        require(NAME.fullmatch(item["name"]), f"Invalid function name: {item['name']!r}")
        require(json_object(item["arguments"]), "Arguments are not a JSON object.")
        request.calls.append((item["name"], json.loads(item["arguments"])))
        _add_assistant(request, "")


def _add_assistant(request, text):
    """The items of one answer are recorded as one message, as the other APIs have it."""
    if request.messages and request.messages[-1][0] == "assistant":
        text = "\n\n".join(filter(None, (request.messages.pop()[1], text)))
    request.messages.append(("assistant", text))


def _text(content, side, request):
    require(content, "A message must not be empty.")
    if isinstance(content, str):
        return content
    for part in content:
        if part["type"] == f"{side}_image":
            request.add_image_url(part["image_url"])
        else:
            require(part["type"] == f"{side}_text" and part["text"], f"Invalid part: {part}")
    return "".join(part.get("text", "") for part in content)
