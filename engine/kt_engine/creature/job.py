"""A background job is a child session whose model makes one call and passes the result on.

Being a session, it is stored, resumed and stopped like any other.
"""

import json
from collections.abc import AsyncGenerator

from kt_engine.models.messages import AssistantMessage, CallId, ToolCall, ToolMessage
from kt_engine.models.model import Completion, Delta, ModelRequest


class JobModel:
    async def stream(self, request: ModelRequest) -> AsyncGenerator[Delta, None]:
        last = request.messages[-1]
        if isinstance(last, ToolMessage):
            text = last.text.strip() or "(no output)"
            message = AssistantMessage(f"It failed. {text}" if last.is_error else text)
        else:
            order = json.loads(last.text)
            call = ToolCall(CallId("job"), order["name"], json.dumps(order["arguments"]))
            message = AssistantMessage(calls=(call,))
        yield Completion(message, model="")

    async def close(self) -> None:
        pass
