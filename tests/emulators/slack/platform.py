"""The workspace as its people use it."""

import asyncio
import json
import re
from functools import partial
from uuid import uuid4

from kt_adapters import Place
from tests.emulators.platform import Platform
from tests.emulators.slack import rules
from tests.emulators.slack.events import Events
from tests.emulators.slack.web_api import WebApi
from tests.emulators.slack.workspace import APP, BOT_USER, KINDS, TEAM, Workspace

_SUBSCRIPTIONS = {"channel": "message.channels", "group": "message.groups", "im": "message.im"}


class Slack(Platform):
    type = "slack"
    users = ("U0ANA", "U0BEN", "U0CHO")
    room = Place("C0GENERAL")
    server_id = TEAM
    bot_id = BOT_USER
    bot_token = "xoxb-emulated-bot-token"
    app_token = "xapp-emulated-app-token"
    signing_secret = "emulated-signing-secret"

    def __init__(self):
        super().__init__()
        self.scopes = set(rules.SCOPES)
        self.streams = True
        """Whether the workspace has native streaming."""
        self.rate_limits = False
        self.throttled = 0
        """How many calls the rate limits have turned away."""
        self.page_size = 200
        self.requests = []
        """Every Web API call, as (method, arguments)."""
        self.statuses = {}
        """The status line of each thread."""
        self.workspace = Workspace(self)
        self.workspace.names |= dict(zip(self.users, ("Ana", "Ben", "Cho"), strict=True))
        self.workspace.open(self.room.chat).members.update(self.users)
        self.events = Events(self)
        self.app.router.add_get("/link", self.events.serve_socket)
        self._api = WebApi(self)
        self._echoes = []

    async def __aenter__(self):
        self._retrying = asyncio.create_task(self.events.keep_retrying())
        return await super().__aenter__()

    async def __aexit__(self, *error):
        self._retrying.cancel()
        await self.events.close()
        await super().__aexit__(*error)

    def config(self):
        return self._config(app_token=self.app_token)

    def http_config(self):
        """The settings for HTTP events. `deliver_to` then says where they go."""
        return self._config(signing_secret=self.signing_secret)

    async def deliver_to(self, url):
        """Set the app's Request URL, which must first answer a challenge."""
        challenge = uuid4().hex
        body = json.dumps({"type": "url_verification", "challenge": challenge})
        status, answer = await self.events.post(url, body)
        assert status == 200 and challenge in answer, f"the challenge got {status}: {answer}"
        self.events.request_url = url

    @property
    def open_sockets(self):
        return len(self.events.sockets)

    @property
    def connected(self):
        return bool(self.events.sockets or self.events.request_url)

    def give_role(self, user, group_id):
        self.workspace.groups.setdefault(group_id, set()).add(user)

    def dm(self, user):
        return Place(self.workspace.open(f"D{user[1:]}").id)

    def new_thread(self):
        root = self.workspace.add(
            self.room, {"user": self.users[0], "text": "A topic"}, long_ago=True
        )
        return Place(self.room.chat, root.ts)

    def new_room(self, name, members=None):
        """Today a private channel's id begins with C too."""
        chat = self.workspace.open(f"C0ROOM{next(self.workspace.serial)}")
        chat.name, chat.facts["is_private"] = name, members is not None
        chat.members.update(self.users if members is None else members)
        return Place(chat.id)

    def mention(self, user):
        return f"<@{user}>"

    def link(self, place, message_id):
        thread = f"?thread_ts={place.thread}&cid={place.chat}" if place.thread else ""
        return (
            f"https://acme.slack.com/archives/{place.chat}/p{message_id.replace('.', '')}{thread}"
        )

    def mute(self, user, place):
        only = {"type": ["admin"], "user": [other for other in self.users if other != user]}
        self.workspace.chats[place.chat].facts["properties"] = {"posting_restricted_to": only}

    async def say(self, user, place, text, *, mention=False, reply_to=None, files=(), bot=False):
        """A reply goes in the thread under its message; within a thread, it shares the message."""
        text = re.sub(r"&lt;(@U\w+)&gt;", r"<\1>", rules.escape(text))  # as `mention` writes it
        body = {"user": user, "text": f"<@{BOT_USER}> " * mention + text}
        if reply_to and place.thread in (None, reply_to):
            place = Place(place.chat, reply_to)
        elif reply_to:
            body["attachments"] = [self.share(reply_to)]
        if files:
            ids = map(self.workspace.add_file, files)
            body |= {"subtype": "file_share", "files": list(map(self.workspace.describe_file, ids))}
        if bot:
            self.workspace.bot_users.add(user)
            body |= {"bot_id": f"B{user[1:]}", "bot_profile": {"name": "Other bot"}}
        return await self.write(place, **body)

    async def write(self, place, **body):
        """Add a message with exactly these fields. Returns its id."""
        message = self.workspace.add(place, body)
        await self.redeliver(message.ts)
        return message.ts

    def connect_file(self, file):
        """The stub that stands for a file in a Slack Connect channel."""
        stub = {"mode": "file_access", "file_access": "check_file_info", "created": 0, "user": ""}
        return stub | {"id": self.workspace.add_file(file)}

    def share(self, message_id):
        """The attachment that a shared message becomes."""
        body = self.workspace.find(message_id).body
        name = self.workspace.names.get(body.get("user"))
        url = f"https://team.slack.com/archives/p{message_id}"
        shared = {"author_name": name, "text": body["text"], "files": body.get("files", [])}
        return shared | {"ts": message_id, "is_share": True, "is_msg_unfurl": True, "from_url": url}

    async def redeliver(self, message_id):
        message = self.workspace.find(message_id)
        await self._announce(message.place.chat, message.body)
        await self._announce_mention(message)

    async def edit(self, message_id, text):
        message = self.workspace.find(message_id)
        edited = {"user": message.body["user"], "ts": f"{self.now():.6f}"}
        message.body |= {"text": rules.escape(text), "edited": edited}
        await self._announce(message.place.chat, self._changed(message))
        await self._announce_mention(message)

    async def unfurl(self, message_id, url, title):
        message = self.workspace.find(message_id)
        message.body["attachments"] = [{"from_url": url, "title": title}]
        await self._announce(message.place.chat, self._changed(message))

    async def command(self, user, place, name, arguments=""):
        words = f"{name} {arguments}".strip()
        if place.thread:
            await self.say(user, place, f"!{words}")
        elif "commands" in self.scopes:
            payload = {"command": "/kt", "text": rules.escape(words), "trigger_id": uuid4().hex}
            where = {"team_id": TEAM, "channel_id": place.chat, "user_id": user}
            await self.events.send("slash_commands", payload | where)

    async def press(self, user, post, label):
        message = self.workspace.find(post.id)
        buttons = [b for block in message.body["blocks"] for b in block.get("elements", ())]
        payload = {
            "type": "block_actions",
            "trigger_id": uuid4().hex,
            "team": {"id": TEAM},
            "user": {"id": user, "team_id": TEAM},
            "channel": {"id": post.place.chat},
            "message": self.workspace.view(message),
            "actions": [next(b for b in buttons if b["text"]["text"] == label) | {"block_id": "b"}],
        }
        await self.events.send("interactive", payload)

    async def join(self, user):
        self.workspace.chats[self.room.chat].members.add(user)
        self.workspace.names.setdefault(user, f"User {user}")
        text = f"<@{user}> has joined the channel"
        await self.write(self.room, user=user, subtype="channel_join", text=text)

    async def set_topic(self, user, topic):
        topic = self.workspace.chats[self.room.chat].topic = rules.escape(topic)
        text = f"set the channel topic: {topic}"
        await self.write(self.room, user=user, subtype="channel_topic", topic=topic, text=text)

    async def pin(self, user, message_id):
        message = self.workspace.find(message_id)
        chat = message.place.chat
        item = {"type": "message", "channel": chat, "message": self.workspace.view(message)}
        await self.emit({"type": "pin_added", "user": user, "channel_id": chat, "item": item})

    async def react(self, user, message_id, emoji):
        await self.emit(self._reaction(user, message_id, rules.name_of(emoji)))

    async def unreact(self, user, message_id, emoji):
        added = self._reaction(user, message_id, rules.name_of(emoji))
        await self.emit(added | {"type": "reaction_removed"})

    async def drop_link(self):
        for _, transport in self.events.sockets:
            transport.abort()
        while any(transport.is_closing() for _, transport in self.events.sockets):
            await asyncio.sleep(0)

    async def block(self, user):
        """Nobody can block an app on Slack. The nearest thing is a DM that is gone."""
        self.workspace.chats[self.dm(user).chat].error = "channel_not_found"

    async def remove_bot(self, chat):
        self.workspace.chats[chat].error = "not_in_channel"
        await self.emit({"type": f"{KINDS[chat[0]]}_left", "channel": chat})

    async def archive(self, chat):
        self.workspace.chats[chat].error = "is_archived"
        await self.emit({"type": f"{KINDS[chat[0]]}_archive", "channel": chat})

    async def emit(self, event, subscription=None):
        """Send an event, if the app has the scope for it."""
        if rules.EVENTS[subscription or event["type"]] in {None, *self.scopes}:
            wrapper = {"type": "event_callback", "team_id": TEAM, "api_app_id": APP}
            wrapper |= {"event_id": f"Ev{uuid4().hex[:10]}", "event": event}
            await self.events.send("events_api", wrapper)

    def require_scope(self, scope):
        rules.require(scope in self.scopes, "missing_scope", needed=scope)

    def echo(self, message, is_new):
        """Slack tells an app about its own posts and edits too."""
        body = dict(message.body) if is_new else self._changed(message)
        self._echoes.append(partial(self._announce, message.place.chat, body))

    def echo_reaction(self, message_id, name):
        self._echoes.append(partial(self.emit, self._reaction(BOT_USER, message_id, name)))

    async def send_echoes(self):
        while self._echoes:
            await self._echoes.pop(0)()

    def _config(self, **transport):
        return {"bot_token": self.bot_token, "api_url": f"{self.url}/api/", **transport}

    def _reaction(self, user, message_id, name):
        message = self.workspace.find(message_id)
        item = {"type": "message", "channel": message.place.chat, "ts": message.ts}
        event = {"type": "reaction_added", "user": user, "reaction": name, "item": item}
        return event | {"item_user": message.body.get("user"), "event_ts": f"{self.now():.6f}"}

    def _changed(self, message):
        event = {"type": "message", "subtype": "message_changed", "hidden": True}
        return event | {"ts": f"{self.now():.6f}", "message": dict(message.body)}

    async def _announce(self, chat, body):
        kind = KINDS[chat[0]]
        if not self.workspace.chats[chat].error:
            await self.emit(body | {"channel": chat, "channel_type": kind}, _SUBSCRIPTIONS[kind])

    async def _announce_mention(self, message):
        chat, body = message.place.chat, message.body
        heard = not (chat.startswith("D") or self.workspace.chats[chat].error)
        if (
            heard
            and f"<@{BOT_USER}>" in body.get("text", "")
            and body.get("subtype") != "channel_join"
        ):
            event = {key: value for key, value in body.items() if key != "subtype"}
            await self.emit(event | {"type": "app_mention", "channel": chat})
