"""The sign-in and the model API of each subscription. One server stands in for all its hosts.

The sign-ins follow OpenAI's Codex source, GitHub's docs and the source of Copilot Chat. What the
model APIs reject is not published, and follows their users' reports.
"""

import hashlib
import json
import time
from base64 import urlsafe_b64encode
from secrets import token_hex

from aiohttp import web
from yarl import URL

from tests.emulators.models.api import Breach, require
from tests.emulators.models.chat import ChatApi
from tests.emulators.models.responses import ResponsesApi

CODEX_CLIENT = "app_EMoamEEZ73f0CkXaXp7hrann"
COPILOT_CLIENT = "Iv1.b507a08c87ecfe98"
CALLBACK = "http://localhost:1455/auth/callback"
USER_CODE = "WDJB-MJHT"


def _encoded(data):
    return urlsafe_b64encode(data).decode().rstrip("=")


def _challenge(verifier):
    return _encoded(hashlib.sha256(verifier.encode()).digest())


def _jwt(**claims):
    parts = ({"alg": "RS256"}, claims | {"jti": token_hex(8)}, "signature")
    return ".".join(_encoded(json.dumps(part).encode()) for part in parts)


def _route(api, method, path, handler):
    """A handler returns a response or its JSON. A breach is a 400, and a violation."""

    async def handle(http):
        try:
            answer = await handler(http)
        except (Breach, LookupError, ValueError) as breach:
            api.violations.append(f"{path}: {breach!r}")
            return web.json_response({"error": "invalid_request"}, status=400)
        return answer if isinstance(answer, web.Response) else web.json_response(answer)

    api.app.router.add_route(method, path, handle)


class CodexApi(ResponsesApi):
    path = "/backend-api/codex/responses"
    fields = ResponsesApi.fields - {"max_output_tokens", "temperature", "top_p"}
    account = "account-1"

    def __init__(self):
        super().__init__("codex-best")
        self.lifetime = 3600
        """Of the next access token, in seconds."""
        self.refreshes = 0
        self.refresh_token = None
        """Each works once, and a second use ends the sign-in."""
        self.denies = False
        self.polls_before_entry = 2
        self._codes = {}
        _route(self, "GET", "/oauth/authorize", self._authorize)
        _route(self, "POST", "/oauth/token", self._token)
        _route(self, "POST", "/api/accounts/deviceauth/usercode", self._user_code)
        _route(self, "POST", "/api/accounts/deviceauth/token", self._poll)
        _route(self, "GET", "/backend-api/codex/models", self._models)

    def config(self, **overrides):
        return {"provider": "codex", "model": self.model, **overrides}

    def read(self, request):
        require(request.headers["ChatGPT-Account-Id"] == self.account, "Wrong account.")
        require(request.body.get("instructions"), "Instructions are required")
        require(request.body["store"] is False, "Store must be set to false")
        super().read(request)

    async def _authorize(self, http):
        query = http.query
        require((query["client_id"], query["redirect_uri"]) == (CODEX_CLIENT, CALLBACK), "client")
        require(
            (query["response_type"], query["code_challenge_method"]) == ("code", "S256"), "flow"
        )
        require({"openid", "offline_access"} <= set(query["scope"].split()), "scope")
        self._codes[code := token_hex(8)] = (query["code_challenge"], CALLBACK)
        outcome = {"error": "access_denied"} if self.denies else {"code": code}
        back = URL(CALLBACK) % (outcome | {"state": query["state"]})
        return web.Response(status=302, headers={"Location": str(back)})

    async def _user_code(self, http):
        require(await http.json() == {"client_id": CODEX_CLIENT}, "client")
        return {"device_auth_id": "device-1", "user_code": USER_CODE, "interval": "0"}

    async def _poll(self, http):
        require(await http.json() == {"device_auth_id": "device-1", "user_code": USER_CODE}, "code")
        if self.polls_before_entry:
            self.polls_before_entry -= 1
            return web.Response(status=(403, 404)[self.polls_before_entry % 2])
        code, verifier = token_hex(8), token_hex(32)
        self._codes[code] = (challenge := _challenge(verifier), f"{self.url}/deviceauth/callback")
        return {"authorization_code": code, "code_challenge": challenge, "code_verifier": verifier}

    async def _token(self, http):
        is_json = http.content_type == "application/json"
        given = await (http.json() if is_json else http.post())
        require(given["client_id"] == CODEX_CLIENT, "client")
        require(
            given["grant_type"] == ("refresh_token" if is_json else "authorization_code"), "grant"
        )
        if not is_json:
            proof = (_challenge(given["code_verifier"]), given["redirect_uri"])
            require(self._codes.pop(given["code"]) == proof, "PKCE")
        elif given["refresh_token"] == self.refresh_token:
            self.refreshes += 1
        else:
            self.key, self.refresh_token = token_hex(8), None
            return web.json_response({"error": {"code": "refresh_token_reused"}}, status=401)
        expiry = int(time.time() + self.lifetime)
        self.key, self.refresh_token = _jwt(exp=expiry), token_hex(16)
        about = {"https://api.openai.com/auth": {"chatgpt_account_id": self.account}}
        id_token = _jwt(exp=expiry, **about)
        return {"id_token": id_token, "access_token": self.key, "refresh_token": self.refresh_token}

    async def _models(self, http):
        require(http.headers["Authorization"] == f"Bearer {self.key}", "token")
        require(http.query["client_version"], "client_version")
        rows = [("codex-old", "list", 9), ("codex-review", "hide", 0), (self.model, "list", 1)]
        keys = ("slug", "visibility", "priority")
        return {"models": [dict(zip(keys, r, strict=True), context_window=272_000) for r in rows]}


