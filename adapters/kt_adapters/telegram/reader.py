"""Reads an update as what it means to the gateway."""

import re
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
    Update,
    User,
)

from kt_adapters.messages import (
    ChatId,
    Incoming,
    MessageId,
    Place,
    Quote,
    RoomEvent,
    UserId,
)
from kt_adapters.telegram import content
from kt_adapters.telegram.notices import room_events
from kt_adapters.telegram.whereabouts import author_of, person, place_of

_UPDATE_KINDS = (Update.MESSAGE, Update.CALLBACK_QUERY, Update.MY_CHAT_MEMBER)
_COMMAND = re.compile(r"(/\w+)(?:@(\w+))?(?=\s|$)")
_TOPICS_REMEMBERED = 1000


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
class Noticed:
    events: list[RoomEvent]


Event = Incoming | Press | Moved | Removed | Noticed


class Reader:
    def __init__(self, bot: User, *, perceives: bool) -> None:
        self.update_kinds = (
            (*_UPDATE_KINDS, Update.MESSAGE_REACTION) if perceives else _UPDATE_KINDS
        )
        self._bot = bot
        self._perceives = perceives
        self._first_posts: dict[Place, int | None] = {}
        """The topics that were seen to be created, and each one's first message once it came."""

    def read(self, update: Update) -> Event | None:
        if update.callback_query:
            return Press(update.callback_query.id, self._press(update.callback_query))
        if update.my_chat_member:
            return _removal(update.my_chat_member)
        if self._perceives and (events := room_events(update, self._bot)):
            return Noticed(events)
        if not (message := update.message):
            return None
        if message.migrate_to_chat_id or message.migrate_from_chat_id:
            old = message.migrate_from_chat_id or message.chat_id
            new = message.migrate_to_chat_id or message.chat_id
            return Moved(ChatId(str(old)), ChatId(str(new)))
        if message.forum_topic_created:
            self._first_posts.setdefault(place_of(message), None)
            if len(self._first_posts) > _TOPICS_REMEMBERED:
                del self._first_posts[next(iter(self._first_posts))]
            return None
        return None if self._is_ours(message) else self._message(message)

    def _message(self, message: Message) -> Incoming | None:
        mentions = content.mentions(message, self._bot)
        text, files = content.text(message, without=mentions), content.attachments(message)
        if not (text or files or mentions):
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
        place = place_of(message)
        return Incoming(
            id=MessageId(str(message.id)),
            bot=UserId(str(self._bot.id)),
            place=place,
            author=author_of(message),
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
        )

    def _press(self, query: CallbackQuery) -> Incoming | None:
        under = query.message
        if not (query.data and isinstance(under, Message) and under.is_accessible):
            return None
        return Incoming(
            id=MessageId(f"press-{query.id}"),
            bot=UserId(str(self._bot.id)),
            place=place_of(under),
            author=person(query.from_user),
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
        text = excerpt or content.text(parent)
        return Quote(author_of(parent).name, text, content.attachments(parent))
    if elsewhere := message.external_reply:
        return Quote(_origin(elsewhere.origin), excerpt, content.attachments(elsewhere))
    return None


def _topic_title(message: Message) -> Quote | None:
    parent = message.reply_to_message
    if parent and parent.forum_topic_created:
        return Quote(author_of(parent).name, parent.forum_topic_created.name)
    return None


def _removal(change: ChatMemberUpdated) -> Removed | None:
    if change.new_chat_member.status not in (ChatMember.BANNED, ChatMember.LEFT):
        return None
    what = "blocked" if change.chat.type == Chat.PRIVATE else "removed from the chat"
    return Removed(ChatId(str(change.chat.id)), f"the bot was {what}")
