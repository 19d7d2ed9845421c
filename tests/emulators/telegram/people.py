"""The side that a test drives: what people do, and what befalls the service."""

import itertools
import re

from kt_adapters import Place
from tests.emulators.telegram import rules
from tests.emulators.telegram.api import BotApi
from tests.emulators.telegram.rules import Refusal

NAMES = {"1001": "Ana", "1002": "Ben", "1003": "Cleo"}
MARKED = {"mention": r"(?<![\w@])@\w{5,32}", "bot_command": r"(?<!\S)/\w+(?:@\w+)?(?![\w/])"}
GIFTS = (
    *("unlimited_gifts", "limited_gifts", "unique_gifts"),
    *("premium_subscription", "gifts_from_channels"),
)
RIGHTS = (
    *("be_edited", "manage_chat", "delete_messages", "manage_video_chats", "restrict_members"),
    *("promote_members", "change_info", "invite_users"),
    *("post_stories", "edit_stories", "delete_stories"),
)
RESTRICTIONS = (
    *(f"send_{kind}" for kind in ("messages", "audios", "documents", "photos", "videos", "polls")),
    *("send_video_notes", "send_voice_notes", "send_other_messages", "add_web_page_previews"),
    *("change_info", "invite_users", "pin_messages", "manage_topics"),
    *("edit_tag", "react_to_messages"),
)


