"""Calls to the homeserver: one try each, with failures raised as the contract's errors."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any
from urllib.parse import quote

import aiohttp

import kt_adapters as ka
from kt_adapters.matrix.settings import MatrixSettings
from kt_adapters.matrix.store import Store
from kt_adapters.util import NEVER_CONNECTED

Json = dict[str, Any]
DEVICE_NAME = "kt-gateway"
_TIMEOUT = aiohttp.ClientTimeout(connect=15, sock_read=90)


def path(template: str, *ids: str) -> str:
    return template.format(*(quote(each, safe="") for each in ids))


class Api:
    """The client-server API, as one user."""

    def __init__(self, setup: ka.Setup[MatrixSettings]) -> None:
        self.setup, self.settings = setup, setup.settings
        self.user = ka.UserId(setup.settings.user)
        self.token: str | None = None
        """While this is None, a call takes the token that the account's node has stored."""
        self._http: aiohttp.ClientSession | None = None

    async def get(self, path: str, **query: str | int | None) -> Any:
        given = {name: value for name, value in query.items() if value is not None}
        return await self.call("GET", path, params=given)

    async def post(self, path: str, **body: object) -> Any:
        return await self.call("POST", path, json=body)

    async def call(self, method: str, path: str, **options: Any) -> Any:
        async with self.request(method, path, **options) as response:
            return await response.json()

    @asynccontextmanager
    async def request(
        self, method: str, path: str, **options: Any
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """A path with no leading slash is under `/client/v3/`."""
        if self.token is None:
            stored = (await Store.load(self.setup)).values.get("token", "")
            self.token = self.token or stored  # This node may have logged in meanwhile.
        token, proxy = self.token, self.setup.through_proxy
        http = self._http = self._http or aiohttp.ClientSession(middlewares=[proxy])
        root = str(self.settings.homeserver).rstrip("/") + "/_matrix"
        url = root + path if path.startswith("/") else f"{root}/client/v3/{path}"
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        headers |= options.pop("headers", {})
        try:
            async with http.request(method, url, headers=headers, timeout=_TIMEOUT, **options) as r:
                if r.status == 401 and self.token == token:
                    self.token = None  # Another node may have logged in again.
                if not r.ok:
                    raise await _failure(r)
                yield r
        except NEVER_CONNECTED as error:
            raise ka.Unreachable(f"no link to the homeserver: {error}") from error
        except (aiohttp.ClientError, TimeoutError) as error:
            raise ka.Uncertain(f"no answer from the homeserver: {type(error).__name__}") from error

    async def log_in(self, token: str = "") -> str:
        """Returns the device's id. The password is used only if `token` does not work."""
        given, password = self.settings.access_token, self.settings.password
        self.token = given.get_secret_value() if given else token
        try:
            me = await self.get("account/whoami")
        except ka.NeedsOperator:
            if not password:
                raise
            self.token = ""
            me = await self.post(
                "login",
                type="m.login.password",
                identifier={"type": "m.id.user", "user": self.user},
                password=password.get_secret_value(),
                initial_device_display_name=DEVICE_NAME,
            )
            self.token = me["access_token"]
        if me["user_id"] != self.user or "device_id" not in me:
            raise ka.NeedsOperator(f"this is a login of {me['user_id']}. Check `user`")
        return str(me["device_id"])

    async def close(self) -> None:
        if http := self._http:
            self._http = None
            await http.close()


async def _failure(response: aiohttp.ClientResponse) -> ka.AdapterError:
    body: Json = {}
    with suppress(aiohttp.ContentTypeError, ValueError):  # A proxy's error page is not JSON.
        body = await response.json()
    status, called = response.status, response.url.name
    cause = f"the homeserver answered {status}: {body.get('error', response.reason)}"
    if status == 429:
        header = response.headers.get("Retry-After", "")
        wait = body.get("retry_after_ms", 1000 * int(header) if header.isdecimal() else 5000)
        return ka.RateLimited(wait / 1000)
    if status >= 500:
        return ka.Uncertain(cause)
    if status == 401 or called == "login":
        return ka.NeedsOperator(f"{cause}. Check `user`, and `access_token` or `password`")
    return ka.MarkupRefused(cause) if status == 413 else ka.Refused(cause)
