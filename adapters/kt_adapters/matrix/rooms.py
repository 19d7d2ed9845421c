"""Rooms: their state, who may see them, and finding them by name."""

import asyncio
import re
from collections.abc import Collection, Sequence
from typing import Any
from urllib.parse import unquote

import kt_adapters as ka
from kt_adapters.matrix.api import Api, Json, path

DM = "dm"


def room_of(chat: str) -> str:
    return chat.removeprefix(DM)


def state_name(event: Json) -> str:
    """Which piece of a room's state the event sets."""
    return f"{event['type']} {event['state_key']}"


class Room:
    """A room's state. A DM is a room with no name that has only ever had one person and the bot.

    A DM's chat id has a prefix. So once it gains a member it is another chat, with a new session,
    and what was meant for the DM is not posted there.
    """

    def __init__(self, id: str, bot: str, events: Sequence[Json]) -> None:
        self._bot, self._events = bot, events
        self._state = {e["type"]: e["content"] for e in events if not e["state_key"]}
        self._people = {e["state_key"]: e for e in events if e["type"] == "m.room.member"}
        self._creators = [e["sender"] for e in events if e["type"] == "m.room.create"]
        held = {user: event["content"]["membership"] for user, event in self._people.items()}
        self.id, self.members = id, {user for user in held if held[user] in ("join", "invite")}
        self.joined = {user for user in held if held[user] == "join"}
        self.alias: str = self._get("canonical_alias", "alias") or ""
        self.name: str = self._get("name", "name") or self.alias
        self.is_encrypted = "m.room.encryption" in self._state
        rule = self._get("join_rules", "join_rule")
        history = self._get("history_visibility", "history_visibility") or "shared"
        is_open = history in ("shared", "world_readable") and not self.is_encrypted
        is_local = self._get("create", "m.federate") is False
        self.is_public = rule == "public" and is_open and not is_local
        self.is_dm = len(held) == 2 and rule == "invite" and history != "world_readable"
        self.is_dm &= not self.name
        self.chat = ka.ChatId(DM + id if self.is_dm else id)
        joins = [self._people[user]["origin_server_ts"] / 1000 for user in self.members - {bot}]
        self.readable_since: float = 0 if is_open else max(joins, default=0)
        """Some member may have been kept from what was said before this."""

    def before(self, added: Collection[str]) -> "Room":
        """The DM that this was until those pieces of state were added. Any other room stays."""
        if not added:
            return self
        was = Room(self.id, self._bot, [e for e in self._events if state_name(e) not in added])
        return was if was.is_dm else self

    def author(self, user: str, *, is_bot: bool = False) -> ka.Author:
        name = self._people.get(user, {}).get("content", {}).get("displayname") or user
        return ka.Author(ka.UserId(user), str(name), is_bot, server=user.partition(":")[2])

    def may_write(self, user: str) -> bool:
        levels = self._state.get("m.room.power_levels", {})
        usual = 100 if user in self._creators else levels.get("users_default", 0)
        needed = levels.get("events", {}).get("m.room.message", levels.get("events_default", 0))
        return user in self.joined and int(levels.get("users", {}).get(user, usual)) >= int(needed)

    def _get(self, type: str, key: str) -> Any:
        return self._state.get(f"m.room.{type}", {}).get(key)


class Rooms:
    """The adapter's `KnowsPlaces` and `OpensDms`, and a cache of rooms that each sync renews."""

    def __init__(self, api: Api) -> None:
        self.api = api
        self.is_listening = False
        """If it is not, nothing renews the cache or the keys. A turn can run on any node."""
        self._cache: dict[str, Room] = {}
        self._opening = asyncio.Lock()

    def forget(self, changed: Collection[str]) -> None:
        self._cache = {id: room for id, room in self._cache.items() if id not in changed}

    async def room(self, chat: str, *, fresh: bool = False) -> Room:
        id, cache = room_of(chat), self._cache  # An answer that a change overtakes is not kept.
        if fresh or not self.is_listening or id not in cache:
            cache[id] = Room(id, self.api.user, await self.api.get(path("rooms/{}/state", id)))
        return cache[id]

    async def dm(self, user: ka.UserId) -> ka.Place:
        async with self._opening:
            pair = {user, self.api.user}
            if dms := [r.chat for r in await self._joined() if r.is_dm and r.members == pair]:
                return ka.Place(dms[0])
            state = [
                {"type": "m.room.encryption", "content": {"algorithm": "m.megolm.v1.aes-sha2"}}
            ]
            made = await self.api.post(
                "createRoom",
                preset="private_chat",
                is_direct=True,
                invite=[user],
                initial_state=state,
            )
            return ka.Place(ka.ChatId(DM + made["room_id"]))

    async def locate(self, name: str, here: str, known: Sequence[str]) -> list[ka.Link]:
        link = unquote(re.sub(r"^https://matrix\.to/#/([^?]*).*", r"\1", name))
        room, _, event = link.partition("/$")
        return [
            ka.Link(ka.Place(each.chat), ka.MessageId(f"${event}") if event else None)
            for each in await self._joined()
            if room in (each.id, each.alias) or room.lstrip("#").casefold() == each.name.casefold()
        ]

    async def describe(self, place: ka.Place) -> ka.PlaceInfo:
        room = await self.room(place.chat, fresh=True)
        return ka.PlaceInfo(ka.Place(room.chat, place.thread), room.name, room.is_dm)

    async def is_public(self, place: ka.Place, to: str) -> bool:
        return (await self.room(place.chat, fresh=True)).is_public

    async def rights(self, user: ka.UserId, place: ka.Place) -> ka.Rights:
        room = await self.room(place.chat, fresh=True)
        return ka.Rights(user in room.joined or room.is_public, room.may_write(user))

    async def _joined(self) -> list[Room]:
        ids = (await self.api.get("joined_rooms"))["joined_rooms"]
        return [await self.room(id) for id in sorted(ids)]
