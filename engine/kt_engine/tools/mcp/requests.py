"""One call's request to a server, with any questions that the server has on the way.

From protocol 2026-07-28 on, a server ends the request in order to ask, and is sent another with
the answers. The turn is suspended in between, and its log holds all that is needed to go on. An
older server asks while the request is open, so the turn must stay on this connection and wait.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

import mcp_types as types
from mcp.client import MCPMessage, SendNext
from pydantic import BaseModel

from kt_engine.tools.mcp.elicitation import FormFiller, UnansweredError
from kt_engine.tools.mcp.settings import ServerSettings
from kt_engine.tools.tool import ToolContext, ToolError, Wait

Send = Callable[[types.InputResponses | None, str | None], Awaitable[types.CallToolResult]]
"""Sends the request, with the answers to the server's last questions and its state from then."""

UNKNOWN = "It may or may not have taken effect, and was not sent again."
_IN_PLACE, _FORMS = "mcp question", "mcp forms "
_CANCEL = types.ElicitResult(action="cancel")
_current: ContextVar["Request"] = ContextVar("request")


class _Forms(BaseModel):
    """What a suspended call keeps. It is stored: add fields only with defaults."""

    forms: dict[str, types.ElicitRequestFormParams]
    request_state: str | None
    answers: list[str | None] = []


class _FormsNeededError(Exception):
    def __init__(self, forms: _Forms) -> None:
        self.forms = forms


class _SuspendError(Exception):
    def __init__(self, wait: Wait) -> None:
        self.wait = wait


async def raise_for_forms(message: MCPMessage[Any], send: SendNext) -> dict[str, Any]:
    """Client middleware. The SDK would wait for the answers with the call still running."""
    result = await send(message)
    if result.get("resultType") == "input_required":
        needed = types.InputRequiredResult.model_validate(result)
        asked = {key: request.params for key, request in (needed.input_requests or {}).items()}
        forms = {k: v for k, v in asked.items() if isinstance(v, types.ElicitRequestFormParams)}
        if forms and len(forms) == len(asked):
            raise _FormsNeededError(_Forms(forms=forms, request_state=needed.request_state))
    return result


class Request:
    """Sends one call, and has the person whom it is for answer the server's questions."""

    def __init__(self, settings: ServerSettings, context: ToolContext, send: Send) -> None:
        self.is_asking = False
        self._settings = settings
        self._context = context
        self._send = send
        self._asked: asyncio.Future[types.ElicitRequestFormParams] = asyncio.Future()
        self._answered: asyncio.Future[types.ElicitResult] = asyncio.Future()

    async def run(self) -> types.CallToolResult | Wait:
        """Raises `TimeoutError` if the server is too slow. A person's time does not count."""
        waited, needed = self._context.waited, None
        if waited and waited.state == _IN_PLACE:
            raise ToolError(f"A restart cut this call off while it waited for an answer. {UNKNOWN}")
        if waited and waited.state.startswith(_FORMS):
            needed = _Forms.model_validate_json(waited.state.removeprefix(_FORMS))
            needed.answers.append(waited.words)
        while True:
            try:
                responses = await self._replay(needed) if needed else None
                return await self._exchange(responses, needed.request_state if needed else None)
            except _FormsNeededError as error:
                needed = error.forms
            except _SuspendError as error:
                return error.wait

    async def _replay(self, needed: _Forms) -> types.InputResponses:
        """Goes through the forms with the answers so far, up to a question that has none."""
        answers = list(needed.answers)

        async def ask(wait: Wait) -> str | None:
            if answers:
                return answers.pop(0)
            raise _SuspendError(replace(wait, state=_FORMS + needed.model_dump_json(by_alias=True)))

        interview = FormFiller(self._settings.name, self._context, ask)
        return {key: await interview.fill_in(form) for key, form in needed.forms.items()}

    async def _exchange(
        self, responses: types.InputResponses | None, state: str | None
    ) -> types.CallToolResult:
        """The questions are put by the call's own task, since only that may use the journal."""

        async def send() -> types.CallToolResult:
            _current.set(self)
            return await self._send(responses, state)

        async def ask(wait: Wait) -> str | None:
            in_place = self._context.engine.wait
            assert in_place, "only a turn has someone to ask"
            return (await in_place(replace(wait, state=_IN_PLACE), sending)).words

        sending, notes = asyncio.create_task(send()), []
        interview = FormFiller(self._settings.name, self._context, ask)
        try:
            while not sending.done():
                either: list[asyncio.Future[Any]] = [sending, self._asked]
                async with asyncio.timeout(self._settings.timeout):
                    await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
                if self._asked.done():
                    try:
                        self._reply(await interview.fill_in(self._asked.result()))
                    except UnansweredError as error:
                        notes.append(types.TextContent(text=f"[{error}]"))
                        self._reply(_CANCEL)
        finally:
            self._reply(_CANCEL)
            sending.cancel()
        result = sending.result()
        return result.model_copy(update={"content": [*result.content, *notes]})

    async def elicit(self, form: types.ElicitRequestFormParams) -> types.ElicitResult:
        self.is_asking = True
        self._asked.set_result(form)
        return await asyncio.shield(self._answered)

    def _reply(self, result: types.ElicitResult) -> None:
        self._answered.set_result(result)
        self.is_asking, self._asked, self._answered = False, asyncio.Future(), asyncio.Future()


async def elicit(under_way: set[Request], form: types.ElicitRequestParams) -> types.ElicitResult:
    """Passes an older server's question to its call. If that is in doubt, no one is asked.

    Only on streamable HTTP does a question arrive in the context of the request that caused it.
    """
    known = _current.get(None)
    candidates = [each for each in under_way if not each.is_asking and known in (None, each)]
    if len(candidates) != 1 or not isinstance(form, types.ElicitRequestFormParams):
        return _CANCEL
    return await candidates[0].elicit(form)
