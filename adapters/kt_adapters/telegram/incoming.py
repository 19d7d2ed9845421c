"""Telegram's updates, as messages, presses, room events and changes to a chat."""

import mimetypes
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from telegram import (
    CallbackQuery,
    Chat,
    ChatMember,
    ChatMemberUpdated,
    ExternalReplyInfo,
    Message,
    MessageOrigin,
    MessageOriginChannel,
    MessageOriginChat,
    MessageOriginHiddenUser,
    MessageOriginUser,
    MessageReactionUpdated,
    ReactionTypeCustomEmoji,
    ReactionTypeEmoji,
    Update,
    User,
)

from kt_adapters.messages import (
    Attachment,
    Author,
    ChatId,
    Incoming,
    MessageId,
    Place,
    Quote,
    RoomEvent,
    ThreadId,
    UserId,
)
from kt_adapters.telegram.text import mentions_of, text_of

_UPDATE_KINDS = (Update.MESSAGE, Update.CALLBACK_QUERY, Update.MY_CHAT_MEMBER)
_COMMAND = re.compile(r"(/\w+)(?:@(\w+))?(?=\s|$)")
_TOPICS_REMEMBERED = 1000
_ENVELOPE = (
    *("message_id", "date", "chat", "from", "sender_chat", "author_signature"),
    *("message_thread_id", "is_topic_message"),
)
# An animation also comes as a document.
_USUAL_TYPES = {
    "document": "application/octet-stream",
    "voice": "audio/ogg",
    "audio": "audio/mpeg",
    "video": "video/mp4",
    "video_note": "video/mp4",
}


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


Event = Incoming | Press | Moved | Removed | list[RoomEvent]


class Translator:
    """Turns each update into the `Event` that it means to the gateway, if any."""

    def __init__(self, bot: User, *, perceives: bool) -> None:
        reactions = (Update.MESSAGE_REACTION,) if perceives else ()
        self.update_kinds = (*_UPDATE_KINDS, *reactions)
        self._bot = bot
        self._perceives = perceives
        self._first_posts: dict[Place, int | None] = {}
        """The topics that were seen to be created, and each one's first message once it came."""

    def read(self, update: Update) -> Event | None:
        if update.callback_query:
            return Press(update.callback_query.id, self._press(update.callback_query))
        if update.my_chat_member:
            return _removal(update.my_chat_member)
        if self._perceives and (events := _room_events(update, self._bot)):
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
        return None if self._is_ours(message) else self._message(message)

    def envelope(self, update: dict[str, Any]) -> Incoming | None:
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

    def _message(self, message: Message) -> Incoming | None:
        mentions = mentions_of(message, self._bot)
        text, files = text_of(message, without=mentions), _attachments(message)
        if not (text or files or mentions):
            if content := message.effective_attachment:
                raise ValueError(f"a {type(content).__name__} has no text and no file")
            return None
        private = message.chat.type == Chat.PRIVATE
        replied_to = _replied_to(message)
        addressed = bool(mentions or (replied_to and self._is_ours(replied_to)))
        if message.forward_origin:
            # These are someone else's words, and so never a command.
            text = f"[Forwarded from {_origin(message.forward_origin)}]\n{text}".strip()
        elif command := _COMMAND.match(text):
            name, target = command.groups()
            if target and target.lower() != (self._bot.username or "").lower():
                return None
            text = name + text[command.end() :]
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
            quote=_quote(message),
            thread_root=_topic_title(message),
            forwarded=message.forward_origin is not None,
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


def _quote(message: Message) -> Quote | None:
    excerpt = message.quote.text if message.quote else ""
    if parent := _replied_to(message):
        text = excerpt or text_of(parent)
        return Quote(_author(parent).name, text, _attachments(parent))
    if elsewhere := message.external_reply:
        return Quote(_origin(elsewhere.origin), excerpt, _attachments(elsewhere))
    return None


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


def _attachments(message: Message | ExternalReplyInfo) -> tuple[Attachment, ...]:
    if message.photo:
        largest = max(message.photo, key=lambda size: size.width * size.height)
        return (Attachment("photo.jpg", "image/jpeg", largest.file_size, largest.file_id),)
    for kind, usual_type in _USUAL_TYPES.items():
        if file := getattr(message, kind):
            mime = getattr(file, "mime_type", None) or usual_type
            name = getattr(file, "file_name", None) or kind + _extension(mime)
            return (Attachment(name, mime, file.file_size, file.file_id),)
    return ()


def _extension(mime: str) -> str:
    # Transcription services go by the name, and not all of them know `.oga`.
    return ".ogg" if mime == "audio/ogg" else mimetypes.guess_extension(mime) or ""


def _room_events(update: Update, bot: User) -> list[RoomEvent]:
    chat = update.effective_chat
    if not chat or chat.type not in (Chat.GROUP, Chat.SUPERGROUP):
        return []
    events: list[RoomEvent] = []
    if update.message:
        events += _service_events(update.message)
    if update.message_reaction:
        events += _added_reactions(update.message_reaction)
    return [event for event in events if not event.author or event.author.id != str(bot.id)]


def _service_events(message: Message) -> Iterator[RoomEvent]:
    place = _place(message)
    for member in message.new_chat_members:
        yield RoomEvent("join", place, _person(member))
    if message.new_chat_title:  # Nothing is sent when a group's description changes.
        yield RoomEvent("topic", place, _author(message), message.new_chat_title)
    if pinned := message.pinned_message:
        words = text_of(pinned) if isinstance(pinned, Message) else ""
        yield RoomEvent("pin", place, _author(message), words)


def _added_reactions(change: MessageReactionUpdated) -> Iterator[RoomEvent]:
    """An update lists all of one person's reactions to a message, before and after."""
    place, message = Place(ChatId(str(change.chat.id))), MessageId(str(change.message_id))
    author = _person(change.user) if change.user else None
    for reaction in change.new_reaction:
        if reaction in change.old_reaction:
            continue
        if isinstance(reaction, ReactionTypeEmoji):
            yield RoomEvent("reaction", place, author, str(reaction.emoji), message)
        elif isinstance(reaction, ReactionTypeCustomEmoji):
            yield RoomEvent("reaction", place, author, "[custom emoji]", message)


def _place(message: Message) -> Place:
    # A chain of replies in any supergroup has a thread id too.
    topic = message.message_thread_id if message.is_topic_message else None
    return Place(ChatId(str(message.chat_id)), ThreadId(str(topic)) if topic else None)


def _person(user: User) -> Author:
    return Author(UserId(str(user.id)), user.full_name, user.is_bot)


def _author(message: Message) -> Author:
    if message.from_user and not message.sender_chat:
        return _person(message.from_user)
    # Whoever writes in a chat's name has a stand-in for `from_user`, the same all over Telegram.
    chat = message.sender_chat or message.chat
    name = chat.effective_name or str(chat.id)
    if chat.id == message.chat_id and (title := message.author_signature):
        return Author(UserId(f"{chat.id}/{title}"), f"{name} ({title})")
    return Author(UserId(str(chat.id)), name)
