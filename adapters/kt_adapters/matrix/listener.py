"""The sync loop. Its token is stored only once all that came before it has been passed on."""

import heapq
import json
import logging
import re
import time
from collections.abc import Collection
from dataclasses import replace

import kt_adapters as ka
from kt_adapters.matrix.api import Json, path
from kt_adapters.matrix.content import BUTTONS, attachments_of, author_of, relation, text_of
from kt_adapters.matrix.encryption import ENCRYPTED
from kt_adapters.matrix.invitations import Invitations
from kt_adapters.matrix.rooms import DM, Room, state_name
from kt_adapters.matrix.settings import USER_ID
from kt_adapters.matrix.store import Store
from kt_adapters.matrix.timeline import Timeline, is_message
from kt_adapters.util import BoundedDict, calls_on, task_group, unless_refused

log = logging.getLogger(__name__)

KEY_WAIT = 60  # seconds
_ALBUM_GAP = 5
_MOST_KEPT = 500
_OUTSIDE = (None, "leave", "ban", "knock")
_NOTHING = {"not_types": ["*"]}
_ROOMS = {"ephemeral": _NOTHING, "account_data": _NOTHING, "state": _NOTHING}
_FILTER = json.dumps({"presence": _NOTHING, "account_data": _NOTHING, "room": _ROOMS})


