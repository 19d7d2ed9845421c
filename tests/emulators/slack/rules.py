"""What Slack demands of an app, and of what it posts."""

import re

HISTORY = {"C": "channels:history", "G": "groups:history", "D": "im:history"}
"""The scope for reading a chat, by the first letter of its id."""
LISTING = {
    "public_channel": "channels:read",
    "private_channel": "groups:read",
    "im": "im:read",
    "mpim": "mpim:read",
}
# Each method's scope (None: it has none, or one that depends on the chat) and calls per minute.
METHODS = {
    "apps.connections.open": (None, 20),
    "assistant.threads.setStatus": ("chat:write", 600),
    "auth.test": (None, 600),
    "chat.appendStream": ("chat:write", 100),
    "chat.delete": ("chat:write", 50),
    "chat.postMessage": ("chat:write", 300),
    "chat.startStream": ("chat:write", 20),
    "chat.stopStream": ("chat:write", 20),
    "chat.update": ("chat:write", 50),
    "conversations.history": (None, 50),
    "conversations.info": (None, 50),
    "conversations.members": (None, 100),
    "conversations.open": ("im:write", 50),
    "conversations.replies": (None, 50),
    "files.completeUploadExternal": ("files:write", 100),
    "files.getUploadURLExternal": ("files:write", 100),
    "files.info": ("files:read", 100),
    "reactions.add": ("reactions:write", 50),
    "usergroups.users.list": ("usergroups:read", 20),
    "users.conversations": (None, 50),
    "users.list": ("users:read", 20),
    "users.info": ("users:read", 100),
}
EVENTS = {
    "app_mention": "app_mentions:read",
    "app_uninstalled": None,
    "channel_archive": "channels:read",
    "channel_deleted": "channels:read",
    "channel_left": "channels:read",
    "group_archive": "groups:read",
    "group_deleted": "groups:read",
    "group_left": "groups:read",
    "message.channels": "channels:history",
    "message.groups": "groups:history",
    "message.im": "im:history",
    "message.mpim": "mpim:history",
    "pin_added": "pins:read",
    "reaction_added": "reactions:read",
    "reaction_removed": "reactions:read",
}
SCOPES = {
    *(scope for scope, _ in METHODS.values()),
    *EVENTS.values(),
    *LISTING.values(),
    "commands",
    "files:read",
} - {None}
EMOJI = {
    "eyes": "👀",
    "+1": "👍",
    "thumbsup": "👍",
    "-1": "👎",
    "thumbsdown::skin-tone-4": "👎🏽",
    "ok_hand": "👌",
    "fire": "🔥",
    "heart": "❤\ufe0f",
    "tada": "🎉",
    "thinking_face": "🤔",
    "unicorn_face": "🦄",
    "wave": "👋",
}
TEXT = 4000
MARKDOWN = 12_000


def name_of(emoji):
    names = [name for name, each in EMOJI.items() if each == emoji]
    assert names, f"add Slack's name for {emoji} to `EMOJI`"
    return names[0]


class Refusal(Exception):
    """An answer with `ok: false`."""

    def __init__(self, code, **fields):
        self.body = {"ok": False, "error": code, **fields}


def require(condition, code, **fields):
    if not condition:
        raise Refusal(code, **fields)


def units(text):
    return len(text.encode("utf-16-le")) // 2


def escape(text):
    """As Slack's clients do. Mentions and links that are already in Slack's form are kept."""
    parts = re.split(r"(<(?:[@#!]|https?:|mailto:)[^<>]*>)", text)
    parts[::2] = [
        p.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;") for p in parts[::2]
    ]
    return "".join(parts)


def pings(text):
    """Whom a text notifies. These forms are taken to be live everywhere, in code too."""
    found = set(re.findall(r"<@(\w+)[|>]", text))
    found |= {f"role:{group}" for group in re.findall(r"<!subteam\^(\w+)[|>]", text)}
    if re.search(r"<!(channel|here|everyone|group)[|>]", text):
        found.add("everyone")
    return found


def check_blocks(blocks):
    require(len(blocks) <= 50, "invalid_blocks")
    for block in blocks:
        require(_is_valid(block), "invalid_blocks")
    markdown = sum(units(block["text"]) for block in blocks if block["type"] == "markdown")
    require(markdown <= MARKDOWN, "msg_blocks_too_long")


def kept_metadata(metadata):
    """Slack drops metadata with a bad type, and only warns."""
    require(isinstance(metadata.get("event_payload"), dict), "invalid_metadata_format")
    return metadata if re.fullmatch(r"\w+", metadata.get("event_type", "")) else None


def _is_valid(block):
    match block:
        case {"type": "markdown", "text": str(text)}:
            return bool(text.strip())
        case {"type": "section", "text": {"type": "plain_text" | "mrkdwn", "text": str(text)}}:
            return 0 < units(text) <= 3000
        case {"type": "actions", "elements": [*buttons]} if all(map(_is_button, buttons)):
            return 0 < len(buttons) == len({button["action_id"] for button in buttons}) <= 25
    return False


def _is_button(element):
    match element:
        case {
            "type": "button",
            "text": {"type": "plain_text", "text": label},
            "action_id": action,
            "value": value,
        }:
            return 0 < len(label) <= 75 and len(action) <= 255 and 0 < len(value) <= 2000
    return False
