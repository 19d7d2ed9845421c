"""Telegram's updates, as messages, presses, room events and changes to a chat."""

import logging
import re
from collections.abc import Iterator
from dataclasses import dataclass

from telegram import (
    CallbackQuery,
    Chat,
    ChatMember,
    ChatMemberUpdated,
    Message,
    MessageOrigin,
    MessageOriginChannel,
    MessageOriginChat,
    MessageOriginHiddenUser,
    MessageOriginUser,
    MessageReactionUpdated,
    ReactionTypeEmoji,
    Update,
    User,
)

from kt_adapters.content import forward_heading, lines
from kt_adapters.messages import (
    Author,
    ChatId,
    Incoming,
    MessageId,
    Place,
    Quote,
    Reaction,
    RoomEvent,
    ThreadId,
    UserId,
)
from kt_adapters.telegram.fields import Json
from kt_adapters.telegram.files import files_of
from kt_adapters.telegram.text import calls_on_someone, mentions, notes_of, text_of, words_of

log = logging.getLogger(__name__)

_UPDATE_KINDS = (
    Update.MESSAGE,
    Update.CALLBACK_QUERY,
    Update.MY_CHAT_MEMBER,
    Update.MESSAGE_REACTION,
)
_COMMAND = re.compile(r"(/\w+)(?:@(\w+))?(?=\s|$)")
_TOPICS_REMEMBERED = 1000
_ENVELOPE = (
    *("message_id", "date", "chat", "from", "sender_chat", "author_signature"),
    *("message_thread_id", "is_topic_message"),
)
# The SDK is given only these fields, since it raises on content that is newer than it is.
_PARSED = (
    *_ENVELOPE,
    *("forward_origin", "media_group_id", "forum_topic_created"),
    *("migrate_to_chat_id", "migrate_from_chat_id", "new_chat_members", "new_chat_title"),
)


@dataclass(frozen=True, slots=True)
class Press:
    query: str
    message: Incoming | None
    """None if it cannot be told where the button was. Its spinner is stopped all the same."""


@dataclass(frozen=True, slots=True)
class Moved:
    old: ChatId
    new: ChatId


@dataclass(frozen=True, slots=True)
class Removed:
    chat: ChatId
    reason: str


@dataclass(frozen=True, slots=True)
class Reacted:
    changes: list[Reaction]


Event = Incoming | Press | Moved | Removed | Reacted | list[RoomEvent]