class Telegram(BotApi):
    """The bot sees all that is said in groups, as it does with privacy mode off.

    Besides the usual faults, `inject` takes "hang" (no effect and no answer) and a `Refusal`.
    """

    type = "telegram"
    users = ("1001", "1002", "1003")

    def __init__(self):
        super().__init__()
        self.room = self.new_group("supergroup", is_forum=True)
        self._presses = itertools.count(1)
        self._delivered = {}
        self._reacted = {}
        self.is_admin = True
        """Whether the bot is one, without which it is told of no reaction."""
        self.members = {*self.users, str(self.me["id"])}
        self.admins = {self.users[0]: False}
        """Whether each is anonymous. The first is the owner."""
        self.description = ""
        self._members_of, self._muted = {}, set()
        self.methods |= {
            "getChat": self._get_chat,
            "getChatMember": self._get_member,
            "getChatMemberCount": self._count_members,
            "getChatAdministrators": self._list_admins,
        }
        for user in self.users:
            self.dm(user)

    def config(self):
        return {"token": self.token, "api_url": self.url}

    @property
    def connected(self):
        return self.updates.polling or bool(self.updates.webhook)

    def dm(self, user):
        user = str(user)
        self._chats.setdefault(
            user, {"id": int(user), "type": "private", "first_name": _name(user)}
        )
        return Place(user)

    def new_group(self, kind="group", **fields):
        id_ = -len(self._chats) - (1_001_000_000_001 if kind == "supergroup" else 4_000)
        self._chats[str(id_)] = {"id": id_, "type": kind, "title": "The team", **fields}
        return Place(str(id_))

    def new_room(self, name, members=None):
        public = {"username": f"the_{name}"} if members is None else {}
        place = self.new_group("supergroup", title=name, **public)
        self._members_of[place.chat] = self.users if members is None else members
        return place

    def mention(self, user):
        return f"@{person(user)['username']}"

    def link(self, place, message_id):
        chat = self._chats[place.chat].get("username") or f"c/{place.chat.removeprefix('-100')}"
        return "/".join(filter(None, ["https://t.me", chat, place.thread, message_id]))

    def mute(self, user, place):
        self._muted.add((place.chat, user))

    def new_thread(self, title="A topic", creator=None):
        created = {"name": title, "icon_color": 7322096}
        sender = creator or person(self.users[0])
        message = self._new_message(sender, self.room, forum_topic_created=created)
        message |= {"message_thread_id": message["message_id"], "is_topic_message": True}
        place = Place(self.room.chat, self._deliver(message))
        self._topics[place] = message
        return place

    def delete_thread(self, place):
        del self._topics[place]

    async def say(self, user, place, text, *, mention=False, reply_to=None, files=(), bot=False):
        """Several files make an album, with the text on the first, whose id is returned."""
        text = f"@{self.username} {text}".strip() if mention else text
        common = {"reply_to": reply_to, "from": person(user, bot)}
        if not files:
            return self.send(user, place, **common, **_words(text, "text", "entities"))
        if len(files) > 1:
            common["media_group_id"] = f"album{len(self._files)}"
        caption = _words(text, "caption", "caption_entities") if text else {}
        ids = []
        for file in files:
            media = self._media(file, _kind_of(file))
            ids.append(self.send(user, place, **common, **media, **({} if ids else caption)))
        return ids[0]

    def send(self, user, place, reply_to=None, **fields):
        """A person sends a message with exactly these Bot API fields. Returns its id."""
        if not place.chat.startswith("-"):
            self.dm(place.chat)
        return self._deliver(self._new_message(person(user), place, reply_to, **fields))

    def _deliver(self, message):
        id_ = str(message["message_id"])
        self._delivered[id_] = ("message", message)
        self.updates.add("message", message)
        return id_

    async def edit(self, message_id, text):
        changes = {**_words(text, "text", "entities"), "edit_date": int(self.now())}
        self._messages[message_id] = self._messages[message_id] | changes
        self.updates.add("edited_message", self._messages[message_id])

    async def command(self, user, place, name, arguments=""):
        target = f"@{self.username}" if place.chat.startswith("-") else ""
        return await self.say(user, place, f"/{name}{target} {arguments}".strip())

    async def press(self, user, post, label):
        id_ = f"q{next(self._presses)}"
        gone = {"message_id": int(post.id), "date": 0, "chat": self._chats[post.place.chat]}
        query = {
            "id": id_,
            "from": person(user),
            "chat_instance": post.place.chat,
            "message": self._messages.get(post.id, gone),
            "data": post.buttons[label],
        }
        self._open_presses.add(id_)
        self._delivered[id_] = ("callback_query", query)
        self.updates.add("callback_query", query)
        return id_

    async def join(self, user):
        self.members.add(user)
        self.send(user, self.room, new_chat_members=[person(user)])

    async def set_topic(self, user, topic):
        self._chats[self.room.chat]["title"] = topic
        self.send(user, self.room, new_chat_title=topic)

    async def pin(self, user, message_id):
        message = self._messages[message_id]
        topic = str(message["message_thread_id"]) if message.get("is_topic_message") else None
        pinned = {key: message[key] for key in message.keys() - {"reply_to_message"}}
        self.send(user, Place(str(message["chat"]["id"]), topic), pinned_message=pinned)

    async def react(self, user, message_id, emoji):
        """It joins the person's earlier reactions, as with Telegram Premium."""
        assert emoji in rules.REACTIONS, f"Telegram has no {emoji} reaction"
        old = self._reacted.get((user, message_id), [])
        self.set_reactions(user, message_id, [*(each["emoji"] for each in old), emoji])

    async def unreact(self, user, message_id, emoji):
        emojis = [each["emoji"] for each in self._reacted[user, message_id]]
        emojis.remove(emoji)
        self.set_reactions(user, message_id, emojis)

    def set_reactions(self, user, message_id, emojis):
        """One update tells of them all. Without Premium, a new reaction replaces the old."""
        chat, old = self._messages[message_id]["chat"], self._reacted.get((user, message_id), [])
        new = self._reacted[user, message_id] = [{"type": "emoji", "emoji": e} for e in emojis]
        change = {
            "chat": chat,
            "message_id": int(message_id),
            "user": person(user),
            "date": int(self.now()),
            "old_reaction": old,
            "new_reaction": new,
        }
        if self.is_admin or chat["type"] == "private":
            self.updates.add("message_reaction", change)

    async def redeliver(self, message_id):
        self.updates.add(*self._delivered[message_id])

    async def drop_link(self):
        if self.updates.polling:
            self._poll_transport.abort()
            self.updates.end_poll()
        elif not self.updates.webhook:  # The bot is between two polls.
            self.inject("getUpdates", Refusal(502, "Bad Gateway"))

    def hang_poll(self):
        """The next poll is never answered. One that is waiting now returns with nothing."""
        self.inject("getUpdates", "hang")
        self.updates.end_poll()

    async def block(self, user):
        self._shut_out(user, self.dm(user), "Forbidden: bot was blocked by the user")

    def kick(self, user, place):
        self._shut_out(user, place, "Forbidden: bot was kicked from the supergroup chat")

    def _shut_out(self, user, place, description):
        self._closed_chats[place.chat] = Refusal(403, description)
        change = {
            "chat": self._chats[place.chat],
            "from": person(user),
            "date": int(self.now()),
            "old_chat_member": {"user": self.me, "status": "member"},
            "new_chat_member": {"user": self.me, "status": "kicked", "until_date": 0},
        }
        self.updates.add("my_chat_member", change)

    def migrate(self, group):
        """A group becomes a supergroup. Returns its new place."""
        new = self.new_group("supergroup")
        self.send(self.users[0], group, migrate_to_chat_id=int(new.chat))
        self.send(self.users[0], new, migrate_from_chat_id=int(group.chat))
        self._closed_chats[group.chat] = Refusal(
            400,
            "Bad Request: group chat was upgraded to a supergroup chat",
            migrate_to_chat_id=int(new.chat),
        )
        return new

    def swap_token(self, token="5353:AAH-planted_secret-of-another-bot"):
        """From now on this is another bot, whose update and message ids start again."""
        self.token = token
        self.updates.end_poll(Refusal(401, "Unauthorized"))
        self.updates.pending.clear()
        self.updates.next_id = 1
        self._ids = itertools.count(1)
        self._messages.clear()
        self._posts.clear()

    def enforce_rate_limits(self):
        self.flood_control = rules.FloodControl()

    async def _get_chat(self, form):
        named = {f"@{c['username']}": id for id, c in self._chats.items() if "username" in c}
        chat = self._chat({"chat_id": named.get(form["chat_id"], form["chat_id"])})
        about = self._chats[chat] | {"accent_color_id": 0, "max_reaction_count": 11}
        if chat.startswith("-"):
            about["permissions"] = {"can_send_messages": True}
        about["accepted_gift_types"] = dict.fromkeys(GIFTS, False)
        return about | ({"description": self.description} if self.description else {})

    async def _get_member(self, form):
        chat, user = self._chat(form), form["user_id"]
        member = {"user": person(user), "status": "member"}
        if user not in self._members_of.get(chat, self.members):
            return member | {"status": "left"}
        if (chat, user) in self._muted:
            member |= {"status": "restricted", "is_member": True, "until_date": 0}
            return member | {f"can_{right}": False for right in RESTRICTIONS}
        return member

    async def _count_members(self, form):
        return len(self.members) if self._chat(form).startswith("-") else 2

    async def _list_admins(self, form):
        if not self._chat(form).startswith("-"):
            raise Refusal(400, "Bad Request: there are no administrators in the private chat")
        owner, *others = ({"user": person(u), "is_anonymous": a} for u, a in self.admins.items())
        rights = {"status": "administrator"} | {f"can_{right}": False for right in RIGHTS}
        return [owner | {"status": "creator"}, *(admin | rights for admin in others)]


def person(user, bot=False):
    return {"id": int(user), "is_bot": bot, "first_name": _name(user), "username": f"user{user}"}


def _name(user):
    return NAMES.get(str(user), f"User {user}")


def _words(text, text_key, entities_key):
    """Text with the entities that Telegram finds in it by itself."""
    entities = [
        {"type": kind, "offset": rules.units(text[: at.start()]), "length": rules.units(at[0])}
        for kind, pattern in MARKED.items()
        for at in re.finditer(pattern, text, re.ASCII)
    ]
    entities.sort(key=lambda entity: entity["offset"])
    return {text_key: text, entities_key: entities} if entities else {text_key: text}


def _kind_of(file):
    """Telegram turns every photo into a JPEG, so any other image is taken to be sent as a file."""
    kinds = {"image/jpeg": "photo", "audio/ogg": "voice", "audio/mpeg": "audio"}
    return "video" if file.mime == "video/mp4" else kinds.get(file.mime, "document")