class CopilotApi(ChatApi):
    path = "/individual/chat/completions"
    github_token = "ghu_emulated0123456789"

    def __init__(self, clock=time.time):
        super().__init__("copilot-usual")
        self.now = clock
        self.interval = 0
        self.polls = ["authorization_pending"]
        """The errors that polls get, before one gets the token."""
        self.is_subscribed = True
        self._polled_at = 0
        _route(self, "POST", "/login/device/code", self._device_code)
        _route(self, "POST", "/login/oauth/access_token", self._poll)
        _route(self, "GET", "/copilot_internal/v2/token", self._token)
        _route(self, "GET", "/individual/models", self._models)

    def read(self, request):
        super().read(request)
        self._require_editor(request.headers)
        require(not request.images or request.headers["Copilot-Vision-Request"], "vision")

    def _require_editor(self, headers):
        require(headers.get("Editor-Version"), "missing Editor-Version header for IDE auth")
        require(headers["Copilot-Integration-Id"] == "vscode-chat", "unknown integration")

    async def _form(self, http):
        require(http.headers["Accept"] == "application/json", "The answer would be a form.")
        require((form := await http.post())["client_id"] == COPILOT_CLIENT, "client")
        return form

    async def _device_code(self, http):
        await self._form(http)
        self._polled_at = self.now()
        return {
            "device_code": "d" * 40,
            "user_code": USER_CODE,
            "verification_uri": f"{self.url}/login/device",
            "expires_in": 900,
            "interval": self.interval,
        }

    async def _poll(self, http):
        form = await self._form(http)
        require(form["grant_type"] == "urn:ietf:params:oauth:grant-type:device_code", "grant")
        require(form["device_code"] == "d" * 40, "device_code")
        require(self.now() - self._polled_at >= self.interval, "It polled too soon.")
        self._polled_at = self.now()
        if not self.polls:
            return {"access_token": self.github_token, "token_type": "bearer", "scope": ""}
        if (error := self.polls.pop(0)) == "slow_down":
            self.interval += 5
            return {"error": error, "interval": self.interval}
        return {"error": error}

    async def _token(self, http):
        if http.headers["Authorization"] != f"token {self.github_token}":
            return web.json_response({"message": "Bad credentials"}, status=401)
        if not self.is_subscribed:
            return web.json_response({"message": "Resource not accessible"}, status=403)
        self.key = f"tid={token_hex(16)}"
        times = {"expires_at": int(self.now()) + 1800, "refresh_in": 1500}
        return {"token": self.key, **times, "endpoints": {"api": f"{self.url}/individual"}}

    async def _models(self, http):
        require(http.headers["Authorization"] == f"Bearer {self.key}", "token")
        self._require_editor(http.headers)
        limits = {"capabilities": {"limits": {"max_prompt_tokens": 64_000}}}
        return {"data": [{"id": "other"}, {"id": self.model, "is_chat_default": True, **limits}]}