class Translator:
    """Turns each update into the `Event` that it means to the gateway, if any."""

    def __init__(self, bot: User, *, perceives: bool) -> None:
        self.update_kinds = _UPDATE_KINDS
        self._bot = bot
        self._perceives = perceives
        self._first_posts: dict[Place, int | None] = {}
        """The topics that were seen to be created, and each one's first message once it came."""

    def read(self, raw: Json) -> Event | None:
        update = Update.de_json(raw | {"message": _parsed_part(raw.get("message"))})
        if update.callback_query:
            return Press(update.callback_query.id, self._press(update.callback_query))
        if update.my_chat_member:
            return _removal(update.my_chat_member)
        if update.message_reaction:  # Telegram sends none for a bot's own.
            return Reacted(_reactions(update.message_reaction))
        if self._perceives and (events := _room_events(update, raw, self._bot)):
            return events
        if not (message := update.message):
            return None
        if message.migrate_to_chat_id or message.migrate_from_chat_id:
            old = message.migrate_from_chat_id or message.chat_id
            new = message.migrate_to_chat_id or message.chat_id
            return Moved(ChatId(str(old)), ChatId(str(new)))
        if message.forum_topic_created:
            self._first_posts.setdefault(_place(message), None)
            if len(self._first_posts) > _TOPICS_REMEMBERED:
                del self._first_posts[next(iter(self._first_posts))]
            return None
        return None if self._is_ours(message) else self._message(message, raw["message"])

    def envelope(self, update: Json) -> Incoming | None:
        """Who wrote a message and where, from as few fields as will tell."""
        raw = update["message"]
        message = Message.de_json({key: raw[key] for key in _ENVELOPE if key in raw})
        if self._is_ours(message):
            return None
        words = str(raw.get("text") or raw.get("caption"))
        addressed = bool(re.search(rf"@{self._bot.username}\b", words, re.IGNORECASE))
        match raw.get("reply_to_message"):
            case {"from": {"id": self._bot.id}} as parent if "forum_topic_created" not in parent:
                addressed = True
        return Incoming(
            id=MessageId(str(message.id)),
            bot=UserId(str(self._bot.id)),
            place=_place(message),
            author=_author(message),
            text="",
            private=message.chat.type == Chat.PRIVATE,
            addressed=addressed,
            sent_at=message.date.timestamp(),
        )

    def _message(self, message: Message, raw: Json) -> Incoming | None:
        words, mentioned = words_of(raw, without=self._bot), mentions(raw, self._bot)
        text, files = lines(words, notes_of(raw)), files_of(raw)
        if not (text or files or mentioned):
            log.debug("Message %s has nothing to answer. Its fields are %s", message.id, list(raw))
            return None
        private = message.chat.type == Chat.PRIVATE
        replied_to = _replied_to(message)
        addressed = bool(mentioned or (replied_to and self._is_ours(replied_to)))
        if origin := message.forward_origin:
            # These are someone else's words, and so never a command.
            text = lines(_forward_heading(origin), text)
        elif command := _COMMAND.match(words):
            name, target = command.groups()
            if target and target.lower() != (self._bot.username or "").lower():
                return None
            text = name + words[command.end() :]
            addressed = addressed or private or bool(target)
        place = _place(message)
        return Incoming(
            id=MessageId(str(message.id)),
            bot=UserId(str(self._bot.id)),
            place=place,
            author=_author(message),
            text=text,
            private=private,
            addressed=addressed,
            first_post=self._opens_topic(message, place),
            sent_at=message.date.timestamp(),
            attachments=files,
            album=message.media_group_id,
            reply_to=MessageId(str(replied_to.id)) if replied_to else None,
            quote=_quote(message, raw),
            thread_root=_topic_title(message),
            forwarded=message.forward_origin is not None,
            mentioned=mentioned,
            for_others=not (mentioned or origin) and _speaks_to_someone(message, raw),
            room_name=message.chat.title or "",
        )

    def _press(self, query: CallbackQuery) -> Incoming | None:
        under = query.message
        if not (query.data and isinstance(under, Message) and under.is_accessible):
            return None
        return Incoming(
            id=MessageId(f"press-{query.id}"),
            bot=UserId(str(self._bot.id)),
            place=_place(under),
            author=_person(query.from_user),
            text=query.data,
            private=under.chat.type == Chat.PRIVATE,
            addressed=True,
            visible=False,
        )

    def _is_ours(self, message: Message) -> bool:
        return message.from_user is not None and message.from_user.id == self._bot.id

    def _opens_topic(self, message: Message, place: Place) -> bool:
        if place.thread is None:
            return False
        if place in self._first_posts:
            self._first_posts[place] = self._first_posts[place] or message.id
            return self._first_posts[place] == message.id
        # A topic's id is that of the message that created it, which a restart cannot take away.
        return message.id == int(place.thread) + 1


def _parsed_part(message: Json | None) -> Json | None:
    if message is None:
        return None
    part = {key: message[key] for key in _PARSED if key in message}
    return part | {"reply_to_message": _parsed_part(message.get("reply_to_message"))}


def _forward_heading(origin: MessageOrigin) -> str:
    return forward_heading(_origin(origin), origin.date.timestamp())


def _origin(origin: MessageOrigin) -> str:
    match origin:
        case MessageOriginUser(sender_user=user):
            return user.full_name
        case MessageOriginHiddenUser(sender_user_name=name):
            return name
        case MessageOriginChat(sender_chat=chat) | MessageOriginChannel(chat=chat):
            return chat.effective_name or "a chat"
    return "someone"


def _replied_to(message: Message) -> Message | None:
    # In a topic, a message that replies to nothing is given as a reply to the topic's creation.
    parent = message.reply_to_message
    return parent if parent and not parent.forum_topic_created else None


