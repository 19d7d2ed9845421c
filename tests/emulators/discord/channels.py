"""The REST routes for the account, channels, threads and members."""

from datetime import datetime

from tests.emulators.discord import defaults, rules
from tests.emulators.discord.gateway import MESSAGE_CONTENT
from tests.emulators.discord.rules import ApiError, require
from tests.emulators.discord.world import (
    BOT,
    NAMES,
    OTHER_SERVER,
    PERMISSIONS,
    SERVER,
    TEXT,
    THREAD,
    iso,
    user_json,
)


class ChannelRoutes:
    def __init__(self, platform, wire):
        self._platform = platform
        self._world = platform.world
        channel = "/channels/{channel}"
        wire.route("GET", "/users/@me", "me", lambda _: user_json(BOT) | defaults.OWN_USER)
        wire.route("GET", "/users/@me/guilds", "servers", self._servers)
        wire.route("GET", "/oauth2/applications/@me", "application", self._application)
        wire.route("GET", "/gateway/bot", "gateway", self._gateway)
        wire.route("POST", "/users/@me/channels", "open_dm", self._open_dm)
        wire.route("GET", "/guilds/{server}", "get_server", self._server)
        wire.route("GET", "/guilds/{server}/threads/active", "active", self._active)
        wire.route("GET", "/guilds/{server}/members/{user}", "member", self._member)
        wire.route("GET", "/guilds/{server}/channels", "channels", self._channels)
        wire.route("GET", channel + "/thread-members/{user}", "thread_member", self._thread_member)
        wire.route("GET", channel, "get_channel", lambda request: request.channel.json())
        wire.route("PATCH", channel, "edit_channel", self._edit)
        wire.route("POST", channel + "/typing", "typing", lambda _: None)
        wire.route("POST", channel + "/messages/{message}/threads", "thread", self._open_thread)
        wire.route("GET", channel + "/threads/archived/public", "archived", self._archived)

    def _application(self, _):
        """An unverified bot's Message Content intent shows as the "limited" flag."""
        granted = self._platform.gateway.granted_intents & MESSAGE_CONTENT
        flags = 1 << 19 if granted else 0
        return defaults.APPLICATION | {
            "id": BOT,
            "name": NAMES[BOT],
            "flags": flags,
            "flags_new": str(flags),
            "owner": user_json(self._platform.users[0]),
            "interactions_endpoint_url": self._platform.interactions_url,
        }

    def _servers(self, _):
        if not self._world.joined_at:
            return []
        name, granted = self._world.server_json()["name"], self._platform.server_permissions
        permissions = str(sum(PERMISSIONS[permission] for permission in granted))
        server = {"id": SERVER, "name": name, "owner": False, "permissions": permissions}
        return [defaults.LISTED_SERVER | server]

    def _gateway(self, _):
        gateway = self._platform.gateway
        limit = {"total": 1000, "remaining": 1000 - gateway.identifies, "max_concurrency": 1}
        limit["reset_after"] = 86_400_000
        return {"url": gateway.url, "shards": 1, "session_start_limit": limit}

    def _open_dm(self, request):
        return self._world.dm(str(request.body["recipient_id"])).json()

    def _server(self, request):
        server = self._joined(request)
        about = defaults.SERVER | {key: server[key] for key in ("id", "name", "owner_id", "roles")}
        if request.query.get("with_counts") in ("1", "true"):
            about["approximate_member_count"] = server["member_count"]
        return about

    def _active(self, request):
        """Of the whole server, the private threads that the bot is in included."""
        return {"threads": self._joined(request)["threads"][::-1], "members": [], "has_more": False}

    def _channels(self, request):
        """Those that the bot may not see are listed too."""
        return self._joined(request)["channels"]

    def _thread_member(self, request):
        user, thread = request.path["user"], request.channel
        if user not in thread.members:
            raise ApiError(404, 10007, "Unknown Member")
        return {"id": thread.id, "user_id": user, "join_timestamp": iso(0), "flags": 0}

    def _joined(self, request):
        if request.path["server"] == OTHER_SERVER:
            everyone = self._world.role_json(SERVER) | {"id": OTHER_SERVER}
            return self._world.server_json() | {"id": OTHER_SERVER, "roles": [everyone]}
        if request.path["server"] != SERVER or not self._world.joined_at:
            raise ApiError(404, 10004, "Unknown Guild")
        return self._world.server_json()

    def _member(self, request):
        user = request.path["user"]
        is_known = user in NAMES or user in self._world.roles
        if not is_known or request.path["server"] != SERVER:
            raise ApiError(404, 10007, "Unknown Member")
        return self._world.member_json(user) | {"user": user_json(user)}

    def _edit(self, request):
        if request.body != {"archived": False} or request.channel.locked:
            raise ApiError(403, 50013, "Missing Permissions")
        self._world.set_archived(request.channel, None)
        return request.channel.json()

    def _open_thread(self, request):
        channel, name = request.channel, request.body["name"]
        rules.check(1 <= rules.units(name.strip()) <= 100, "name", "Must be 1 to 100 long.")
        if channel.type != TEXT:
            raise ApiError(400, 50024, "Cannot execute action on this channel type")
        require(channel, "create_public_threads")
        root = self._world.messages.get(request.path["message"])
        if not root or root.channel is not channel:
            raise ApiError(404, 10008, "Unknown Message")
        if root.id in self._world.channels:
            raise ApiError(400, 160004, "A thread has already been created for this message")
        return self._world.open_thread(channel, root.id, name).json()

    def _archived(self, request):
        require(request.channel, "read_message_history")
        limit, before = int(request.query.get("limit", 50)), request.query.get("before")
        until = datetime.fromisoformat(before).timestamp() if before else float("inf")
        threads = [
            thread
            for thread in self._world.channels.values()
            if thread.parent is request.channel and thread.type == THREAD
            if 0 < (thread.archived_at or 0) < until
        ]
        threads.sort(key=lambda thread: -thread.archived_at)
        page = [thread.json() for thread in threads[:limit]]
        return {"threads": page, "members": [], "has_more": len(threads) > limit}
