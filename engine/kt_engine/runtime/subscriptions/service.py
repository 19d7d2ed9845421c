"""What a subscription's service must do, and how it is asked."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, TypeVar

import aiohttp
from pydantic import TypeAdapter, ValidationError
from yarl import URL

from kt_engine.models.exchange import Json
from kt_engine.models.faults import disconnected, reported
from kt_engine.models.model import Fault, ModelError
from kt_engine.util.clock import Clock
from kt_engine.util.proxies import through_proxy

T = TypeVar("T")

CLIENT_NAME = "kt-gateway"
SIGN_IN_SECONDS = 900

Show = Callable[[str, str], None]
"""Is given the address for the person to open, and the code to enter there, if there is one."""


@dataclass(frozen=True, slots=True)
class Login:
    access_token: str = field(repr=False)
    refresh_token: str = field(repr=False)
    expires_at: float
    base_url: str
    """The only server that is sent the access token."""
    account: str = ""
    server: str = ""
    """What stood in for the service's own hosts at the sign-in, if anything did."""


@dataclass(frozen=True, slots=True)
class Offer:
    """The model that a service suggests."""

    model: str
    context_window: int | None


class StatusError(ModelError):
    def __init__(self, status: int, body: str, headers: Mapping[str, str]) -> None:
        try:
            error = reported(TypeAdapter(object).validate_json(body), status, headers)
        except ValidationError:
            error = reported("", status, headers)
        super().__init__(error.fault, str(error), error.retry_after)
        self.status = status


@dataclass(frozen=True, slots=True)
class Service(ABC):
    """Its methods raise `ModelError`."""

    server: str = ""
    clock: Clock = field(default_factory=Clock)

    home: ClassVar[str]
    api: ClassVar[Literal["chat", "responses"]]

    @abstractmethod
    async def sign_in(self, show: Show, *, by_code: bool) -> Login: ...

    @abstractmethod
    async def refresh(self, login: Login) -> Login: ...

    @abstractmethod
    async def offer(self, login: Login) -> Offer | None: ...

    @abstractmethod
    def headers(self, login: Login, body: Json) -> dict[str, str]:
        """What a request with this body needs beside the token."""

    def fitted(self, body: Json) -> Json:
        return body

    def at(self, url: str) -> str:
        return self.server.rstrip("/") + URL(url).path.rstrip("/") if self.server else url

    async def get(self, answer: type[T], login: Login, path: str) -> T:
        headers = {"Authorization": f"Bearer {login.access_token}", **self.headers(login, {})}
        return await request(answer, "GET", login.base_url + path, headers=headers)


async def request(answer: type[T], method: str, url: str, **options: Any) -> T:
    """No redirect is followed, since it could take a token to another server."""
    headers = {"Accept": "application/json", "User-Agent": CLIENT_NAME}
    try:
        async with (
            aiohttp.ClientSession(
                headers=headers, timeout=aiohttp.ClientTimeout(30), middlewares=[through_proxy]
            ) as http,
            http.request(method, url, allow_redirects=False, **options) as response,
        ):
            body = await response.text(errors="replace")
    except (aiohttp.ClientError, TimeoutError) as error:
        raise disconnected(error) from None
    if response.status != 200:
        raise StatusError(response.status, body, response.headers)
    try:
        return TypeAdapter(answer).validate_json(body)
    except ValidationError:  # Its text would quote the tokens.
        raise ModelError(Fault.BAD_ANSWER, f"{URL(url).host} gave an unreadable answer") from None


def timed_out() -> ModelError:
    return ModelError(Fault.AUTH, "the sign-in was not finished in time. Run the command again")
