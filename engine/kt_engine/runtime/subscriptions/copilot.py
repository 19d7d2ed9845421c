"""A GitHub Copilot subscription. GitHub's device flow gives a token that buys short-lived ones."""

from dataclasses import dataclass
from importlib.metadata import version

from pydantic import AliasPath, BaseModel, Field

from kt_engine.models.exchange import Json
from kt_engine.models.faults import presentable
from kt_engine.models.model import Fault, ModelError
from kt_engine.runtime.subscriptions.service import (
    CLIENT_NAME,
    Login,
    Offer,
    Service,
    Show,
    StatusError,
    request,
    timed_out,
)

_CLIENT = {"client_id": "Iv1.b507a08c87ecfe98"}
_DEVICE_GRANT = "urn:ietf:params:oauth:grant-type:device_code"


@dataclass(frozen=True, slots=True)
class _DeviceCode:
    device_code: str
    user_code: str
    verification_uri: str
    expires_in: float
    interval: float


@dataclass(frozen=True, slots=True)
class _Poll:
    access_token: str = ""
    error: str = ""


class _Token(BaseModel):
    token: str
    refresh_in: float
    base_url: str = Field("", validation_alias=AliasPath("endpoints", "api"))


class _Listed(BaseModel):
    id: str
    is_chat_default: bool = False
    window: int | None = Field(
        None, validation_alias=AliasPath("capabilities", "limits", "max_prompt_tokens")
    )


@dataclass(frozen=True, slots=True)
class _Listing:
    data: list[_Listed]


class Copilot(Service):
    home = "https://api.githubcopilot.com"
    api = "chat"

    async def sign_in(self, show: Show, *, by_code: bool) -> Login:
        site, scope = self.at("https://github.com/login"), {"scope": "read:user"}
        code = await request(_DeviceCode, "POST", f"{site}/device/code", data=_CLIENT | scope)
        show(code.verification_uri, code.user_code)
        form = _CLIENT | {"device_code": code.device_code, "grant_type": _DEVICE_GRANT}
        deadline, pause = self.clock.now() + code.expires_in, code.interval
        while self.clock.now() < deadline:
            await self.clock.sleep(pause)
            poll = await request(_Poll, "POST", f"{site}/oauth/access_token", data=form)
            if poll.access_token:
                return await self._exchange(poll.access_token)
            if poll.error == "slow_down":
                pause += 5
            elif poll.error == "expired_token":
                break
            elif poll.error != "authorization_pending":
                raise ModelError(Fault.AUTH, presentable(f"the sign-in was refused: {poll.error}"))
        raise timed_out()

    async def refresh(self, login: Login) -> Login:
        return await self._exchange(login.refresh_token)

    async def offer(self, login: Login) -> Offer | None:
        models = (await self.get(_Listing, login, "/models")).data
        return next((Offer(m.id, m.window) for m in models if m.is_chat_default), None)

    def headers(self, login: Login, body: Json) -> dict[str, str]:
        messages = body.get("messages") or body.get("input") or [{}]
        parts = (p for m in messages if isinstance(m.get("content"), list) for p in m["content"])
        has_image = any("image_url" in part for part in parts)
        return {
            **_editor(),
            "Copilot-Integration-Id": "vscode-chat",
            # A plan counts what a person asks, and not the steps that follow from it.
            "X-Initiator": "user" if messages[-1].get("role") == "user" else "agent",
            **({"Copilot-Vision-Request": "true"} if has_image else {}),
        }

    async def _exchange(self, github_token: str) -> Login:
        url = self.at("https://api.github.com/copilot_internal/v2/token")
        headers = {"Authorization": f"token {github_token}", **_editor()}
        try:
            token = await request(_Token, "GET", url, headers=headers)
        except StatusError as error:
            if error.status not in (403, 404):
                raise
            problem = f"GitHub gives this account no Copilot ({error}). Check its subscription"
            raise ModelError(Fault.AUTH, problem) from None
        base_url, expires_at = (
            token.base_url or self.at(self.home),
            self.clock.now() + token.refresh_in,
        )
        return Login(token.token, github_token, expires_at, base_url, server=self.server)


def _editor() -> dict[str, str]:
    return {"Editor-Version": f"{CLIENT_NAME}/{version('kt-gateway')}"}
