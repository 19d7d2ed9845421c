"""Identifies a caller by token or cookie, and limits how often a secret can be guessed."""

import asyncio
import math
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

from aiohttp import web

from kt_adapters import Rate, UserId
from kt_engine.session.parties import Audience, Principal, PrincipalId
from kt_engine.store.database import Statement
from kt_engine.util.clock import Clock
from kt_engine.util.text import header_text, keep_secret
from kt_gateway.core.rate_limiter import RateLimiter
from kt_gateway.core.services import Services
from kt_gateway.db.data_folder import DataFolder
from kt_gateway.members import admin_password, passwords
from kt_gateway.members.audit import AuditLog
from kt_gateway.members.roster import Roster
from kt_gateway.members.sign_ins import BROWSER_SECONDS, TOKEN_PREFIX, SignIn, SignIns
from kt_gateway.web.server.caller import OPERATOR, Caller, front_end_user
from kt_gateway.web.server.errors import ApiError, wants_json
from kt_gateway.web.server.origins import address_of, host_of, is_our_host

COOKIE_PATH = ""
"""With none, a browser takes the folder of `/login`, which includes a proxy's prefix."""

_BY_PAIR = Rate(10, 600)  # one guesser at one target
_BY_GUESSER = Rate(50, 600)  # more than one target can use up
_BY_TARGET = Rate(100, 3600)  # more than one guesser can use up
_LONGEST_USER = 255
_BROWSERS = {"Edg/": "Edge", "Firefox/": "Firefox", "Chrome/": "Chrome", "Safari/": "Safari"}


class TooManyAttemptsError(ApiError):
    def __init__(self, seconds: float) -> None:
        text = f"too many wrong attempts. Try again in {math.ceil(seconds / 60)} min"
        super().__init__(429, "too_many_attempts", text, wait=math.ceil(seconds))


class Attempts:
    """Limits wrong guesses at one kind of secret."""

    def __init__(self, clock: Clock) -> None:
        self._pairs = RateLimiter[tuple[str, str]](_BY_PAIR, clock)
        self._guessers = RateLimiter[str](_BY_GUESSER, clock)
        self._targets = RateLimiter[str](_BY_TARGET, clock)
        self._one_at_a_time = asyncio.Lock()  # or a burst would be tried before any counted

    async def make(self, guesser: str, target: str, check: Callable[[], Awaitable[bool]]) -> bool:
        """Over the limit, not even the right secret is looked at."""
        pair = guesser, target
        async with self._one_at_a_time:
            waits = self._pairs.wait(pair), self._guessers.wait(guesser), self._targets.wait(target)
            if seconds := max(waits):
                raise TooManyAttemptsError(seconds)
            if await check():
                return True
            self._pairs.count(pair)
            self._guessers.count(guesser)
            self._targets.count(target)
            return False

    def missed(self, guesser: str) -> None:
        """Counts a wrong token. The right one is let in whatever its address has tried."""
        if seconds := self._pairs.wait((guesser, "")):
            raise TooManyAttemptsError(seconds)
        self._pairs.count((guesser, ""))


@dataclass(frozen=True, slots=True)
class Identity:
    caller: Caller
    browser: SignIn | None = None
    """It is None if the caller has given a token."""


IDENTITY = web.RequestKey("identity", Identity)


