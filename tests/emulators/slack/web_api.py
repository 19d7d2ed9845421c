"""The Web API's front door: arguments, tokens, scopes, rate limits and injected faults."""

import json
import math
from collections import defaultdict

from aiohttp import web

from kt_adapters import Place
from tests.emulators.platform import Hold
from tests.emulators.slack import rules
from tests.emulators.slack.chat_methods import ChatMethods
from tests.emulators.slack.read_methods import ReadMethods
from tests.emulators.slack.rules import Refusal, require

_KINDS = {
    "chat.postMessage": "send",
    "chat.startStream": "send",
    "chat.update": "edit",
    "chat.appendStream": "edit",
    "chat.stopStream": "edit",
    "chat.delete": "delete",
    "files.completeUploadExternal": "upload",
    "assistant.threads.setStatus": "typing",
    "reactions.add": "react",
}
_FAULTS = {"refuse": "restricted_action", "markup": "invalid_blocks"}
_POSTS_IN_A_BURST, _BURST = 5, 5.0


class WebApi:
    """Beyond the common faults, "502" takes effect and is answered with a proxy's error page.

    Any other string is answered as that error code.
    """

    def __init__(self, slack):
        self.slack = slack
        self._chat, self._read = ChatMethods(slack), ReadMethods(slack)
        self._recent = defaultdict(list)
        slack.app.router.add_route("*", "/api/{method}", self._call)
        slack.app.router.add_post("/upload/{file}", self._upload)
        slack.app.router.add_get("/files-pri/{file}", self._download)

    async def _call(self, request):
        method, args = request.match_info["method"], await _arguments(request)
        self.slack.requests.append((method, args))
        fault = self.slack.next_fault(_KINDS.get(method, method), self._place(args))
        wait = fault if isinstance(fault, int | float) else self._wait(method, args)
        if wait is not None:
            body = {"ok": False, "error": "ratelimited"}
            return web.json_response(body, status=429, headers={"Retry-After": f"{wait:g}"})
        try:
            self._authorize(request, method)
            takes_effect = not isinstance(fault, str) or fault in ("cut", "502")
            require(takes_effect, _FAULTS.get(str(fault), fault))
            name = method.replace(".", "_")
            handler = getattr(self._chat, name, None) or getattr(self._read, name)
            body = {"ok": True, **handler(args)}
        except Refusal as refusal:
            body = refusal.body
        response = web.json_response(body, headers={"X-OAuth-Scopes": ",".join(self.slack.scopes)})
        await self.slack.send_echoes()
        if fault == "cut":
            request.transport.abort()
        elif fault == "502":
            return web.Response(status=502, text="<h1>Bad gateway</h1>", content_type="text/html")
        elif isinstance(fault, Hold):
            fault.reached.set()
            await fault.release.wait()
        return response

    def _authorize(self, request, method):
        require(method in rules.METHODS, "unknown_method")
        token = _bearer(request)
        require(token, "not_authed")
        require(token in (self.slack.bot_token, self.slack.app_token), "invalid_auth")
        is_apps = token == self.slack.app_token
        require(is_apps == (method == "apps.connections.open"), "not_allowed_token_type")
        if scope := rules.METHODS[method][0]:
            self.slack.require_scope(scope)

    def _place(self, args):
        channel = args.get("channel") or args.get("channel_id")
        chat = self.slack.workspace.chats.get(channel)
        if message := chat and chat.messages.get(args.get("ts") or args.get("timestamp")):
            return message.place
        return Place(channel, args.get("thread_ts")) if channel else None

    def _wait(self, method, args):
        if not (self.slack.rate_limits and method in rules.METHODS):
            return None
        windows = {method: (rules.METHODS[method][1], 60.0)}
        if method == "chat.postMessage":
            windows[args.get("channel")] = (_POSTS_IN_A_BURST, _BURST)
        now = self.slack.now()
        for key, (calls, seconds) in windows.items():
            self._recent[key] = recent = [at for at in self._recent[key] if at > now - seconds]
            if len(recent) >= calls:
                self.slack.throttled += 1
                return math.ceil(recent[0] + seconds - now)
        for key in windows:
            self._recent[key].append(now)
        return None

    async def _upload(self, request):
        file_id = request.match_info["file"]
        if file_id not in self._chat.uploading:
            raise web.HTTPNotFound
        self.slack.workspace.files[file_id].data = data = await request.read()
        if self.slack.next_fault("upload bytes", None) == "cut":
            request.transport.abort()
        return web.Response(text=f"OK - {len(data)}")

    async def _download(self, request):
        self.slack.next_fault("download", None)
        if _bearer(request) != self.slack.bot_token or "files:read" not in self.slack.scopes:
            return web.Response(text="<!DOCTYPE html><h1>Sign in</h1>", content_type="text/html")
        if not (file := self.slack.workspace.files.get(request.match_info["file"])):
            raise web.HTTPNotFound
        headers = {"Content-Disposition": "attachment"}
        return web.Response(body=file.data, content_type=file.mime, headers=headers)


def _bearer(request):
    return request.headers.get("Authorization", "").removeprefix("Bearer ")


async def _arguments(request):
    if request.content_type == "application/json":
        return await request.json()
    args = {**request.query, **await request.post()}
    return args | {k: json.loads(args[k]) for k in ("blocks", "metadata", "files") if k in args}
