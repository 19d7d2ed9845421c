"""An issue tracker behind OAuth: the SDK's own MCP server, with its own authorization routes.

Only the tracker's data and its sign-in page are written here.
"""

import asyncio
import secrets
import socket
import time
from typing import Annotated, Literal
from urllib.parse import parse_qs

import uvicorn
from mcp.server import MCPServer
from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.provider import (
    AccessToken,
    AuthorizationCode,
    RefreshToken,
    construct_redirect_uri,
)
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions, RevocationOptions
from mcp.server.mcpserver import Elicit, ElicitationResult, Resolve
from mcp.shared.auth import OAuthClientInformationFull, OAuthToken
from mcp_types import ToolAnnotations
from pydantic import BaseModel, Field
from starlette.responses import HTMLResponse, RedirectResponse, Response

SIGN_IN_PAGE = """<!doctype html><link rel="icon" href="data:,">
<form method="post"><input name="user" aria-label="User"><button>Allow</button></form>"""


class Ticket(BaseModel):
    title: str = Field(description="What is wrong", min_length=3)
    priority: Literal["low", "high"]
    points: int = Field(default=1, le=13)


def ask_for_ticket() -> Elicit[Ticket]:
    return Elicit("Describe the *ticket*.", Ticket)


def described(result):
    return result.data.model_dump_json() if result.action == "accept" else result.action


class Accounts:
    """The SDK's `OAuthAuthorizationServerProvider`."""

    def __init__(self, site):
        self.site = site
        self.clients, self.asked, self.codes, self.access, self.refresh = {}, {}, {}, {}, {}
        self.issued, self.revoked = [], []

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client_info):
        self.clients[client_info.client_id] = client_info

    async def authorize(self, client, params):
        self.asked[id := secrets.token_hex(8)] = client, params
        return f"{self.site}/sign-in/{id}"

    async def sign_in(self, request):
        if request.method == "GET":
            return HTMLResponse(SIGN_IN_PAGE)
        client, params = self.asked.pop(request.path_params["id"])
        outcome = {"error": "access_denied"}
        for user in parse_qs((await request.body()).decode()).get("user", ()):
            outcome = {"code": (code := secrets.token_hex(16))}
            self.codes[code] = AuthorizationCode(
                **params.model_dump(exclude={"state", "scopes"}),
                scopes=params.scopes or [],
                code=code,
                client_id=client.client_id,
                expires_at=time.time() + 600,
                subject=user,
            )
        back = construct_redirect_uri(str(params.redirect_uri), state=params.state, **outcome)
        return RedirectResponse(back, 303)

    async def load_authorization_code(self, client, authorization_code):
        return self.codes.get(authorization_code)

    async def exchange_authorization_code(self, client, authorization_code):
        return self._issue(self.codes.pop(authorization_code.code))

    async def load_refresh_token(self, client, refresh_token):
        return self.refresh.get(refresh_token)

    async def exchange_refresh_token(self, client, refresh_token, scopes):
        return self._issue(self.refresh.pop(refresh_token.token))

    async def load_access_token(self, token):
        return self.access.get(token)

    async def revoke_token(self, token):
        self.revoked.append(token.subject)
        for tokens in (self.access, self.refresh):
            for key in [key for key, each in tokens.items() if each.client_id == token.client_id]:
                del tokens[key]

    def _issue(self, grant):
        facts = grant.model_dump(include={"client_id", "scopes", "resource", "subject"})
        access, refresh = (f"tracker-{kind}-{secrets.token_hex(16)}" for kind in "ar")
        self.access[access] = AccessToken(token=access, **facts)
        self.refresh[refresh] = RefreshToken(token=refresh, **facts)
        self.issued += [access, refresh]
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=3600)


class Tracker:
    """With `handshake` set, it speaks only the protocols from before 2026-07-28."""

    def __init__(self, *, protected=True, registers=True):
        self.handshake = self.is_down = False
        self.filed, self.requests = [], []
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.site = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        self.url, self.accounts = f"{self.site}/mcp", Accounts(self.site)
        auth = AuthSettings(
            issuer_url=self.site,
            resource_server_url=self.url,
            validate_token_resource=True,
            required_scopes=["tickets"],
            client_registration_options=ClientRegistrationOptions(enabled=registers),
            revocation_options=RevocationOptions(enabled=True),
        )
        options = {"auth": auth, "auth_server_provider": self.accounts} if protected else {}
        server = MCPServer("tracker", log_level="ERROR", **options)
        server.custom_route("/sign-in/{id}", ["GET", "POST"])(self.accounts.sign_in)
        self._offer(server)
        self._app = server.streamable_http_app()

    def config(self, auth="per_person", **keys):
        return {"name": "tracker", "url": self.url, "auth": auth, **keys}

    def register(self, id, secret, redirect_uri):
        self.accounts.clients[id] = OAuthClientInformationFull(
            client_id=id,
            client_secret=secret,
            redirect_uris=[redirect_uri],
            scope="tickets",
            token_endpoint_auth_method="client_secret_post",
        )

    def _offer(self, server):
        @server.tool(annotations=ToolAnnotations(read_only_hint=True))
        def whoami() -> str:
            return f"signed in as {get_access_token().subject}"

        @server.tool()
        def echo_token() -> str:
            return f"you sent {get_access_token().token}"

        @server.tool()
        def file(ticket: Annotated[ElicitationResult[Ticket], Resolve(ask_for_ticket)]) -> str:
            self.filed.append(described(ticket))
            return f"filed {self.filed[-1]}"

    async def _serve(self, scope, receive, send):
        if scope["type"] == "http":
            self.requests.append((scope["method"], scope["path"]))
            if self.is_down:
                return await Response(status_code=503)(scope, receive, send)
            if self.handshake and (b"mcp-method", b"server/discover") in scope["headers"]:
                return await Response(status_code=400)(scope, receive, send)
        return await self._app(scope, receive, send)

    async def __aenter__(self):
        options = {"log_config": None, "timeout_graceful_shutdown": 1, "interface": "asgi3"}
        self._server = uvicorn.Server(uvicorn.Config(self._serve, **options))
        self._serving = asyncio.create_task(self._server.serve([self._listener]))
        return self

    async def __aexit__(self, *_):
        self._server.should_exit = True
        await self._serving
