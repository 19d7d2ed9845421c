"""Service messages and reactions, as `RoomEvent`s."""

from collections.abc import Iterator

from telegram import (
    Chat,
    Message,
    MessageReactionUpdated,
    ReactionTypeCustomEmoji,
    ReactionTypeEmoji,
    Update,
    User,
)

from kt_adapters.messages import ChatId, MessageId, Place, RoomEvent
from kt_adapters.telegram import content
from kt_adapters.telegram.whereabouts import author_of, person, place_of


def room_events(update: Update, bot: User) -> list[RoomEvent]:
    chat = update.effective_chat
    if not chat or chat.type not in (Chat.GROUP, Chat.SUPERGROUP):
        return []
    events: list[RoomEvent] = []
    if update.message:
        events += _announced(update.message)
    if update.message_reaction:
        events += _added(update.message_reaction)
    return [event for event in events if not event.author or event.author.id != str(bot.id)]


def _announced(message: Message) -> Iterator[RoomEvent]:
    place = place_of(message)
    for member in message.new_chat_members:
        yield RoomEvent("join", place, person(member))
    if message.new_chat_title:  # Nothing is sent when a group's description changes.
        yield RoomEvent("topic", place, author_of(message), message.new_chat_title)
    if pinned := message.pinned_message:
        words = content.text(pinned) if isinstance(pinned, Message) else ""
        yield RoomEvent("pin", place, author_of(message), words)


def _added(change: MessageReactionUpdated) -> Iterator[RoomEvent]:
    """An update lists all of one person's reactions to a message, before and after."""
    place, message = Place(ChatId(str(change.chat.id))), MessageId(str(change.message_id))
    author = person(change.user) if change.user else None
    for reaction in change.new_reaction:
        if reaction in change.old_reaction:
            continue
        if isinstance(reaction, ReactionTypeEmoji):
            yield RoomEvent("reaction", place, author, str(reaction.emoji), message)
        elif isinstance(reaction, ReactionTypeCustomEmoji):
            yield RoomEvent("reaction", place, author, "[custom emoji]", message)
