"""Gets an answer of a given Python type out of any model."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any, Generic, TypeVar

from pydantic import PydanticUserError, TypeAdapter, ValidationError

from kt_engine.config.faults import describe
from kt_engine.errors import InvalidRequestError, TurnError
from kt_engine.library.results import TurnResult
from kt_engine.models import json_output
from kt_engine.session.inputs import Message

T = TypeVar("T")

Ask = Callable[[Message, float | None], Awaitable[TurnResult[Any]]]
"""Takes a turn on a message, within a time."""


class OutputError(TurnError):
    """The model gave no answer of the type asked for, though told what was wrong."""

    def __init__(self, result: TurnResult[Any]) -> None:
        super().__init__(result.error)
        self.result = result


class OutputType(Generic[T]):
    """Asks a model for JSON of one type, and parses its answer."""

    def __init__(self, kind: type[T]) -> None:
        try:
            self._adapter = TypeAdapter(kind)
            self._schema = self._adapter.json_schema()
        except PydanticUserError as error:
            cause = str(error).partition("\n")[0]
            raise InvalidRequestError(f"`output_type` has no JSON schema: {cause}") from error

    def request(self, content: str) -> str:
        return f"{content}\n\n{json_output.request_for(self._schema)}"

    def correction(self, content: str, faults: str) -> str:
        """It quotes the request, since the turns of other calls may have come in between."""
        return self.request(json_output.correction(faults, "The request was", content))

    def parse(self, answer: str) -> T:
        """Raises `ValueError`, in words for the model."""
        return json_output.parse(answer, self._schema, self._validate)

    def _validate(self, text: str) -> T:
        try:
            return self._adapter.validate_json(text)
        except ValidationError as error:
            raise ValueError(describe(error.errors()[: json_output.MOST_FAULTS])) from None


async def ask_for(
    kind: type[T], ask: Ask, first: Message, timeout: float | None, retries: int
) -> TurnResult[T | None]:
    """The last turn's result, with the calls, usage and time of them all. Or `OutputError`."""
    wanted = OutputType(kind)
    message = replace(first, text=wanted.request(first.text))
    total: TurnResult[Any] = TurnResult("ok")
    for _ in range(max(retries, 0) + 1):
        turn = await ask(message, None if timeout is None else timeout - total.duration_s)
        total = replace(
            turn,
            error=f"no answer in {timeout} s" if turn.status == "timeout" else turn.error,
            tool_calls=total.tool_calls + turn.tool_calls,
            activities=total.activities + turn.activities,
            usage=total.usage + turn.usage,
            duration_s=total.duration_s + turn.duration_s,
        )
        if not turn.ok:
            return total
        try:
            return replace(total, output=wanted.parse(turn.answer))
        except ValueError as error:
            faults = str(error)
        message = replace(first, text=wanted.correction(first.text, faults), images=())
    raise OutputError(replace(total, status="error", error=f"the answer does not fit: {faults}"))