class Credentials:
    """Finds the caller behind a token or a cookie, and signs browsers in."""

    def __init__(self, services: Services) -> None:
        self.services = services
        self._sign_ins = SignIns(services.store)
        self._admin_attempts = Attempts(services.store.clock)
        keep_secret(self.host_token)  # which also makes its file, for the operator to find

    @property
    def host_token(self) -> str:
        given = self.services.settings.http.token
        return (given and given.get_secret_value().strip()) or self._token_in_folder

    async def identify(self, request: web.Request) -> Identity | None:
        """Finds the caller as they now stand. It can be called again while the request lasts."""
        token = bearer_of(request)
        if passwords.same(token, self.host_token):
            name = _user_in(request, self.services.settings.http.user_header)
            return Identity(front_end_user(name) if name else await self._operator(unlocked=False))
        if token.startswith(TOKEN_PREFIX):
            sign_in = await self._sign_ins.by_token(token)
        else:
            sign_in = await self._browser(request)
        if not sign_in or not (caller := await self._holder(sign_in)):
            return None
        return Identity(caller, sign_in if sign_in.kind == "browser" else None)

    async def is_admin_password(self, given: str) -> bool:
        """Only someone who is in as the operator gets to try, so no stranger can use this up."""
        stored = await admin_password.stored(self.services.store.database)
        return await self._admin_attempts.make("", "", partial(passwords.matches, stored, given))

    async def sign_in(
        self, request: web.Request, response: web.Response, user: UserId, *guards: Statement
    ) -> None:
        if before := await self._browser(request):
            await self._sign_ins.revoke(before.user, before.id)
        agent, settings = request.headers.get("User-Agent", ""), self.services.settings
        browser = next((name for mark, name in _BROWSERS.items() if mark in agent), "A browser")
        label = f"{browser} at {address_of(request, settings)}"
        cookie = await self._sign_ins.add_browser(
            user, label, host_of(request), self.host_token, *guards
        )
        await self.audit(request, user, "sign in")
        response.set_cookie(
            self.cookie_name,
            cookie,
            max_age=BROWSER_SECONDS,
            path=COOKIE_PATH,
            httponly=True,
            samesite="Lax",  # with Strict, a link from another site would arrive signed out
            secure=request.secure or (settings.http.public_url or "").lower().startswith("https"),
        )

    async def audit(
        self, request: web.Request, user: UserId, action: str, outcome: str = "done"
    ) -> int:
        address = address_of(request, self.services.settings)
        return await AuditLog(self.services.store).write(user, address, action, outcome)

    @property
    def cookie_name(self) -> str:
        """Browsers share cookies between the ports of a host, so each gateway needs its own."""
        return f"kt_{passwords.digest('kt-gateway cookie name', self.host_token)[:12]}"

    @cached_property
    def _token_in_folder(self) -> str:
        return DataFolder(self.services.config.data_dir).token()

    async def _browser(self, request: web.Request) -> SignIn | None:
        """Finds the cookie's sign-in. Under an unknown host name, it must have been made there."""
        # Of two with one name, the first has the longer path. `request.cookies` keeps the last.
        cookie = re.search(rf"\b{self.cookie_name}=([\w-]+)", request.headers.get("Cookie", ""))
        found = await self._sign_ins.by_cookie(cookie[1], self.host_token) if cookie else None
        is_at_home = found and found.host == host_of(request)
        return found if is_at_home or is_our_host(request, self.services.settings) else None

    async def _holder(self, sign_in: SignIn) -> Caller | None:
        store, user = self.services.store, sign_in.user
        if user == OPERATOR.user:
            return await self._operator(unlocked=sign_in.unlocked_until > store.clock.now())
        if not (member := await Roster(store).member(user)):
            return None
        principal = Principal("caller", PrincipalId(f"caller:member:{user}"), user)
        return Caller(principal, Audience("person", member.person), user, user, may_change=False)

    async def _operator(self, *, unlocked: bool) -> Caller:
        may_change = unlocked or not await admin_password.stored(self.services.store.database)
        return replace(OPERATOR, may_change=may_change)


def _user_in(request: web.Request, header: str | None) -> str | None:
    """A header that names no one is refused, or its sender would pass for the operator."""
    if not header or not (values := request.headers.getall(header, [])):
        return None
    if len(values) > 1 or not 0 < len(name := header_text(values[0]).strip()) <= _LONGEST_USER:
        text = f"give `{header}` once, with a user's id of 1 to {_LONGEST_USER} characters"
        raise ApiError(400, "invalid_request", text, param=header)
    if not wants_json(request):
        raise ApiError(403, "forbidden", f"a user whom `{header}` names can use only the API")
    return name


def bearer_of(request: web.Request) -> str:
    scheme, _, given = request.headers.get("Authorization", "").partition(" ")
    return given.strip() if scheme.lower() == "bearer" else ""
