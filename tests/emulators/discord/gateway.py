"""The gateway socket: sessions, intents, heartbeats and resuming."""

import asyncio
import json
import zlib
from contextlib import suppress
from dataclasses import dataclass, field

from aiohttp import WSMsgType, web

from tests.emulators.discord.world import BOT, SERVER, user_json

DISPATCH, HEARTBEAT, IDENTIFY, RESUME, RECONNECT, INVALID, HELLO, ACK = 0, 1, 2, 6, 7, 9, 10, 11
GUILDS, GUILD_MESSAGES, DIRECT_MESSAGES, MESSAGE_CONTENT = 1, 1 << 9, 1 << 12, 1 << 15
GUILD_REACTIONS, DIRECT_REACTIONS = 1 << 10, 1 << 13
PRIVILEGED = 1 << 1 | 1 << 8 | MESSAGE_CONTENT


class Socket:
    def __init__(self, request, ws):
        self.transport = request.transport
        self.ws = ws
        self.session = None
        self._frames = asyncio.Queue()
        self._zlib = zlib.compressobj() if request.query.get("compress") == "zlib-stream" else None

    def send(self, op, data=None, **fields):
        self._frames.put_nowait(json.dumps({"op": op, "d": data, "s": None, "t": None} | fields))

    async def write(self):
        with suppress(ConnectionError):
            while frame := await self._frames.get():
                if self._zlib:
                    packed = self._zlib.compress(frame.encode())
                    await self.ws.send_bytes(packed + self._zlib.flush(zlib.Z_SYNC_FLUSH))
                else:
                    await self.ws.send_str(frame)


@dataclass
class Session:
    id: str
    intents: int
    socket: Socket | None = None
    events: list = field(default_factory=list)
    """Kept whether or not a socket is attached, for a RESUME to replay."""

    def dispatch(self, event, data):
        if event.startswith("MESSAGE_REACTION_"):
            if not self.intents & (GUILD_REACTIONS if "guild_id" in data else DIRECT_REACTIONS):
                return
        elif event.startswith("MESSAGE_"):
            in_server = "guild_id" in data
            if not self.intents & (GUILD_MESSAGES if in_server else DIRECT_MESSAGES):
                return
            named = BOT in [user["id"] for user in (data["author"], *data["mentions"])]
            if in_server and not named and not self.intents & MESSAGE_CONTENT:
                data = data | {"content": "", "embeds": [], "attachments": [], "components": []}
        elif event.startswith(("GUILD_", "CHANNEL_", "THREAD_")) and not self.intents & GUILDS:
            return
        self.events.append((event, data))
        self.replay(len(self.events) - 1)

    def replay(self, after):
        if self.socket:
            for sequence, (event, data) in enumerate(self.events[after:], after + 1):
                self.socket.send(DISPATCH, data, s=sequence, t=event)


class Gateway:
    def __init__(self, platform):
        self._platform = platform
        self.sockets = []
        self.sessions = {}
        self.identifies = 0
        self.resumes = 0
        self.granted_intents = MESSAGE_CONTENT
        """The privileged ones that are switched on in the developer portal."""
        self.heartbeat_ms = 41250
        self.fail_resumes = False
        self.server_available = True
        platform.app.router.add_get("/gateway", self._serve)

    @property
    def url(self):
        return f"ws://127.0.0.1:{self._platform.port}/gateway"

    def dispatch(self, event, data):
        if self.server_available or "guild_id" not in data:
            for session in self.sessions.values():
                session.dispatch(event, data)

    def cut(self):
        for socket in self.sockets:
            self._detach(socket)
            socket.transport.abort()

    async def close(self, code):
        for socket in list(self.sockets):
            self._detach(socket)
            await socket.ws.close(code=code)

    def _detach(self, socket):
        if socket.session and socket.session.socket is socket:
            socket.session.socket = None

    async def _serve(self, request):
        ws = web.WebSocketResponse()
        await ws.prepare(request)
        if request.query.get("v") != "10":
            await ws.close(code=4012)
            return ws
        socket = Socket(request, ws)
        self.sockets.append(socket)
        writer = asyncio.create_task(socket.write())
        socket.send(HELLO, {"heartbeat_interval": self.heartbeat_ms})
        try:
            while (frame := await ws.receive()).type is WSMsgType.TEXT:
                if code := self._answer(socket, frame.json()):
                    await ws.close(code=code)
            if frame.type is WSMsgType.CLOSE and frame.data in (1000, 1001) and socket.session:
                self.sessions.pop(socket.session.id, None)
        finally:
            writer.cancel()
            self._detach(socket)
            self.sockets.remove(socket)
        return ws

    def _answer(self, socket, frame):
        """Returns a close code if the frame earns one."""
        op, data = frame["op"], frame["d"]
        if op == HEARTBEAT:
            return socket.send(ACK)
        if op not in (IDENTIFY, RESUME):
            self._platform.violations.append(f"unexpected opcode {op}")
            return 4001
        if socket.session:
            self._platform.violations.append("authenticated twice on one socket")
            return 4005
        if data["token"] != self._platform.token:
            return 4004
        return self._identify(socket, data) if op == IDENTIFY else self._resume(socket, data)

    def _identify(self, socket, data):
        self.identifies += 1
        if data["intents"] & PRIVILEGED & ~self.granted_intents:
            return 4014
        world = self._platform.world
        session = socket.session = Session(f"session-{self.identifies}", data["intents"], socket)
        self.sessions[session.id] = session
        ready = {
            "v": 10,
            "user": user_json(BOT),
            "guilds": [{"id": SERVER, "unavailable": True}] if world.joined_at else [],
            "session_id": session.id,
            "resume_gateway_url": self.url,
            "application": {"id": BOT, "flags": 0},
        }
        session.dispatch("READY", ready)
        if world.joined_at and self.server_available:
            session.dispatch("GUILD_CREATE", world.server_json() | {"unavailable": False})
        return None

    def _resume(self, socket, data):
        self.resumes += 1
        session = self.sessions.get(data["session_id"])
        if self.fail_resumes:
            return 4000
        if not session:
            return socket.send(INVALID, False)
        if not 0 < data["seq"] <= len(session.events):
            self._platform.violations.append(f"resumed from sequence {data['seq']}")
            return 4007
        socket.session, session.socket = session, socket
        session.replay(data["seq"])
        return session.dispatch("RESUMED", {})
