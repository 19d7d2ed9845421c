"""One server, its people and their messages, and the JSON in which Discord describes them."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import UTC, datetime

from kt_adapters import Place
from tests.emulators.discord import defaults

EPOCH_MS = 1420070400000
HAS_THREAD = 1 << 5
TEXT, DM, VOICE, THREAD, PRIVATE_THREAD, FORUM = 0, 1, 2, 11, 12, 15
DEFAULT, PINNED, JOINED, THREAD_CREATED, REPLY, COMMAND_ANSWER = 0, 6, 7, 18, 19, 20

OTHER_SERVER, OWNER = "700000000000000004", "700000000000000005"
"""The bot is in this server too, where none of `NAMES` is. Nor is any of them the owner."""
SERVER, BOT, BOT_ROLE = "700000000000000001", "700000000000000002", "700000000000000003"
NAMES = {
    "700000000000000011": "Ana",
    "700000000000000012": "Ben",
    "700000000000000013": "Cleo",
    BOT: "Helper",
}
PERMISSIONS = {
    "add_reactions": 1 << 6,
    "view_channel": 1 << 10,
    "send_messages": 1 << 11,
    "embed_links": 1 << 14,
    "attach_files": 1 << 15,
    "read_message_history": 1 << 16,
    "mention_everyone": 1 << 17,
    "connect": 1 << 20,
    "create_public_threads": 1 << 35,
    "send_messages_in_threads": 1 << 38,
    "send_voice_messages": 1 << 46,
}
_EVERYONES = (
    "view_channel",
    "connect",
    "read_message_history",
    "send_messages",
    "send_messages_in_threads",
)


def _bits(permissions):
    return str(sum(PERMISSIONS[name] for name in permissions))


def iso(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat()


def time_of(snowflake):
    return ((int(snowflake) >> 22) + EPOCH_MS) / 1000


def user_json(user, bot=False):
    name = NAMES.get(user, f"User {user}")
    fields = {"id": user, "username": name.lower(), "global_name": name}
    return defaults.USER | fields | {"bot": bot or user == BOT}


@dataclass
class Channel:
    id: str
    type: int
    name: str = ""
    parent: "Channel | None" = None
    recipient: str | None = None
    last_message_id: str | None = None
    denied: set[str] = field(default_factory=set)
    archived_at: float | None = None
    locked: bool = False
    topic: str | None = None
    overwrites: dict[str, tuple[set[str], set[str]]] = field(default_factory=dict)
    """What is allowed and what is denied, by a person's or a role's id."""
    members: set[str] = field(default_factory=set)
    """Who has been added to a private thread."""
    server: str = SERVER
    nsfw: bool = False

    @property
    def place(self):
        return Place(self.parent.id, self.id) if self.parent else Place(self.id)

    def allows(self, permission):
        return permission not in (self.parent or self).denied

    def json(self):
        fields = {"id": self.id, "type": self.type, "last_message_id": self.last_message_id}
        fields["flags"] = 0
        if self.type == DM:
            return fields | {"recipients": [user_json(self.recipient)]}
        fields |= {"guild_id": self.server, "name": self.name}
        if self.type == VOICE:
            fields |= {"bitrate": 64000, "user_limit": 0}
        if not self.parent:
            ours = {BOT_ROLE: ((), self.denied)} if self.denied else {}
            overwrites = [
                {"id": id, "type": int(id in NAMES), "allow": _bits(allow), "deny": _bits(deny)}
                for id, (allow, deny) in (ours | self.overwrites).items()
            ]
            return fields | {
                "position": 0,
                "topic": self.topic,
                "nsfw": self.nsfw,
                "permission_overwrites": overwrites,
            }
        return fields | {
            "parent_id": self.parent.id,
            "owner_id": next(iter(NAMES)),
            "message_count": 0,
            "total_message_sent": 0,
            "member_count": 1,
            "thread_metadata": {
                "archived": self.archived_at is not None,
                "archive_timestamp": iso(self.archived_at or time_of(self.id)),
                "auto_archive_duration": 1440,
                "locked": self.locked,
            },
        }


@dataclass
class Message:
    id: str
    channel: Channel
    author: str
    content: str
    bot: bool = False
    type: int = DEFAULT
    reply_to: str | None = None
    files: list = field(default_factory=list)
    extra: dict = field(default_factory=dict)
    """Further fields of its JSON, such as `embeds`."""


class World:
    def __init__(self, platform):
        self._platform = platform
        self._last_id = 0
        self.channels = {}
        self.messages = {}
        self.roles = defaultdict(set, {BOT: {BOT_ROLE}})
        self.members = set(NAMES)
        self.blocked_by = set()
        self.joined_at = time_of(SERVER)
        """None while the bot is not in the server."""

    def new_id(self):
        ms = int(self._platform.now() * 1000) - EPOCH_MS
        self._last_id = max(self._last_id + 1, ms << 22)
        return str(self._last_id)

    def channel_at(self, place):
        return self.channels[place.thread or place.chat]

    def add_channel(self, channel):
        self.channels[channel.id] = channel
        return channel

    def dm(self, user):
        for channel in self.channels.values():
            if channel.recipient == user:
                return channel
        return self.add_channel(Channel(self.new_id(), DM, recipient=user))

    def open_thread(self, parent, thread_id, name, kind=THREAD):
        thread = self.add_channel(Channel(thread_id, kind, name, parent))
        self.announce(thread, "THREAD_CREATE", thread.json() | {"newly_created": True})
        return thread

    def set_archived(self, thread, at):
        thread.archived_at = at
        self.announce(thread, "THREAD_UPDATE", thread.json())

    def post(self, message):
        channel = message.channel
        if channel.archived_at:
            self.set_archived(channel, None)
        channel.last_message_id = message.id
        self.messages[message.id] = message
        self.announce_message("MESSAGE_CREATE", message)
        return message

    def sees(self, channel):
        return channel.type == DM or (self.joined_at and channel.allows("view_channel"))

    def announce(self, channel, event, data):
        if self.sees(channel):
            self._platform.gateway.dispatch(event, data)

    def announce_message(self, event, message):
        data = self.message_json(message)
        if message.channel.type != DM:  # only the socket tells these
            data |= {"guild_id": SERVER, "member": self.member_json(message.author)}
        self.announce(message.channel, event, data)

    def announce_reaction(self, user, message, emoji):
        data = {
            "user_id": user,
            "channel_id": message.channel.id,
            "message_id": message.id,
            "message_author_id": message.author,
            "emoji": {"id": None, "name": emoji},
            "burst": False,
            "type": 0,
        }
        if message.channel.type != DM:
            member = self.member_json(user) | {"user": user_json(user)}
            data |= {"guild_id": SERVER, "member": member}
        self.announce(message.channel, "MESSAGE_REACTION_ADD", data)

    def announce_removal(self, message, user=None, emoji=None):
        """Unlike an addition, it names no member. Without a user, it takes off everyone's."""
        data = {"channel_id": message.channel.id, "message_id": message.id}
        if message.channel.type != DM:
            data["guild_id"] = SERVER
        if emoji:
            data["emoji"] = {"id": None, "name": emoji}
        if user:
            data |= {"user_id": user, "burst": False, "type": 0}
        kind = "REMOVE" if user else "REMOVE_EMOJI" if emoji else "REMOVE_ALL"
        self.announce(message.channel, f"MESSAGE_REACTION_{kind}", data)

    def message_json(self, message, nested=False):
        users = dict.fromkeys(re.findall(r"<@!?(\d+)>", message.content))
        data = {
            "id": message.id,
            "channel_id": message.channel.id,
            "type": message.type,
            "author": user_json(message.author, message.bot),
            "content": message.content,
            "timestamp": iso(time_of(message.id)),
            "edited_timestamp": None,
            "mentions": [user_json(user) for user in users],
            "mention_roles": re.findall(r"<@&(\d+)>", message.content),
            "mention_everyone": "@everyone" in message.content,
            "attachments": self.files_json(message),
            "embeds": [],
            "components": [],
            "flags": HAS_THREAD * (message.id in self.channels and not message.channel.parent),
            "pinned": False,
            "tts": False,
        }
        if message.reply_to:
            data["message_reference"] = {
                "type": 0,
                "channel_id": message.channel.id,
                "message_id": message.reply_to,
            }
            if not nested:
                target = self.messages.get(message.reply_to)
                data["referenced_message"] = target and self.message_json(target, nested=True)
        return data | message.extra

    def files_json(self, message):
        expires = int(self._platform.now()) + 86400
        return [
            {
                "id": str(int(message.id) + 1000 + index),
                "filename": file.name,
                "content_type": file.mime,
                "size": len(file.data),
                "url": (url := f"{self._platform.url}/cdn/{message.id}/{index}?ex={expires:x}"),
                "proxy_url": url,
            }
            for index, file in enumerate(message.files)
        ]

    def member_json(self, user):
        joined = self.joined_at if user == BOT and self.joined_at else time_of(SERVER)
        return defaults.MEMBER | {"roles": sorted(self.roles[user]), "joined_at": iso(joined)}

    def role_json(self, role):
        data = {"id": role, "name": f"role-{role}", "permissions": "0", "position": 1}
        data |= defaults.ROLE
        if role == SERVER:
            return data | {"name": "@everyone", "position": 0, "permissions": _bits(_EVERYONES)}
        if role == BOT_ROLE:
            granted = str(sum(PERMISSIONS.values()))
            return data | {"permissions": granted, "managed": True, "tags": {"bot_id": BOT}}
        return data

    def server_json(self):
        channels = [c for c in self.channels.values() if c.type != DM and c.server == SERVER]
        roles = {SERVER}.union(*self.roles.values())
        return defaults.SERVER | {
            "id": SERVER,
            "name": "Test server",
            "owner_id": OWNER,
            "member_count": len(self.members),
            "roles": [self.role_json(role) for role in roles],
            "members": [self.member_json(BOT) | {"user": user_json(BOT)}],
            "channels": [channel.json() for channel in channels if not channel.parent],
            "threads": [
                channel.json()
                for channel in channels
                if channel.parent and not channel.archived_at and self.sees(channel)
            ],
        }
