"""Telegram's groups: finding one, and who may read and post there. A bot can read no history."""

import re
from collections.abc import Sequence

from telegram import Chat, ChatMember

from kt_adapters.errors import ChatMoved, Refused
from kt_adapters.messages import ChatId, Link, MessageId, Place, PlaceInfo, Rights, ThreadId, UserId
from kt_adapters.telegram.api import Api

_LINK = re.compile(r"(?:\bt\.me/(?:c/(\d+)|(\w{4,}))|^@(\w{4,}))(?:(?:/(\d+))?/(\d+))?", re.ASCII)
_MOST_GROUPS = 25  # a call each, to find one by its title
_IN_THE_GROUP = (ChatMember.OWNER, ChatMember.ADMINISTRATOR, ChatMember.MEMBER)


class Places:
    """Implements `KnowsPlaces`."""

    _bot: Api

    async def locate(self, name: str, here: ChatId, known: Sequence[ChatId]) -> Sequence[Link]:
        if re.fullmatch(r"-?[0-9]+", name):
            return [Link(Place(ChatId(name)))]
        if link := _LINK.search(name):
            number, in_link, username, topic, message = link.groups()
            chat = await self._bot.get_chat(
                f"-100{number}" if number else f"@{in_link or username}"
            )
            place = Place(ChatId(str(chat.id)), ThreadId(topic) if topic else None)
            return [Link(place, MessageId(message) if message else None)]
        groups = [chat for chat in known if chat.startswith("-")][:_MOST_GROUPS]
        title = name.removeprefix("#").casefold()
        return [Link(Place(chat)) for chat in groups if await self._title(chat) == title]

    async def describe(self, place: Place) -> PlaceInfo:
        if place.thread and not place.thread.isdecimal():
            raise Refused("a topic's id is a number")
        chat = await self._bot.get_chat(place.chat)
        # The DMs that people write to a channel are all kept in one supergroup.
        is_dm = chat.type == Chat.PRIVATE or bool(chat.is_direct_messages)
        return PlaceInfo(place, chat.title or "", is_dm)

    async def is_public(self, place: Place, to: ChatId) -> bool:
        """Anyone at all can read a group that has a username."""
        chat = await self._bot.get_chat(place.chat)
        return chat.type != Chat.PRIVATE and bool(chat.username) and not chat.join_by_request

    async def rights(self, user: UserId, place: Place) -> Rights:
        if not user.isdecimal():  # They wrote in a chat's name.
            return Rights()
        chat = await self._bot.get_chat(place.chat)
        member = await self._bot.get_chat_member(place.chat, int(user))
        if not getattr(member, "is_member", member.status in _IN_THE_GROUP):
            is_banned = member.status == ChatMember.BANNED
            return Rights(read=not is_banned and await self.is_public(place, place.chat))
        if member.status == ChatMember.OWNER:
            return Rights(True, True)
        if chat.type == Chat.CHANNEL:
            return Rights(True, bool(getattr(member, "can_post_messages", False)))
        usual = bool(chat.permissions and chat.permissions.can_send_messages)
        writes = usual and getattr(member, "can_send_messages", True)
        return Rights(True, writes or member.status == ChatMember.ADMINISTRATOR)

    async def _title(self, chat: ChatId) -> str | None:
        try:
            return ((await self._bot.get_chat(chat)).title or "").casefold()
        except (Refused, ChatMoved):
            return None
