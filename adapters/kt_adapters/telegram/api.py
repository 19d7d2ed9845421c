"""The SDK's `Bot` on aiohttp. Every call through it raises the contract's errors, not the SDK's.

This is the only module that may use private names of python-telegram-bot.
"""

import logging
from collections.abc import AsyncGenerator
from typing import Any

import aiohttp
from telegram import Bot
from telegram.request import BaseRequest, RequestData

from kt_adapters.errors import Refused, Uncertain, Unreachable
from kt_adapters.telegram import failures
from kt_adapters.telegram.settings import TelegramSettings

_CONNECT_TIMEOUT = 10.0

# At DEBUG the SDK logs every argument: what people wrote, and the webhook's secret.
logging.getLogger("telegram.Bot").setLevel(logging.INFO)


class Transport(BaseRequest):
    """Holds the token and adds it to each URL. The SDK, which would print it, never learns it."""

    def __init__(self, settings: TelegramSettings, proxying: aiohttp.ClientMiddlewareType) -> None:
        self._settings = settings
        self._proxying = proxying
        self._root = str(settings.api_url).rstrip("/")
        self._token = settings.token.get_secret_value()
        self._session: aiohttp.ClientSession | None = None

    @property
    def read_timeout(self) -> float:
        return self._settings.request_timeout

    async def initialize(self) -> None:
        """The session opens at its first use, so that sending needs no start-up."""

    async def shutdown(self) -> None:
        session, self._session = self._session, None
        if session:
            await session.close()

    async def do_request(
        self,
        url: str,
        method: str,
        request_data: RequestData | None = None,
        read_timeout: object = None,
        write_timeout: object = None,
        connect_timeout: object = None,
        pool_timeout: object = None,
    ) -> tuple[int, bytes]:
        seconds = read_timeout if isinstance(read_timeout, int | float) else self.read_timeout
        # Connecting has the shorter deadline, so that its failure is known for what it is.
        timeout = aiohttp.ClientTimeout(total=seconds, connect=min(seconds / 2, _CONNECT_TIMEOUT))
        try:
            async with self._open().request(
                method,
                f"{self._root}/bot{self._token}{url}",
                data=_body(request_data) if request_data else None,
                timeout=timeout,
                allow_redirects=False,
            ) as response:
                return response.status, await response.read()
        except (aiohttp.ClientError, OSError) as error:
            failure = failures.from_transport(error)
        raise failure  # Raised outside `except`, it is not chained to an error with the URL.

    async def _request_wrapper(self, url: str, *args: Any, **options: Any) -> bytes:
        # The SDK's own version drops the status, and quotes error pages, which quote the URL.
        status, body = await self.do_request(url, *args, **options)
        if status == 200:
            return body
        text = body.decode(errors="replace").replace(self._token.partition(":")[2], "***")
        raise failures.from_response(url.lstrip("/"), status, text)

    @staticmethod
    def parse_json_payload(payload: bytes) -> dict[str, Any]:
        answer = failures.json_object(payload.decode(errors="replace"))
        if "result" in answer:
            return answer
        raise Uncertain("the answer did not come from a Bot API server. Check `api_url`")

    async def stream_file(self, path: str) -> AsyncGenerator[bytes, None]:
        url = f"{self._root}/file/bot{self._token}/{path.lstrip('/')}"
        timeout = aiohttp.ClientTimeout(connect=_CONNECT_TIMEOUT, sock_read=self.read_timeout)
        try:
            async with self._open().get(url, timeout=timeout) as response:
                if response.status != 200:
                    kind = Unreachable if response.status >= 500 else Refused
                    raise kind(f"Telegram answered a download with {response.status}")
                async for piece in response.content.iter_any():
                    yield piece
                return
        except (aiohttp.ClientError, OSError) as error:
            cause = str(failures.from_transport(error))
        raise Unreachable(cause)

    def _open(self) -> aiohttp.ClientSession:
        if self._session is None:
            self._session = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0),
                cookie_jar=aiohttp.DummyCookieJar(),
                middlewares=[self._proxying],
            )
        return self._session


def _body(data: RequestData) -> aiohttp.FormData | aiohttp.BytesPayload:
    if not data.contains_files:
        encoded = data.url_encoded_parameters({"errors": "replace"}).encode()
        return aiohttp.BytesPayload(encoded, content_type="application/x-www-form-urlencoded")
    form = aiohttp.FormData(data.json_parameters, quote_fields=False)
    for field, (name, content, mime) in data.multipart_data.items():
        form.add_field(field, content, filename=name, content_type=mime)
    return form


class Api(Bot):
    """The SDK's `Bot` on our transport, with two calls that skip the SDK's parsing."""

    def __init__(self, transport: Transport) -> None:
        super().__init__(
            token="kept by the transport",
            base_url=lambda _: "",
            base_file_url=lambda _: "",
            request=transport,
            get_updates_request=transport,
        )

    async def get_raw_updates(self, deadline: float, **arguments: object) -> list[dict[str, Any]]:
        """`get_updates` parses a batch as a whole, so one bad update would block all for a day."""
        updates: list[dict[str, Any]] = await self._post(
            "getUpdates", arguments, read_timeout=deadline
        )
        return updates

    async def post_raw(self, method: str, **arguments: object) -> Any:
        """The typed methods build a `Message` of the answer, which doubles the cost of a call."""
        return await self._post(method, arguments)