class Listener:
    """Passes on what each sync brings, for as long as one connection lasts."""

    def __init__(self, timeline: Timeline, store: Store, sink: ka.Sink) -> None:
        self._timeline, self._store, self.sink = timeline, store, sink
        self._api, self._bot = timeline.api, timeline.api.user
        self._albums = BoundedDict[object, tuple[str, float]](_MOST_KEPT)

    async def run(self) -> None:
        name, timeout = f"sync {self._bot}", 0
        since = (await self.sink.cursors()).get(name)
        invitations = Invitations(self._timeline, self._store, self.sink)
        async with task_group() as tasks:
            while True:
                sync = await self._api.get("sync", since=since, timeout=timeout, filter=_FILTER)
                await self._timeline.encryption.take(sync)
                rooms = sync.get("rooms", {})
                await self._catch_up(rooms, since)
                invitations.note(rooms)
                since = sync["next_batch"]
                await self._store.save(ka.Cursor(name, since))
                invitations.start(tasks)
                self.sink.alive()
                timeout = 1000 if self._store.values.get("waiting") else 30_000

    async def _catch_up(self, rooms: Json, since: str | None) -> None:
        """With no `since` this is the first start, and nothing from before it is answered."""
        joined = rooms.get("join", {}) if since else {}
        news = [
            await self._news(id, room.get("timeline", {}), since) for id, room in joined.items()
        ]
        events = list(heapq.merge(*news, key=lambda event: event["origin_server_ts"]))
        changed = {event["room_id"] for event in events if "state_key" in event}
        self._timeline.forget({*changed, *rooms.get("leave", ())})
        firsts = [e for e in events if "state_key" in e and _replaced(e) is None]
        waiting, now = {}, time.time()
        for event in [*self._store.values.get("waiting", ()), *events]:
            opened = self._timeline.encryption.decrypt(event["room_id"], event)
            is_locked = opened["type"] == ENCRYPTED and is_message(opened)
            if event["sender"] == self._bot or "state_key" in event:
                continue
            added = [*event.get("added_since", ()), *_added_after(event, firsts)]
            if is_locked and now < event.setdefault("waits_until", now + KEY_WAIT):
                waiting[event["event_id"]] = event | {"added_since": added}
            elif room := await unless_refused(self._timeline.room(event["room_id"])):
                await self._pass_on(room.before(added), opened)
        self._store.put("waiting", list(waiting.values()))
        for id in rooms.get("leave", ()):
            for chat in (id, DM + id):
                await self.sink.removed(ka.ChatId(chat), "the bot is no longer in the room")

    async def _news(self, room: str, timeline: Json, since: str | None) -> list[Json]:
        """A sync gives only a room's latest events, so the rest are read back to the last sync.

        A room that the bot has just joined is read back to the invitation, and no further.
        """
        events = timeline.get("events", [])
        start = timeline.get("limited") and timeline.get("prev_batch")
        while start and not self._ours(events, _OUTSIDE):
            end = None if self._ours(events, ["invite"]) else since
            query = {"from": start, "to": end, "dir": "b", "limit": 200}
            page = await unless_refused(self._api.get(path("rooms/{}/messages", room), **query))
            start = page and page["chunk"] and page.get("end")
            events[:0] = reversed(page["chunk"]) if page else ()
        first = max(self._ours(events, _OUTSIDE) or self._ours(events, ["invite"]), default=0)
        return [event | {"room_id": room} for event in events[first:]]

    def _ours(self, events: list[Json], before: Collection[str | None]) -> list[int]:
        """The positions at which the bot's own membership changes from one of `before`."""
        return [
            n
            for n, event in enumerate(events)
            if (event["type"], event.get("state_key")) == ("m.room.member", self._bot)
            and (_replaced(event) or {}).get("membership") in before
        ]

    async def _pass_on(self, room: Room, event: Json) -> None:
        if event["type"] == "m.reaction":
            await self._reacted(room, event)
        elif event["type"] == "m.room.redaction":
            await self._unreacted(room, event)
        elif is_message(event):
            message: ka.Incoming | None
            try:
                message = await self._message(room, event)
            except Exception as error:
                message = ka.stand_in(error, lambda: self._envelope(room, event))
            if message:
                await self.sink.receive(message)

    def _envelope(self, room: Room, event: Json) -> ka.Incoming:
        thread, at = relation(event, "m.thread"), event["origin_server_ts"] / 1000
        place = ka.Place(room.chat, ka.ThreadId(thread) if thread else None)
        id, author = event["event_id"], author_of(room, event)
        return ka.Incoming(
            id, self._bot, place, author, "", room.is_dm, sent_at=at, room_name=room.name
        )

    async def _message(self, room: Room, event: Json) -> ka.Incoming:
        message, reply_to = self._envelope(room, event), relation(event, "reply")
        quoted, root = [await self._past(room, id) for id in (reply_to, message.place.thread)]
        to_us = bool((replied := quoted or root) and replied.ours)
        if event["type"] == ENCRYPTED:
            log.warning("The key to message %s in chat:%s did not come", message.id, room.id)
            return replace(message, addressed=to_us, unreadable=True)
        text, listed = text_of(event), event["content"].get("m.mentions", {}).get("user_ids", ())
        files, named = attachments_of(room, event), list(re.finditer(USER_ID, text))
        mentioned = any(found[0] == self._bot for found in named)
        calls = bool(named) and calls_on(text[: named[0].start()], text[named[0].end() :])
        to_other = quoted is not None and quoted.author.id not in (self._bot, message.author.id)
        return replace(
            message,
            text=re.sub(rf"\A{re.escape(self._bot)}[:,]?(\s+|\Z)", "", text),
            addressed=mentioned or to_us or self._bot in listed,
            mentioned=mentioned,
            for_others=(calls and named[0][0] != self._bot) or to_other,
            first_post=not (message.place.thread or reply_to),
            attachments=files,
            album=self._album(message) if files else None,
            reply_to=quoted.id if quoted else None,
            quote=_quote(room, quoted),
            thread_root=_quote(room, root),
        )

    def _album(self, message: ka.Incoming) -> str:
        """Each file is a message of its own, so those that follow closely count as one act."""
        key, at = (message.place, message.author.id), message.sent_at or 0
        album, last = self._albums.get(key, ("", 0))
        self._albums[key] = album if at - last < _ALBUM_GAP else message.id, at
        return self._albums[key][0]

    async def _past(self, room: Room, id: str | None) -> ka.PastMessage | None:
        event = await unless_refused(self._timeline.event(room.id, id)) if id else None
        return self._timeline.past(room, event) if event and is_message(event) else None

    async def _reacted(self, room: Room, event: Json) -> None:
        """A reaction that stands for a button is a press. Any other is kept, to be taken off."""
        id = relation(event, "m.annotation")
        target = await unless_refused(self._timeline.event(room.id, id)) if id else None
        if not target or target["sender"] != self._bot:
            return
        emoji = str(event["content"]["m.relates_to"].get("key"))[:64]
        if command := target["content"].get(BUTTONS, {}).get(emoji):
            press = replace(self._envelope(room, event), place=self._envelope(room, target).place)
            await self.sink.receive(replace(press, text=command, addressed=True, visible=False))
        else:
            kept = self._store.values.get("reactions", [])[-_MOST_KEPT:]
            self._store.put("reactions", [*kept, [event["event_id"], event["sender"], id, emoji]])
            await self._tell(room, event["sender"], target["event_id"], emoji, added=True)

    async def _unreacted(self, room: Room, event: Json) -> None:
        for id, user, message, emoji in self._store.values.get("reactions", ()):
            if id == (event.get("redacts") or event["content"].get("redacts")):
                await self._tell(room, user, message, emoji, added=False)

    async def _tell(self, room: Room, user: str, id: ka.MessageId, emoji: str, added: bool) -> None:
        place, author = ka.Place(room.chat), room.author(user)
        await self.sink.reacted(ka.Reaction(place, id, author, emoji, added, room.is_dm))


def _replaced(event: Json) -> Json | None:
    """The content that a state event took the place of."""
    content: Json | None = event.get("unsigned", {}).get("prev_content")
    return content


def _added_after(event: Json, firsts: list[Json]) -> list[str]:
    """The members and other state that the event's room has gained since it was sent."""
    room, at = event["room_id"], event["origin_server_ts"]
    return [state_name(e) for e in firsts if e["room_id"] == room and e["origin_server_ts"] > at]


def _quote(room: Room, message: ka.PastMessage | None) -> ka.Quote | None:
    if message and message.sent_at >= room.readable_since:
        return ka.Quote(message.author.name, message.text, message.attachments)
    return None
