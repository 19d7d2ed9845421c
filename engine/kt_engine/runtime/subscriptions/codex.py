"""A ChatGPT subscription, by the protocol of OpenAI's Codex command line."""

import hashlib
import secrets
from base64 import urlsafe_b64decode, urlsafe_b64encode
from dataclasses import dataclass, replace

from pydantic import AliasChoices, AliasPath, BaseModel, Field
from yarl import URL

from kt_engine.models.exchange import Json
from kt_engine.models.model import Fault, ModelError
from kt_engine.runtime.subscriptions.callback import receive_code
from kt_engine.runtime.subscriptions.service import (
    CLIENT_NAME,
    SIGN_IN_SECONDS,
    Login,
    Offer,
    Service,
    Show,
    StatusError,
    request,
    timed_out,
)

_ISSUER = "https://auth.openai.com"
_CLIENT = {"client_id": "app_EMoamEEZ73f0CkXaXp7hrann"}
_CALLBACK = URL("http://localhost:1455/auth/callback")  # The issuer knows this client by it.
_CLIENT_VERSION = "0.142.0"  # Models that need a later protocol are left out of the list.


class _DeviceCode(BaseModel):
    device_auth_id: str
    user_code: str = Field(validation_alias=AliasChoices("user_code", "usercode"))
    interval: float = 5


@dataclass(frozen=True, slots=True)
class _Grant:
    authorization_code: str
    code_verifier: str


@dataclass(frozen=True, slots=True)
class _Tokens:
    access_token: str
    id_token: str | None = None
    refresh_token: str | None = None


class _Claims(BaseModel):
    exp: float
    account: str = Field(
        "", validation_alias=AliasPath("https://api.openai.com/auth", "chatgpt_account_id")
    )


@dataclass(frozen=True, slots=True)
class _Listed:
    slug: str
    visibility: str
    priority: int
    context_window: int | None = None


@dataclass(frozen=True, slots=True)
class _Listing:
    models: list[_Listed]


class Codex(Service):
    home = "https://chatgpt.com/backend-api/codex"
    api = "responses"

    async def sign_in(self, show: Show, *, by_code: bool) -> Login:
        grant = await (self._by_code(show) if by_code else self._in_browser(show))
        form = _CLIENT | {
            "grant_type": "authorization_code",
            "code": grant.authorization_code,
            "code_verifier": grant.code_verifier,
            "redirect_uri": self._url("/deviceauth/callback") if by_code else str(_CALLBACK),
        }
        tokens = await request(_Tokens, "POST", self._url("/oauth/token"), data=form)
        account = _claims(tokens.id_token or "").account
        return _with(tokens, Login("", "", 0, self.at(self.home), account, self.server))

    async def refresh(self, login: Login) -> Login:
        body = _CLIENT | {"grant_type": "refresh_token", "refresh_token": login.refresh_token}
        return _with(await request(_Tokens, "POST", self._url("/oauth/token"), json=body), login)

    async def offer(self, login: Login) -> Offer | None:
        listing = await self.get(_Listing, login, f"/models?client_version={_CLIENT_VERSION}")
        shown = (model for model in listing.models if model.visibility == "list")
        first = min(shown, key=lambda model: model.priority, default=None)
        return Offer(first.slug, first.context_window) if first else None

    def headers(self, login: Login, body: Json) -> dict[str, str]:
        return {"ChatGPT-Account-Id": login.account, "Originator": CLIENT_NAME}

    def fitted(self, body: Json) -> Json:
        """The service rejects a limit, a temperature, and a request with no instructions."""
        taken = {k: v for k, v in body.items() if k not in ("max_output_tokens", "temperature")}
        return {"instructions": "Answer.", "include": ["reasoning.encrypted_content"], **taken}

    async def _in_browser(self, show: Show) -> _Grant:
        verifier, state = secrets.token_urlsafe(64), secrets.token_urlsafe(32)
        challenge = urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest())
        query = _CLIENT | {
            "response_type": "code",
            "redirect_uri": str(_CALLBACK),
            "scope": "openid profile email offline_access",
            "code_challenge": challenge.decode().rstrip("="),
            "code_challenge_method": "S256",
            "id_token_add_organizations": "true",
            "codex_cli_simplified_flow": "true",
            "originator": CLIENT_NAME,
            "state": state,
        }
        page = str(URL(self._url("/oauth/authorize")) % query)
        return _Grant(await receive_code(_CALLBACK, state, lambda: show(page, "")), verifier)

    async def _by_code(self, show: Show) -> _Grant:
        api = self._url("/api/accounts/deviceauth")
        code = await request(_DeviceCode, "POST", f"{api}/usercode", json=_CLIENT)
        show(self._url("/codex/device"), code.user_code)
        deadline, body = self.clock.now() + SIGN_IN_SECONDS, code.model_dump(exclude={"interval"})
        while self.clock.now() < deadline:
            await self.clock.sleep(code.interval)
            try:
                return await request(_Grant, "POST", f"{api}/token", json=body)
            except StatusError as error:
                if error.status not in (403, 404):  # These say that the code is not yet entered.
                    raise
        raise timed_out()

    def _url(self, path: str) -> str:
        return self.at(_ISSUER + path)


def _with(tokens: _Tokens, login: Login) -> Login:
    return replace(
        login,
        access_token=tokens.access_token,
        refresh_token=tokens.refresh_token or login.refresh_token,
        expires_at=_claims(tokens.access_token).exp,
    )


def _claims(token: str) -> _Claims:
    """The signature is not checked, since the token has come straight from its issuer."""
    try:
        return _Claims.model_validate_json(urlsafe_b64decode(token.split(".")[1] + "=="))
    except (IndexError, ValueError):
        raise ModelError(Fault.BAD_ANSWER, "the sign-in gave an unreadable token") from None