def _speaks_to_someone(message: Message, raw: Json) -> bool:
    parent = _replied_to(message)
    # A comment on a channel's post is a reply to that post, and is for no one in particular.
    target = _author(parent) if parent and not parent.sender_chat else None
    to_a_person = target and not target.is_bot and target.id != _author(message).id
    return bool(to_a_person) or calls_on_someone(raw)


def _quote(message: Message, raw: Json) -> Quote | None:
    excerpt = raw["quote"]["text"] if "quote" in raw else ""
    if parent := _replied_to(message):
        quoted, author = raw["reply_to_message"], _author(parent).name
        heading = _forward_heading(parent.forward_origin) if parent.forward_origin else ""
    elif quoted := raw.get("external_reply"):
        author, heading = _origin(MessageOrigin.de_json(quoted["origin"])), ""
    else:
        return None
    return Quote(author, lines(heading, excerpt or text_of(quoted)), files_of(quoted))


def _topic_title(message: Message) -> Quote | None:
    parent = message.reply_to_message
    if parent and parent.forum_topic_created:
        return Quote(_author(parent).name, parent.forum_topic_created.name)
    return None


def _removal(change: ChatMemberUpdated) -> Removed | None:
    if change.new_chat_member.status not in (ChatMember.BANNED, ChatMember.LEFT):
        return None
    what = "blocked" if change.chat.type == Chat.PRIVATE else "removed from the chat"
    return Removed(ChatId(str(change.chat.id)), f"the bot was {what}")


def _room_events(update: Update, raw: Json, bot: User) -> list[RoomEvent]:
    if not update.message or update.message.chat.type not in (Chat.GROUP, Chat.SUPERGROUP):
        return []
    events = _service_events(update.message, raw["message"])
    return [event for event in events if not event.author or event.author.id != str(bot.id)]


def _service_events(message: Message, raw: Json) -> Iterator[RoomEvent]:
    place = _place(message)
    for member in message.new_chat_members:
        yield RoomEvent("join", place, _person(member))
    if message.new_chat_title:  # Nothing is sent when a group's description changes.
        yield RoomEvent("topic", place, _author(message), message.new_chat_title)
    if pinned := raw.get("pinned_message"):
        yield RoomEvent("pin", place, _author(message), text_of(pinned))


def _reactions(change: MessageReactionUpdated) -> list[Reaction]:
    """An update lists all of one person's reactions to a message, before and after."""
    chat, old, new = change.chat, change.old_reaction, change.new_reaction
    actor = change.actor_chat or chat  # An anonymous admin reacts in a chat's name.
    anonymous = Author(UserId(str(actor.id)), actor.effective_name or str(actor.id))
    return [
        Reaction(
            Place(ChatId(str(chat.id))),
            MessageId(str(change.message_id)),
            _person(change.user) if change.user else anonymous,
            str(each.emoji) if isinstance(each, ReactionTypeEmoji) else "[custom emoji]",
            added=each in new,
            private=chat.type == Chat.PRIVATE,
        )
        for each in (*old, *new)
        if (each in old) != (each in new)
    ]


def _place(message: Message) -> Place:
    # A chain of replies in any supergroup has a thread id too.
    topic = message.message_thread_id if message.is_topic_message else None
    return Place(ChatId(str(message.chat_id)), ThreadId(str(topic)) if topic else None)


def _person(user: User) -> Author:
    return Author(UserId(str(user.id)), user.full_name, user.is_bot, username=user.username or "")


def _author(message: Message) -> Author:
    if message.from_user and not message.sender_chat:
        return _person(message.from_user)
    # Whoever writes in a chat's name has a stand-in for `from_user`, the same all over Telegram.
    chat = message.sender_chat or message.chat
    name = chat.effective_name or str(chat.id)
    if chat.id == message.chat_id and (title := message.author_signature):
        return Author(UserId(f"{chat.id}/{title}"), f"{name} ({title})")
    return Author(UserId(str(chat.id)), name)
