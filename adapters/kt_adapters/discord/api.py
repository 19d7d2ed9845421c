"""The SDK's HTTP client, bound to one account and making one try at each request."""

import asyncio
import logging
import time
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable, Sequence
from email.utils import parsedate_to_datetime
from typing import Any, TypeVar

import aiohttp
import discord
from discord.http import HTTPClient, Route, json_or_text

from kt_adapters.discord import failures
from kt_adapters.discord.settings import DiscordSettings
from kt_adapters.errors import RateLimited, Refused, Unreachable
from kt_adapters.util import backoff

log = logging.getLogger(__name__)
T = TypeVar("T")

PAGE = 100
"""The most messages that one request for history returns."""

_TIMEOUT = aiohttp.ClientTimeout(total=300, connect=15, sock_read=30)


def snowflake(seconds: float) -> int:
    """The lowest id that Discord could give out at a Unix time."""
    return max(0, int(seconds * 1000) - discord.utils.DISCORD_EPOCH) << 22


class Api(HTTPClient):
    """Makes one account's calls, by replacing the SDK's `request` and `ws_connect`.

    The SDK's versions take their URL from a process-wide global, wait out a 429 and post again
    after a 5xx. Ours raise the contract's errors instead, and need no login first.
    """

    def __init__(self, settings: DiscordSettings, proxying: aiohttp.ClientMiddlewareType) -> None:
        super().__init__(loop=discord.utils.MISSING)
        self.token = settings.token.get_secret_value()
        self._url = settings.api_url
        self._proxying = proxying
        self._pool: aiohttp.ClientSession | None = None
        self._socket: aiohttp.ClientWebSocketResponse | None = None
        self._bot_id: int | None = None
        self._clock_offset = time.time() - time.monotonic()

    def now(self) -> float:
        """Discord's time, less up to a second. Its ids follow that, whatever our clock says."""
        return time.monotonic() + self._clock_offset

    async def bot_id(self) -> int:
        if self._bot_id is None:
            self._bot_id = int((await self.request(Route("GET", "/users/@me")))["id"])
        return self._bot_id

    async def request(
        self,
        route: Route,
        *,
        files: Sequence[discord.File] | None = None,
        form: Iterable[dict[str, Any]] | None = None,
        **kwargs: Any,
    ) -> Any:
        data = None
        if form:
            data = aiohttp.FormData(quote_fields=False)  # Discord wants `files[0]` unescaped
            for field in form:
                data.add_field(**field)
        try:
            async with self._session().request(
                route.method,
                self._url + route.url.removeprefix(Route.BASE),
                headers={"Authorization": f"Bot {self.token}"},
                params=kwargs.get("params"),
                json=kwargs.get("json"),
                data=data,
            ) as response:
                body = await json_or_text(response)
        except (aiohttp.ClientError, OSError) as error:
            raise failures.from_transport(error, route.method) from None
        if not response.ok:
            raise failures.from_response(response, body)
        if isinstance(body, str) and response.status != 204:
            raise failures.unanswered("the answer from `api_url` is not JSON", route.method)
        if date := response.headers.get("Date"):
            self._clock_offset = parsedate_to_datetime(date).timestamp() - time.monotonic()
        return body

    async def stream(self, url: str) -> AsyncGenerator[bytes, None]:
        """Download a file from the CDN, without sending it the token."""
        try:
            async with self._session().get(url) as response:
                if not response.ok:
                    passing = response.status == 429 or response.status >= 500
                    kind = Unreachable if passing else Refused
                    raise kind(f"Discord's CDN answered {response.status}")
                async for piece in response.content.iter_chunked(2**16):
                    yield piece
        except (aiohttp.ClientError, OSError) as error:
            raise failures.from_transport(error, "GET") from None

    async def ws_connect(self, url: str, *, compress: int = 0) -> aiohttp.ClientWebSocketResponse:
        self._socket = await self._session().ws_connect(
            url, max_msg_size=0, autoclose=False, timeout=aiohttp.ClientWSTimeout(ws_close=2)
        )
        return self._socket

    async def ws_close(self, code: int) -> None:
        """Close the latest socket, which the SDK loses hold of if its handshake is cut short."""
        if self._socket:
            await self._socket.close(code=code)

    async def close(self) -> None:
        if self._pool:
            await self._pool.close()
            self._pool = None

    def _session(self) -> aiohttp.ClientSession:
        self._pool = self._pool or aiohttp.ClientSession(
            headers={"User-Agent": self.user_agent},
            timeout=_TIMEOUT,
            cookie_jar=aiohttp.DummyCookieJar(),
            middlewares=[self._proxying],
        )
        return self._pool


async def read_with_retries(read: Callable[[], Awaitable[T]]) -> T | None:
    """Make a read that listening depends on. None means that Discord refuses it.

    Giving up would cost a new session, of which there are 1000 a day, and it would need the
    same read.
    """
    failures_so_far = 0
    while True:
        try:
            return await read()
        except Refused as refusal:
            log.debug("Discord refused a read: %s", refusal)
            return None
        except RateLimited as limit:
            await asyncio.sleep(limit.retry_after)
        except Unreachable as error:
            pause = backoff(failures_so_far, 0.25, 60)
            log.warning("A read will be tried again in %g s: %s", pause, error)
            await asyncio.sleep(pause)
            failures_so_far += 1
