"""Where a Telegram message is, and whom it is from."""

from telegram import Message, User

from kt_adapters.messages import Author, ChatId, Place, ThreadId, UserId


def place_of(message: Message) -> Place:
    # A chain of replies in any supergroup has a thread id too.
    topic = message.message_thread_id if message.is_topic_message else None
    return Place(ChatId(str(message.chat_id)), ThreadId(str(topic)) if topic else None)


def person(user: User) -> Author:
    return Author(UserId(str(user.id)), user.full_name, user.is_bot)


def author_of(message: Message) -> Author:
    if message.from_user and not message.sender_chat:
        return person(message.from_user)
    # Whoever writes in a chat's name has a stand-in for `from_user`, the same all over Telegram.
    chat = message.sender_chat or message.chat
    name = chat.effective_name or str(chat.id)
    if chat.id == message.chat_id and (title := message.author_signature):
        return Author(UserId(f"{chat.id}/{title}"), f"{name} ({title})")
    return Author(UserId(str(chat.id)), name)
