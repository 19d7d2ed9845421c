"""What Discord refuses, and whom a message notifies."""

import re
from base64 import b64decode
from collections import defaultdict


class ApiError(Exception):
    def __init__(self, status, code, message, **fields):
        super().__init__(message)
        self.status = status
        self.body = {"code": code, "message": message} | fields


class Malformed(ApiError):
    """A request that no correct client makes, whatever the server's state."""


def form_error(field, problem, kind=Malformed):
    errors = {field: {"_errors": [{"code": "INVALID", "message": problem}]}}
    return kind(400, 50035, "Invalid Form Body", errors=errors)


def rate_limited(seconds):
    fields = {"retry_after": seconds, "global": False}
    return ApiError(429, 0, "You are being rate limited.", **fields)


def check(holds, field, problem):
    if not holds:
        raise form_error(field, problem)


def require(channel, permission):
    if not channel.allows(permission):
        raise ApiError(403, 50013, "Missing Permissions")


def require_awake(channel):
    if channel.archived_at:
        raise ApiError(400, 50083, "Thread is archived")


def units(text):
    return len(text.encode("utf-16-le")) // 2


def is_snowflake(value):
    return isinstance(value, str) and re.fullmatch("0|[1-9][0-9]*", value)


def check_message(body, has_files=False):
    content = body.get("content") or ""
    check(units(content) <= 2000, "content", "Must be 2000 or fewer in length.")
    check(len(str(body.get("nonce", ""))) <= 25, "nonce", "Must be 25 or fewer in length.")
    if not (content.strip() or has_files or body.get("embeds") or body.get("components")):
        raise Malformed(400, 50006, "Cannot send an empty message")

    allowed = body.get("allowed_mentions") or {}
    for kind in ("users", "roles"):
        named = allowed.get(kind, [])
        check(not (named and kind in allowed.get("parse", [])), "allowed_mentions", "Exclusive.")
        check(all(map(is_snowflake, named)), "allowed_mentions", "Not a snowflake.")
    if reference := body.get("message_reference"):
        check(is_snowflake(reference["message_id"]), "message_reference", "Not a snowflake.")

    rows = body.get("components") or []
    check(len(rows) <= 5, "components", "Must be 5 or fewer in length.")
    for row in rows:
        check(row["type"] == 1 and 1 <= len(row["components"]) <= 5, "components", "Bad row.")
    buttons = buttons_in(body)
    for button in buttons:
        check(button["type"] == 2 and button["style"] in range(1, 5), "components", "Bad button.")
        check(1 <= units(button["label"]) <= 80, "components", "Label must be 1 to 80 long.")
        check(1 <= len(button["custom_id"]) <= 100, "components", "Id must be 1 to 100 long.")
    distinct = {button["custom_id"] for button in buttons}
    check(len(distinct) == len(buttons), "components", "Custom id cannot be duplicated.")


def checked_voice(body, files, channel):
    """Returns a voice message's length."""
    if body.get("content") or body.get("embeds") or body.get("components"):
        raise Malformed(400, 50159, "Voice messages do not support additional content.")
    if len(files) != 1 or not files[0].mime.startswith("audio/"):
        raise Malformed(400, 50160, "Voice messages must have a single audio attachment.")
    [about] = body["attachments"]
    if not (about.get("duration_secs") and about.get("waveform")):
        raise Malformed(400, 50161, "Voice messages must have supporting metadata.")
    check(len(b64decode(about["waveform"], validate=True)) <= 256, "attachments", "Too long.")
    if not channel.allows("send_voice_messages"):
        raise ApiError(400, 50173, "You cannot send voice messages in this channel.")
    return about["duration_secs"]


def buttons_in(body):
    return [button for row in body.get("components") or [] for button in row["components"]]


def check_commands(commands):
    check(len(commands) <= 100, "commands", "Must be 100 or fewer in length.")
    for command in commands:
        for part in (command, *command.get("options", [])):
            name = part["name"]
            check(re.fullmatch(r"[-\w]{1,32}", name) and name == name.lower(), "name", "Invalid.")
            check(1 <= len(part["description"]) <= 100, "description", "Must be 1 to 100 long.")


def pinged_by(body, channel, replied_author=None):
    """With no `allowed_mentions`, every mention notifies."""
    content = body.get("content") or ""
    everything = {"parse": ["users", "roles", "everyone"], "replied_user": True}
    allowed = body.get("allowed_mentions") or everything
    parse = allowed.get("parse", [])

    def mentioned(kind, pattern):
        named = [str(each) for each in allowed.get(kind, [])]
        return {each for each in re.findall(pattern, content) if kind in parse or each in named}

    pinged = mentioned("users", r"<@!?(\d+)>")
    pinged |= {f"role:{role}" for role in mentioned("roles", r"<@&(\d+)>")}
    may_shout = "everyone" in parse and channel.allows("mention_everyone")
    if may_shout and re.search("@(everyone|here)", content):
        pinged.add("everyone")
    if replied_author and allowed.get("replied_user"):
        pinged.add(replied_author)
    return pinged


class RateLimits:
    """50 requests a second in all; 5 sends, and 5 edits, in 5 seconds to a channel."""

    def __init__(self):
        self._times = defaultdict(list)

    def spend(self, kind, place, now):
        self._spend("global", 50, 1, now)
        if kind in ("send", "upload", "edit"):
            self._spend((kind == "edit", place), 5, 5, now)

    def _spend(self, bucket, calls, seconds, now):
        times = self._times[bucket] = [at for at in self._times[bucket] if at > now - seconds]
        if len(times) >= calls:
            raise rate_limited(times[0] + seconds - now)
        times.append(now)
