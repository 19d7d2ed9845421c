"""Slack's channels: finding one, who may read and post there, and its history."""

import re
from collections.abc import Collection, Sequence
from functools import partial

from kt_adapters.errors import Refused
from kt_adapters.messages import (
    ChatId,
    Link,
    Page,
    PageRequest,
    Place,
    PlaceInfo,
    Rights,
    ThreadId,
    UserId,
)
from kt_adapters.slack.api import PAGE, Api, Json, next_cursor, read_once
from kt_adapters.slack.incoming import Translator, is_written
from kt_adapters.slack.lookups import Directory

_TS = re.compile(r"\d+\.\d{6}")
_CHAT_ID = re.compile(r"(?:^|[#(/])([CGD][A-Z0-9]{3,})(?:$|[)|>/?])")
_IN_A_LINK = re.compile(r"/p(\d+)(\d{6})\b(?:.*thread_ts=(\d+\.\d{6}))?")
_SHARED = ("is_shared", "is_ext_shared", "is_org_shared", "is_pending_ext_shared")
_NOT_A_FULL_MEMBER = ("is_restricted", "is_ultra_restricted", "is_stranger")
_FEW_USERS = 20  # more than these are looked up by listing the workspace


class Places:
    """Implements `ReadsHistory` and `KnowsPlaces`. Nothing that decides a right is cached."""

    _api: Api
    _directory: Directory

    async def history(self, request: PageRequest) -> Page:
        place, client = request.place, self._api.client
        if not all(_TS.fullmatch(ts) for ts in (place.thread, request.last) if ts):
            raise Refused("a message's or a thread's id looks like 1700000000.123456")
        # Given `oldest`, a channel's history would begin there and not with the latest.
        read = partial(client.conversations_history, limit=min(request.limit, PAGE))
        if place.thread:
            oldest = f"{request.since:.6f}" if request.since else None
            read = partial(client.conversations_replies, ts=place.thread, oldest=oldest, limit=PAGE)
        page = await read_once(
            partial(
                read, channel=place.chat, latest=request.last, inclusive=True, cursor=request.cursor
            )
        )
        await self._directory.load_stale_roles()
        translator = Translator(await self._api.identity(), self._directory, commands={})
        # One at a time, so that each author's name is looked up once.
        messages = [await translator.past(place, m) for m in page["messages"] if is_written(m)]
        return Page(tuple(messages), next_cursor(page), oldest_first=bool(place.thread))

    async def locate(self, name: str, here: ChatId, known: Sequence[ChatId]) -> Sequence[Link]:
        """A link to a message stands for its thread, which may hold that message alone."""
        if not (chat := _CHAT_ID.search(name)):
            wanted = name.removeprefix("#").lower()
            chats = await self._api.chats(read_once)
            return [Link(Place(chat["id"])) for chat in chats if chat.get("name") == wanted]
        link = _IN_A_LINK.search(name)
        thread = ThreadId(link[3] or f"{link[1]}.{link[2]}") if link else None
        return [Link(Place(ChatId(chat[1]), thread))]

    async def describe(self, place: Place) -> PlaceInfo:
        chat, me = await self._api.chat(place.chat), await self._api.identity()
        is_dm = bool(chat.get("is_im") or chat.get("is_mpim"))
        return PlaceInfo(place, chat.get("name", ""), is_dm, server=me.team)

    async def is_public(self, place: Place, to: ChatId) -> bool:
        if not _is_public(await self._api.chat(place.chat)):
            return False
        room = await self._api.chat(to)
        if any(room.get(key) for key in _SHARED):  # Its other readers cannot be listed.
            return False
        others = await self._api.members(to) - await self._api.members(place.chat)
        return await self._are_full_members(others)

    async def rights(self, user: UserId, place: Place) -> Rights:
        chat = await self._api.chat(place.chat)
        if user not in await self._api.members(place.chat):
            return Rights(read=_is_public(chat) and await self._are_full_members([user]))
        key = "threads_restricted_to" if place.thread else "posting_restricted_to"
        only = (chat.get("properties") or {}).get(key)
        # Unless it lets in all regular ("ra") members, it is for admins and those whom it names.
        if only and user not in only.get("user", ()) and "ra" not in only.get("type", ()):
            return Rights(True, bool((await self._api.user(user)).get("is_admin")))
        return Rights(True, not (chat.get("is_archived") or chat.get("is_read_only")))

    async def _are_full_members(self, users: Collection[str]) -> bool:
        team = (await self._api.identity()).team
        if len(users) > _FEW_USERS:
            found = await self._api.users()
        else:
            found = [await self._api.user(user) for user in users]
        full = {
            user["id"]
            for user in found
            if user.get("team_id") == team and not any(map(user.get, _NOT_A_FULL_MEMBER))
        }
        return full.issuperset(users)


def _is_public(chat: Json) -> bool:
    """An id does not tell, since a private channel's may begin with C too."""
    return bool(chat.get("is_channel")) and chat.get("is_private") is False
