"""How events reach the app: over a socket, or as signed requests. Unacknowledged ones recur."""

import asyncio
import hashlib
import hmac
import json
import time
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import urlencode
from uuid import uuid4

import aiohttp
from aiohttp import WSMsgType, web

RETRY_GAPS = (3, 60, 300)


@dataclass(eq=False)
class Envelope:
    type: str
    payload: dict
    sent_at: float = 0.0
    tries: int = 0
    ids: set[str] = field(default_factory=set)


class Events:
    def __init__(self, slack):
        self.slack = slack
        self.sockets = []
        """Open ones, the newest last."""
        self.unacked = []
        self.request_url = None
        self.frozen = False
        """Whether sockets stay open but answer no ping."""
        self.pongs = 0
        self._tickets = set()
        self._set_up = False
        self._requests = set()

    def socket_url(self):
        self._tickets.add(ticket := uuid4().hex)
        return f"ws://127.0.0.1:{self.slack.port}/link?ticket={ticket}"

    async def serve_socket(self, request):
        if request.query.get("ticket") not in self._tickets:
            raise web.HTTPUnauthorized
        self._tickets.remove(request.query["ticket"])
        socket = web.WebSocketResponse(autoping=False)
        await socket.prepare(request)
        await socket.send_json({"type": "hello", "num_connections": len(self.sockets) + 1})
        self._set_up = True
        self.sockets.append(link := (socket, request.transport))
        try:
            async for frame in socket:
                if frame.type is WSMsgType.PING and not self.frozen:
                    await socket.pong(frame.data)
                elif frame.type is WSMsgType.PONG:
                    self.pongs += 1
                elif frame.type is WSMsgType.TEXT:
                    acked = frame.json()["envelope_id"]
                    self.unacked = [e for e in self.unacked if acked not in e.ids]
        finally:
            self.sockets.remove(link)
        return socket

    async def send(self, kind, payload):
        """Nothing is owed to an app that has never been reachable."""
        if self._set_up or self.request_url:
            self.unacked.append(envelope := Envelope(kind, payload))
            await self._try(envelope)

    async def disconnect(self, reason):
        """Ask the app to leave its socket, as Slack does every few hours."""
        await self.sockets[-1][0].send_json({"type": "disconnect", "reason": reason})

    async def keep_retrying(self):
        while True:
            await asyncio.sleep(0.02)
            for envelope in list(self.unacked):
                # Commands and presses get one try.
                gaps = RETRY_GAPS if envelope.type == "events_api" else ()
                if envelope.tries > len(gaps):
                    continue
                if self.slack.now() >= envelope.sent_at + gaps[envelope.tries - 1]:
                    await self._try(envelope)

    async def retry_now(self):
        """Make each retry that is still owed without its wait. It adds none."""
        for envelope in list(self.unacked):
            if envelope.type == "events_api" and envelope.tries <= len(RETRY_GAPS):
                await self._try(envelope)

    async def post(self, url, body, *, secret=None, at=None):
        """Make one signed request, and return its status and text."""
        stamp = str(int(at or time.time()))
        key = (secret or self.slack.signing_secret).encode()
        digest = hmac.new(key, f"v0:{stamp}:{body}".encode(), hashlib.sha256).hexdigest()
        form = "application/json" if body.startswith("{") else "application/x-www-form-urlencoded"
        headers = {
            "Content-Type": form,
            "X-Slack-Request-Timestamp": stamp,
            "X-Slack-Signature": f"v0={digest}",
        }
        async with aiohttp.request("POST", url, data=body, headers=headers) as response:
            return response.status, await response.text()

    async def close(self):
        for request in self._requests:
            request.cancel()
        await asyncio.gather(*self._requests, return_exceptions=True)

    async def _try(self, envelope):
        envelope.sent_at = self.slack.now()
        envelope.tries += 1
        if self.request_url:
            self._requests.add(request := asyncio.create_task(self._request(envelope)))
            request.add_done_callback(self._requests.discard)
        elif self.sockets:
            envelope.ids.add(envelope_id := str(uuid4()))
            frame = {
                "type": envelope.type,
                "envelope_id": envelope_id,
                "payload": envelope.payload,
                "accepts_response_payload": envelope.type != "events_api",
                "retry_attempt": envelope.tries - 1,
            }
            with suppress(ConnectionError):
                await self.sockets[-1][0].send_json(frame)

    async def _request(self, envelope):
        body = json.dumps(envelope.payload)
        if envelope.type == "slash_commands":
            body = urlencode(envelope.payload)
        elif envelope.type == "interactive":
            body = urlencode({"payload": body})
        with suppress(aiohttp.ClientError):
            status, _ = await self.post(self.request_url, body)
            if status == 200 and envelope in self.unacked:
                self.unacked.remove(envelope)
