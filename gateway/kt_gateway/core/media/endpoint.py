"""One call to an OpenAI-compatible service for audio or images."""

from contextlib import suppress
from typing import Any, TypeVar

import aiohttp
from pydantic import BaseModel, NonNegativeFloat, NonNegativeInt, ValidationError

from kt_engine.errors import KTError
from kt_engine.models.metering import require_funds
from kt_engine.util.proxies import through_proxy
from kt_engine.util.streams import read_bounded
from kt_engine.util.text import redact
from kt_gateway.config.media import Endpoint

_LARGEST_ANSWER = 48 * 2**20
_LONGEST_REASON = 300

Answer = TypeVar("Answer", bound=BaseModel)


class EndpointError(KTError):
    """The message says what the service did, and names neither its address nor its key."""

    def __init__(self, what: str, status: int | None = None) -> None:
        super().__init__(redact(what))
        self.status = status


class ReportedUsage(BaseModel):
    """A service gives some of these, or none."""

    input_tokens: NonNegativeInt | None = None
    output_tokens: NonNegativeInt | None = None
    seconds: NonNegativeFloat | None = None


class _Problem(BaseModel):
    message: str


class _Failure(BaseModel):
    error: _Problem


async def post(endpoint: Endpoint, path: str, **body: Any) -> bytes:
    """Raises `Refusal`, and makes no call, if the payer's budget is used up."""
    await require_funds()
    url, key = f"{endpoint.base_url.rstrip('/')}/{path}", endpoint.api_key
    headers = {"Authorization": f"Bearer {key.get_secret_value()}"} if key else {}
    timeout = aiohttp.ClientTimeout(total=endpoint.timeout)
    try:
        async with (
            aiohttp.ClientSession(timeout=timeout, middlewares=[through_proxy]) as http,
            http.post(url, headers=headers, **body) as response,
        ):
            answer = await read_bounded(response.content.iter_any(), _LARGEST_ANSWER)
    except TimeoutError:
        raise EndpointError(f"it did not answer within {endpoint.timeout:g} s") from None
    except (aiohttp.ClientError, ValueError) as error:
        raise EndpointError(f"it cannot be reached ({type(error).__name__})") from None
    if len(answer) > _LARGEST_ANSWER:
        raise EndpointError(f"its answer is over {_LARGEST_ANSWER // 2**20} MB")
    if not response.ok:
        raise EndpointError(_refusal(response.status, answer), response.status)
    return answer


def parsed(answer: bytes, kind: type[Answer]) -> Answer:
    try:
        return kind.model_validate_json(answer)
    except ValidationError:
        raise EndpointError("its answer is not in OpenAI's format") from None


def _refusal(status: int, answer: bytes) -> str:
    if status != 401:  # That answer may quote a part of the key.
        with suppress(ValidationError):
            reason = redact(_Failure.model_validate_json(answer).error.message)
            return f"it answered {status}: {reason[:_LONGEST_REASON].rstrip('.')}"
    return f"it answered {status}"
