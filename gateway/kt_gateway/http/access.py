"""Who may use the HTTP side: whoever has the token, or a browser that has signed in.

Every path is closed unless it is listed here, so a new route needs no check of its own.
"""

import hmac
import re
import secrets
from pathlib import Path
from string import Template
from urllib.parse import parse_qs, urlsplit

from aiohttp import web
from aiohttp.typedefs import Handler

from kt_engine.clock import Clock
from kt_gateway.http.caller import CALLER, OPERATOR
from kt_gateway.http.errors import ApiError, wants_json

_OPEN = re.compile(r"/(healthz|readyz|login|login\.css|platforms/[\w-]+|hooks/.*)")
_CODE_SECONDS = 3600
_COOKIE_SECONDS = 365 * 24 * 3600
_FORM = Path(__file__).with_name("login.html")
_STYLE = Path(__file__).with_name("login.css")
_CHALLENGE = {"WWW-Authenticate": "Bearer"}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:;"
        " connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",  # under `no-referrer`, our own forms would send no Origin
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


class Access:
    def __init__(self, token: str, public_url: str | None, clock: Clock) -> None:
        if not token.strip():
            raise ValueError("a blank token would let everyone in")
        self._token = token.strip()
        self._public = urlsplit((public_url or "").lower())
        self._clock = clock
        self._codes: dict[str, float] = {}
        self._lesser_tokens: dict[str, str] = {}
        # Browsers share cookies between the ports of a host, so each gateway needs its own name.
        self._cookie_name = f"kt_{self._derive('cookie name')[:12]}"
        self._cookie = self._derive("cookie")

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/login", self._follow_link),
            web.post("/login", self._submit_form),
            web.get("/login.css", _style),
        ]

    def sign_in_path(self) -> str:
        """A link that works for an hour. It is printed, and logs get shared: it has no token."""
        code = secrets.token_hex(16)
        self._codes[code] = self._clock.now() + _CODE_SECONDS
        return f"/login?code={code}"

    def open_with(self, path: str, token: str) -> None:
        """Let another token open this path, and no other."""
        if token.strip():
            self._lesser_tokens[path] = token.strip()

    def is_signed_in(self, request: web.Request) -> bool:
        return _bears(request, self._token) or self._has_cookie(request)

    @web.middleware
    async def middleware(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            response = self._refusal(request)
            if response is None:
                response = await handler(request)
        except web.HTTPException as error:
            await add_security_headers(request, error)
            raise
        await add_security_headers(request, response)
        return response

    def _refusal(self, request: web.Request) -> web.StreamResponse | None:
        """A request that the operator's credentials let through is given its `CALLER`."""
        path = request.rel_url.path_safe
        lesser = self._lesser_tokens.get(path)
        if _OPEN.fullmatch(path) or (lesser and _bears(request, lesser)):
            return None
        refusal = None if _bears(request, self._token) else self._refusal_of_browser(request)
        if refusal is None:
            request[CALLER] = OPERATOR
        return refusal

    def _refusal_of_browser(self, request: web.Request) -> web.StreamResponse | None:
        if not self._has_cookie(request):
            if "text/html" in request.headers.get("Accept", ""):
                return _form(request, status=401)
            text = "Send the gateway's token as `Authorization: Bearer <token>`."
            response = _refuse(request, ApiError(401, "invalid_api_key", text))
            response.headers.update(_CHALLENGE)
            return response
        # A browser also sends the cookie for other pages, such as those on another local port.
        acts = request.method not in ("GET", "HEAD") or "Upgrade" in request.headers
        if acts and not self._is_from_our_page(request):
            text = "This came from another origin. Behind a proxy, set `http.public_url`."
            return _refuse(request, ApiError(403, "forbidden", text))
        return None

    def _has_cookie(self, request: web.Request) -> bool:
        return _same(request.cookies.get(self._cookie_name, ""), self._cookie)

    def _is_from_our_page(self, request: web.Request) -> bool:
        host = request.host.lower()
        ours = {f"{request.scheme}://{host}", f"https://{host}"}  # a proxy may have ended the TLS
        if self._public.netloc:
            usual_port = ":443" if self._public.scheme == "https" else ":80"
            ours.add(f"{self._public.scheme}://{self._public.netloc.removesuffix(usual_port)}")
        return request.headers.get("Origin") in ours

    async def _follow_link(self, request: web.Request) -> web.StreamResponse:
        given, now = request.query.get("code"), self._clock.now()
        codes = [code for code, expiry in self._codes.items() if now < expiry]
        if self._has_cookie(request) or any(_same(given or "", code) for code in codes):
            return self._admit(request)
        if given is None:
            return _form(request, status=200)
        problem = "That link has expired. It lasts for an hour, or until the gateway restarts."
        return _form(request, status=401, problem=problem)

    async def _submit_form(self, request: web.Request) -> web.StreamResponse:
        fields = parse_qs((await request.read()).decode(errors="replace"))
        if _same(fields.get("token", [""])[0].strip(), self._token):
            return self._admit(request)
        return _form(request, status=401, problem="That is not this gateway’s token.")

    def _admit(self, request: web.Request) -> web.StreamResponse:
        response = web.Response(status=303, headers={"Location": "./"})
        response.set_cookie(
            self._cookie_name,
            self._cookie,
            max_age=_COOKIE_SECONDS,
            httponly=True,
            samesite="Lax",  # with Strict, a link from another site would arrive signed out
            secure=request.secure or self._public.scheme == "https",
        )
        return response

    def _derive(self, purpose: str) -> str:
        return hmac.new(_bytes(self._token), f"kt-gateway {purpose}".encode(), "sha256").hexdigest()


async def add_security_headers(request: web.Request, response: web.StreamResponse) -> None:
    """Fits `on_response_prepare`, which also reaches streams: they begin inside their handler."""
    for name, value in _HEADERS.items():
        response.headers.setdefault(name, value)


def _bears(request: web.Request, token: str) -> bool:
    scheme, _, given = request.headers.get("Authorization", "").partition(" ")
    return scheme.lower() == "bearer" and _same(given.strip(), token)


def _refuse(request: web.Request, error: ApiError) -> web.Response:
    if wants_json(request):
        return error.response()
    return web.Response(status=error.status, text=f"{error}\n")


def _form(request: web.Request, *, status: int, problem: str = "") -> web.Response:
    # Relative, so that it also works under a proxy's path prefix.
    root = "../" * (request.rel_url.raw_path.count("/") - 1)
    page = Template(_FORM.read_text(encoding="utf-8")).substitute(root=root, problem=problem)
    headers = _CHALLENGE if status == 401 else None
    return web.Response(status=status, text=page, content_type="text/html", headers=headers)


async def _style(request: web.Request) -> web.StreamResponse:
    return web.FileResponse(_STYLE, headers={"Content-Type": "text/css; charset=utf-8"})


def _same(given: str, secret: str) -> bool:
    return hmac.compare_digest(_bytes(given), _bytes(secret))


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogatepass")  # bytes that are not UTF-8 arrive as surrogates
