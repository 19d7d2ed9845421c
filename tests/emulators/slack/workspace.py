"""The chats, messages and files that Slack holds."""

from dataclasses import dataclass, field
from decimal import Decimal
from itertools import count

from kt_adapters import Place
from tests.emulators.platform import Posted
from tests.emulators.slack.rules import Refusal, require

TEAM, APP, BOT_USER, BOT = "T0TEAM", "A0APP", "U0KT", "B0KT"
KINDS = {"C": "channel", "G": "group", "D": "im"}


@dataclass
class Message:
    place: Place
    body: dict
    """As history returns it, but for what `Workspace.view` adds."""
    post: Posted | None = None
    """Set on the bot's own."""
    stream_mode: str | None = None

    @property
    def ts(self):
        return self.body["ts"]


@dataclass
class Chat:
    id: str
    error: str | None = None
    """Why the bot cannot use it."""
    messages: dict[str, Message] = field(default_factory=dict)
    name: str = "general"
    topic: str = ""
    members: set[str] = field(default_factory=lambda: {BOT_USER})
    facts: dict = field(default_factory=dict)
    """Fields of `conversations.info` that differ from the usual, such as `is_private`."""


class Workspace:
    def __init__(self, slack):
        self.slack = slack
        self.chats = {}
        self.names = {BOT_USER: "kt"}
        self.bot_users = {BOT_USER}
        self.guests = set()
        self.groups = {}
        self.files = {}
        self.serial = count(1)
        self._last_micros = 0

    def open(self, chat_id):
        return self.chats.setdefault(chat_id, Chat(chat_id))

    def chat(self, chat_id):
        """A chat that the bot may use."""
        require(chat_id in self.chats, "channel_not_found")
        chat = self.chats[chat_id]
        if chat.error:
            raise Refusal(chat.error)
        return chat

    def find(self, ts):
        return next(chat.messages[ts] for chat in self.chats.values() if ts in chat.messages)

    def add(self, place, body, *, long_ago=False):
        micros = int(self.slack.now() * 1e6)
        if long_ago:
            micros = (micros // 10**6 - 86_400) * 10**6 + next(self.serial)
        else:
            micros = self._last_micros = max(micros, self._last_micros + 1)
        body = {"type": "message", "ts": f"{micros // 10**6}.{micros % 10**6:06d}", **body}
        messages = self.open(place.chat).messages
        if place.thread:
            body["thread_ts"] = place.thread
            if parent := messages[place.thread].body.get("user"):
                body["parent_user_id"] = parent
        message = messages[body["ts"]] = Message(place, body)
        return message

    def add_file(self, file):
        file_id = f"F{next(self.serial):08d}"
        self.files[file_id] = file
        return file_id

    def describe_file(self, file_id):
        file, url = self.files[file_id], f"{self.slack.url}/files-pri/{file_id}"
        about = {"id": file_id, "name": file.name, "mimetype": file.mime, "size": len(file.data)}
        return about | {"mode": "hosted", "url_private": url, "url_private_download": url}

    def within(self, place):
        """A place's messages, oldest first. A broadcast reply is at the top level too."""
        found = [
            message
            for message in self.chats[place.chat].messages.values()
            if message.place == place
            or (not place.thread and message.body.get("subtype") == "thread_broadcast")
        ]
        return sorted(found, key=lambda message: Decimal(message.ts))

    def view(self, message, with_metadata=False):
        body = dict(message.body)
        if "metadata" in body and not with_metadata:
            body["metadata"] = {"event_type": body["metadata"]["event_type"]}
        if replies := self.within(Place(message.place.chat, message.ts)):
            body |= {"thread_ts": message.ts, "reply_count": len(replies)}
        return body
