"""The REST routes for messages and their files."""

import itertools
import mimetypes
import re

from aiohttp import web

from tests.emulators.discord import rules
from tests.emulators.discord.rules import ApiError, require, require_awake
from tests.emulators.discord.world import BOT, DEFAULT, FORUM, REPLY, Message
from tests.emulators.platform import Posted

NONCE_SECONDS = 180
SUPPRESS_EMBEDS = 1 << 2
IS_VOICE_MESSAGE = 1 << 13
UPLOAD_LIMIT = 10 * 2**20


class MessageRoutes:
    def __init__(self, platform, wire):
        self._platform = platform
        self._world = platform.world
        self._nonces = {}
        self._posts = {}
        every, one = "/channels/{channel}/messages", "/channels/{channel}/messages/{message}"
        wire.route("POST", every, "send", self._send)
        wire.route("GET", every, "history", self._history)
        wire.route("GET", one, "get_message", self._get)
        wire.route("PATCH", one, "edit", self._edit)
        wire.route("DELETE", one, "delete", self._delete)
        wire.route("PUT", one + "/reactions/{emoji}/@me", "react", self._react)
        platform.app.router.add_get("/cdn/{message}/{index}", self._download)

    def remove(self, message_id):
        del self._world.messages[message_id]
        if message_id in self._posts:
            self._posts[message_id].deleted = True

    def _send(self, request):
        channel, body = request.channel, request.body
        rules.check_message(body, bool(request.files))
        self._check_may_post(channel, request.files)
        is_voice = body.get("flags", 0) & IS_VOICE_MESSAGE
        seconds = rules.checked_voice(body, request.files, channel) if is_voice else None
        key = (channel.id, body.get("nonce"))
        first, at = self._nonces.get(key, (None, 0))
        if body.get("enforce_nonce") and self._platform.now() - at < NONCE_SECONDS:
            return self._world.message_json(self._find(channel, first)) | {"nonce": body["nonce"]}

        target = self._reply_target(channel, body.get("message_reference"))
        for file in request.files:  # Discord goes by the name, not by what the client says
            file.mime = mimetypes.guess_type(file.name)[0] or file.mime
        message = Message(self._world.new_id(), channel, BOT, "", files=request.files)
        message.type, message.reply_to = (REPLY, target.id) if target else (DEFAULT, None)
        post = Posted(message.id, channel.place, "", reply_to=message.reply_to, files=request.files)
        post.voice_seconds = seconds
        self._posts[message.id] = post
        self._platform.posted.append(post)
        self._write(message, body, target and target.author)
        self._world.post(message)
        if "nonce" not in body:
            return self._world.message_json(message)
        self._nonces[key] = (message.id, self._platform.now())
        return self._world.message_json(message) | {"nonce": body["nonce"]}

    def _check_may_post(self, channel, files):
        if channel.type == FORUM:
            raise ApiError(400, 50008, "Cannot send messages in a non-text channel")
        if channel.recipient in self._world.blocked_by:
            raise ApiError(403, 50007, "Cannot send messages to this user")
        require(channel, "send_messages_in_threads" if channel.parent else "send_messages")
        if channel.locked:
            raise ApiError(403, 160005, "Thread is locked")
        if files:
            require(channel, "attach_files")
        if any(len(file.data) > UPLOAD_LIMIT for file in files):
            raise ApiError(413, 40005, "Request entity too large")

    def _reply_target(self, channel, reference):
        if not reference:
            return None
        if not channel.allows("read_message_history"):
            raise ApiError(400, 160002, "Cannot reply without permission to read message history")
        target = self._world.messages.get(str(reference["message_id"]))
        if target and target.channel is channel:
            return target
        if reference.get("fail_if_not_exists", True):
            raise rules.form_error("message_reference", "Unknown message", ApiError)
        return None

    def _write(self, message, body, replied_author=None):
        post = self._posts[message.id]
        post.text = message.content = (body.get("content") or "").strip()
        post.versions.append(post.text)
        post.pinged |= rules.pinged_by(body, message.channel, replied_author)
        if "flags" in body:
            message.extra["flags"] = body["flags"]
        if not message.extra.get("flags", 0) & SUPPRESS_EMBEDS:
            self._platform.fetched_links += re.findall(r"(?<!<)https?://[^\s)]+", post.text)
        if "components" in body:
            message.extra["components"] = _numbered(body["components"], itertools.count(1))
            post.buttons = {each["label"]: each["custom_id"] for each in rules.buttons_in(body)}

    def _edit(self, request):
        message = self._find(request.channel, request.path["message"])
        if message.author != BOT:
            raise rules.Malformed(403, 50005, "Cannot edit a message authored by another user")
        require_awake(request.channel)
        body = {"content": message.content} | request.body
        rules.check_message(body, bool(message.files))
        self._write(message, body)
        self._world.announce_message("MESSAGE_UPDATE", message)
        return self._world.message_json(message)

    def _delete(self, request):
        message = self._find(request.channel, request.path["message"])
        if message.author != BOT:
            raise ApiError(403, 50013, "Missing Permissions")
        self.remove(message.id)

    def _get(self, request):
        if not request.channel.allows("read_message_history"):
            raise ApiError(403, 50001, "Missing Access")
        return self._world.message_json(self._find(request.channel, request.path["message"]))

    def _history(self, request):
        """Newest first, also with `after`. It holds neither nonces nor members."""
        limit = int(request.query.get("limit", 50))
        rules.check(1 <= limit <= 100, "limit", "Must be between 1 and 100.")
        if not request.channel.allows("read_message_history"):
            return []
        after, before = int(request.query.get("after", 0)), int(request.query.get("before", 2**64))
        found = [
            message
            for message in self._world.messages.values()
            if message.channel is request.channel and after < int(message.id) < before
        ]
        page = found[:limit] if "after" in request.query else found[-limit:]
        return [self._world.message_json(message) for message in reversed(page)]

    def _react(self, request):
        message = self._find(request.channel, request.path["message"])
        require(request.channel, "add_reactions")
        require(request.channel, "read_message_history")
        require_awake(request.channel)
        if request.path["emoji"].isascii():
            raise rules.Malformed(400, 10014, "Unknown Emoji")
        self._platform.reactions.append((message.id, request.path["emoji"]))
        self._world.announce_reaction(BOT, message, request.path["emoji"])

    def _find(self, channel, message_id):
        message = self._world.messages.get(message_id)
        if not message or message.channel is not channel:
            raise ApiError(404, 10008, "Unknown Message")
        return message

    async def _download(self, http):
        if "Authorization" in http.headers:
            self._platform.violations.append("the token was sent to the CDN")
        message = self._world.messages.get(http.match_info["message"])
        if not message or int(http.query["ex"], 16) < self._platform.now():
            return web.Response(status=404, text="This content is no longer available.")
        file = message.files[int(http.match_info["index"])]
        return web.Response(body=file.data, headers={"Content-Type": file.mime})


def _numbered(components, ids):
    """Discord gives each component an id."""
    numbered = [{"id": next(ids)} | component for component in components]
    for component in numbered:
        if "components" in component:
            component["components"] = _numbered(component["components"], ids)
    return numbered
