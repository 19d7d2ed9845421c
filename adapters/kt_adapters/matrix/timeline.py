"""Reads a room's events as they stand now: decrypted, and with their last edit."""

import json
from collections.abc import AsyncGenerator
from contextlib import suppress

from nio import EncryptionError
from nio.crypto import decrypt_attachment

import kt_adapters as ka
from kt_adapters.matrix.api import Api, Json, path
from kt_adapters.matrix.content import MESSAGES, attachments_of, author_of, relation, text_of
from kt_adapters.matrix.encryption import ENCRYPTED, Encryption
from kt_adapters.matrix.rooms import Room, Rooms
from kt_adapters.matrix.store import Store
from kt_adapters.unreadable import UNREADABLE
from kt_adapters.util import unless_refused

LARGEST_FILE = 20 * 2**20


def is_message(event: Json) -> bool:
    """One that has been deleted has no content."""
    is_new = event["content"] and not (
        relation(event, "m.replace") or relation(event, "m.annotation")
    )
    return bool(is_new and event["type"] in (*MESSAGES, ENCRYPTED))


class Timeline(Rooms):
    """Adds the adapter's `ReadsHistory` and `Downloads`."""

    def __init__(self, api: Api) -> None:
        super().__init__(api)
        self.keys: Encryption | None = None

    @property
    def encryption(self) -> Encryption:
        if not self.keys:
            raise ka.Unreachable("not logged in yet")
        return self.keys

    async def event(self, room: str, id: str) -> Json:
        event = await self.api.get(path("rooms/{}/event/{}", room, id))
        return _current(await self._keys_to_read(), room, event)

    async def history(self, request: ka.PageRequest) -> ka.Page:
        room, thread = await self.room(request.place.chat, fresh=True), request.place.thread
        start, where = request.cursor, path("rooms/{}/messages", room.id)
        if thread:
            where = path("/client/v1/rooms/{}/relations/{}/m.thread", room.id, thread)
        if request.last and not start:
            around = path("rooms/{}/context/{}", room.id, request.last)
            start = (await self.api.get(around, limit=0))["end"]
        page = await self.api.get(where, dir="b", limit=100, **{"from": start})
        keys = await self._keys_to_read()
        events = [_current(keys, room.id, event) for event in page["chunk"]]
        cursor = page.get("next_batch" if thread else "end")
        if thread and not cursor and (root := await unless_refused(self.event(room.id, thread))):
            events.append(root)
        shown = [e for e in events if e["origin_server_ts"] / 1000 >= room.readable_since]
        found = [e for e in shown if is_message(e) and (thread or not relation(e, "m.thread"))]
        messages = tuple(self.past(room, event, thread) for event in found)
        return ka.Page(messages, cursor if len(shown) == len(events) else None)

    def past(self, room: Room, event: Json, thread: str | None = None) -> ka.PastMessage:
        id, author, text, files = event["event_id"], author_of(room, event), UNREADABLE, None
        with suppress(LookupError, TypeError, AttributeError):  # A sender can put anything in it.
            if event["type"] != ENCRYPTED:
                text, files = text_of(event), attachments_of(room, event)
        at, ours = event["origin_server_ts"] / 1000, author.id == self.api.user
        under = id if not thread and "m.thread" in _relations(event) else None
        return ka.PastMessage(id, author, text, at, files or (), ours, id == thread, under)

    async def download(self, attachment: ka.Attachment) -> AsyncGenerator[bytes, None]:
        content, data = (await self.event(*json.loads(attachment.handle)))["content"], bytearray()
        try:
            file = content.get("file")
            server, id = (file or content)["url"].removeprefix("mxc://").split("/")
            where = path("/client/v1/media/download/{}/{}", server, id)
            async with self.api.request("GET", where) as response:
                async for piece in response.content.iter_any():
                    data += piece
                    if len(data) > LARGEST_FILE:
                        raise ka.Refused(f"it is over the limit of {LARGEST_FILE >> 20} MB")
            keys = file and (file["key"]["k"], file["hashes"]["sha256"], file["iv"])
            whole = decrypt_attachment(bytes(data), *keys) if keys else bytes(data)
        except (LookupError, TypeError, ValueError, AttributeError, EncryptionError) as error:
            raise ka.Refused("the file has been deleted, or is damaged") from error
        yield whole

    async def _keys_to_read(self) -> Encryption:
        """Reading takes only the rooms' keys, so another node needs no device of its own."""
        if self.is_listening:
            return self.encryption
        return Encryption(self.api, await Store.load(self.api.setup), device="")


def _current(keys: Encryption, room: str, event: Json) -> Json:
    event, edit = keys.decrypt(room, event), _relations(event).get("m.replace", {})
    if edit.get("sender") == event["sender"] and "content" in edit:
        new = keys.decrypt(room, edit)["content"].get("m.new_content")
        if isinstance(new, dict):
            related = {"m.relates_to": event["content"].get("m.relates_to")}
            return event | {"content": new | related}
    return event


def _relations(event: Json) -> Json:
    return event.get("unsigned", {}).get("m.relations") or {}
