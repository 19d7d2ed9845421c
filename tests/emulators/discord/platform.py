"""Discord as a test sees it: one server, a bot, and what people do there."""

from tests.emulators.discord.channels import ChannelRoutes
from tests.emulators.discord.gateway import Gateway
from tests.emulators.discord.interactions import COMMAND, PRESS, Interactions
from tests.emulators.discord.messages import MessageRoutes
from tests.emulators.discord.wire import Wire
from tests.emulators.discord.world import (
    BOT,
    BOT_ROLE,
    FORUM,
    JOINED,
    NAMES,
    PERMISSIONS,
    PINNED,
    PRIVATE_THREAD,
    REPLY,
    SERVER,
    TEXT,
    THREAD_CREATED,
    Channel,
    Message,
    World,
)
from tests.emulators.platform import Platform
from tests.waiting import until


class Discord(Platform):
    """`inject` also takes "502": the call takes effect, and a proxy's error page comes back."""

    type = "discord"
    users = tuple(user for user in NAMES if user != BOT)
    server_id, bot_id, bot_role = SERVER, BOT, BOT_ROLE

    def __init__(self, token="discord-test-token", rate_limits=False):
        super().__init__()
        self.token = token
        self.rate_limits = rate_limits
        self.interactions_url = None
        self.fetched_links = []
        """The links in the bot's messages that Discord would fetch for a preview."""
        self.server_permissions = set(PERMISSIONS)
        """As the list of the bot's servers reports them. `deny` is what takes effect."""
        self.world = World(self)
        self.gateway = Gateway(self)
        self.room = self.world.add_channel(Channel("700000000000000021", TEXT, "general")).place
        self.forum = self.world.add_channel(Channel("700000000000000022", FORUM, "help")).place
        wire = Wire(self)
        ChannelRoutes(self, wire)
        self._messages = MessageRoutes(self, wire)
        self._interactions = Interactions(self, wire)

    def config(self):
        api_url = f"{self.url}/api/v10"
        return {"token": self.token, "api_url": api_url, "gateway_url": self.gateway.url}

    @property
    def connected(self):
        return any(session.socket for session in self.gateway.sessions.values())

    @property
    def identifies(self):
        return self.gateway.identifies

    @property
    def commands(self):
        """The registered slash commands, by name."""
        return self._interactions.commands

    def dm(self, user):
        return self.world.dm(user).place

    def new_thread(self, root=None):
        """Under the message `root` of `room`, or else under the notice that Discord posts."""
        room = self.world.channel_at(self.room)
        if root is None:
            root = self.world.new_id()
            self.world.post(Message(root, room, self.users[0], "A thread", type=THREAD_CREATED))
        return self.world.open_thread(room, root, "A thread").place

    def new_private_thread(self):
        """One in `room` that the bot has been added to. It hangs from no message."""
        room = self.world.channel_at(self.room)
        return self.world.open_thread(room, self.world.new_id(), "In private", PRIVATE_THREAD).place

    def new_channel(self):
        channel = self.world.add_channel(Channel(self.world.new_id(), TEXT, "another"))
        self.world.announce(channel, "CHANNEL_CREATE", channel.json())
        return channel.place

    def new_room(self, name, members=None):
        channel = self.world.add_channel(Channel(self.world.new_id(), TEXT, name))
        if members is not None:
            channel.overwrites = {user: ({"view_channel"}, set()) for user in (*members, BOT)}
            channel.overwrites[SERVER] = set(), {"view_channel"}
        self.world.announce(channel, "CHANNEL_CREATE", channel.json())
        return channel.place

    def mention(self, user):
        return f"<@{user}>"

    def link(self, place, message_id):
        channel = self.world.channel_at(place)
        server = "@me" if channel.recipient else channel.server
        return f"https://discord.com/channels/{server}/{channel.id}/{message_id}"

    def mute(self, user, place):
        overwrites = self.world.channel_at(place).overwrites
        overwrites.setdefault(user, (set(), set()))[1].add("send_messages")

    async def say(
        self, user, place, text, *, mention=False, reply_to=None, files=(), bot=False, **extra
    ):
        """`extra` goes into the message's JSON: `embeds`, say, or a system message's `type`."""
        content = f"<@{BOT}> {text}".strip() if mention else text
        message = Message(self.world.new_id(), self.world.channel_at(place), user, content, bot)
        message.files, message.extra = list(files), extra
        if reply_to:
            message.type, message.reply_to = REPLY, reply_to
        return self.world.post(message).id

    async def forum_post(self, user, title, text):
        forum = self.world.channel_at(self.forum)
        post = forum.last_message_id = self.world.new_id()
        thread = self.world.open_thread(forum, post, title)
        self.world.post(Message(post, thread, user, text))
        return thread.place, post

    async def forward(self, user, place, message_id):
        original = self.world.message_json(self.world.messages[message_id])
        kept = ("type", "content", "embeds", "attachments", "timestamp", "edited_timestamp")
        kept += ("mentions", "mention_roles", "flags", "components", "sticker_items")
        return await self.say(
            user,
            place,
            "",
            message_snapshots=[
                {"message": {key: original[key] for key in kept if key in original}}
            ],
            message_reference={
                "type": 1,
                "channel_id": original["channel_id"],
                "message_id": message_id,
            },
        )

    async def edit(self, message_id, text):
        message = self.world.messages[message_id]
        message.content = text
        self.world.announce_message("MESSAGE_UPDATE", message)

    def delete(self, message_id):
        self._messages.remove(message_id)

    async def command(self, user, place, name, arguments=""):
        """Waits for the bot to register it, since a person can pick no other."""
        command = await until(lambda: self.commands.get(name))
        data = {"id": command["id"], "name": name, "type": 1}
        if arguments:
            data["options"] = [command["options"][0] | {"value": arguments}]
        return self._interactions.start(COMMAND, user, self.world.channel_at(place), data=data)

    async def press(self, user, post, label):
        message = self.world.messages[post.id]
        data = {"component_type": 2, "custom_id": post.buttons[label]}
        return self._interactions.start(
            PRESS, user, message.channel, data=data, message=self.world.message_json(message)
        )

    async def join(self, user):
        """`room` is the server's system channel, where Discord greets newcomers."""
        self.world.members.add(user)
        await self.say(user, self.room, "", type=JOINED)

    async def set_topic(self, user, topic):
        channel = self.world.channel_at(self.room)
        channel.topic = topic
        self.gateway.dispatch("CHANNEL_UPDATE", channel.json())

    async def pin(self, user, message_id):
        channel = self.world.messages[message_id].channel
        reference = {"type": 0, "channel_id": channel.id, "message_id": message_id}
        await self.say(user, channel.place, "", type=PINNED, message_reference=reference)

    async def react(self, user, message_id, emoji):
        self.world.announce_reaction(user, self.world.messages[message_id], emoji)

    async def unreact(self, user, message_id, emoji):
        self.world.announce_removal(self.world.messages[message_id], user, emoji)

    async def clear_reactions(self, message_id, emoji=None):
        """A moderator takes off all of a message's reactions, or all of one kind."""
        self.world.announce_removal(self.world.messages[message_id], emoji=emoji)

    async def redeliver(self, message_id):
        self.world.announce_message("MESSAGE_CREATE", self.world.messages[message_id])

    async def drop_link(self):
        self.gateway.cut()

    async def close_link(self, code):
        await self.gateway.close(code)

    async def end_session(self):
        """Drop the link so that it cannot be resumed."""
        self.gateway.sessions.clear()
        self.gateway.cut()

    async def block(self, user):
        self.world.blocked_by.add(user)

    def give_role(self, user, role_id):
        self.world.roles[user].add(role_id)
        role = self.world.role_json(role_id)
        self.gateway.dispatch("GUILD_ROLE_CREATE", {"guild_id": SERVER, "role": role})

    def deny(self, permission, place=None):
        """Take a permission from the bot in a channel, by default `room`."""
        assert permission in PERMISSIONS
        channel = self.world.channel_at(place or self.room)
        channel.denied.add(permission)
        self.gateway.dispatch("CHANNEL_UPDATE", channel.json())

    def archive(self, place, locked=False):
        thread = self.world.channel_at(place)
        thread.locked = locked
        self.world.set_archived(thread, self.now())

    def delete_channel(self, place):
        channel = self.world.channel_at(place)
        for doomed in list(self.world.channels.values()):
            if channel is doomed or channel is doomed.parent:
                del self.world.channels[doomed.id]
        event = "THREAD_DELETE" if place.thread else "CHANNEL_DELETE"
        self.world.announce(channel, event, channel.json())

    def kick(self):
        self.world.joined_at = None
        self.gateway.dispatch("GUILD_DELETE", {"id": SERVER})

    def invite(self):
        self.world.joined_at = self.now()
        self.gateway.dispatch("GUILD_CREATE", self.world.server_json())

    def set_server_available(self, available):
        """In an outage, the server's events are lost although the session goes on."""
        self.gateway.server_available = available
        if available:
            self.gateway.dispatch("GUILD_CREATE", self.world.server_json() | {"unavailable": False})
        else:
            self.gateway.dispatch("GUILD_DELETE", {"id": SERVER, "unavailable": True})
