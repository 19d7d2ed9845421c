"""The Matrix adapter: logging in, and all that it sends."""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import suppress
from io import BytesIO
from secrets import token_hex

from nio.crypto import encrypt_attachment

import kt_adapters as ka
from kt_adapters.markup import html
from kt_adapters.matrix.api import DEVICE_NAME, Api, Json, path
from kt_adapters.matrix.content import BUTTONS, placed, written
from kt_adapters.matrix.encryption import ENCRYPTED, Encryption
from kt_adapters.matrix.listener import Listener
from kt_adapters.matrix.rooms import Room, room_of
from kt_adapters.matrix.settings import USER_ID, MatrixSettings
from kt_adapters.matrix.store import Store
from kt_adapters.matrix.timeline import LARGEST_FILE, Timeline
from kt_adapters.util import BoundedDict

_KEY = "kt.key"


class MatrixAdapter(Timeline):
    """A message's key is its transaction id, so the homeserver posts it only once."""

    limits = ka.Limits(
        text=3500,  # An encrypted edit holds the text twice, escaped, within 64 KiB.
        dialect=html,
        preview_after=2,
        preview_every=5,  # By default, Synapse takes one event in five seconds.
        typing_every=20,
        dm_threads=True,
        ping=rf"{USER_ID}|@room\b",
        mention=f"({USER_ID})",
        download=LARGEST_FILE,
        command_mark="!",
    )
    guide = ka.Guide(
        (
            ka.Credential("homeserver", "MATRIX_HOMESERVER", "such as https://example.org", False),
            ka.Credential("user", "MATRIX_USER", "the bot's id, such as @bot:example.org", False),
            ka.Credential("password", "MATRIX_PASSWORD", "the bot's own", unless="access_token"),
        ),
        own_id="such as @you:example.org",
    )

    def __init__(self, setup: ka.Setup[MatrixSettings]) -> None:
        super().__init__(Api(setup))
        self._listener: Listener | None = None
        self._unfound = BoundedDict[str, str](1000)

    async def listen(self, sink: ka.Sink) -> None:
        """A new sink means that another node may have used the keys, so they are read anew."""
        if not self._listener or self._listener.sink is not sink:
            api, self.keys = self.api, None
            store = await Store.load(api.setup, sink)
            device = await api.log_in(store.values.get("token", ""))
            store.put("token", api.token)
            await (keys := Encryption(api, store, device)).register()
            self.keys, self._listener, self._cache = keys, Listener(self, store, sink), {}
        self.is_listening = True
        try:
            await self._listener.run()
        finally:
            self.is_listening = False

    async def send(self, message: ka.Outgoing) -> ka.MessageId:
        room, content = await self._room_for(message.place), written(message)
        sent = await self._post(
            room, message.key, content | placed(message.place, message.reply_to)
        )
        if self._unfound.get(message.key, message.chunk.text) != message.chunk.text:
            await self.edit(sent, message)  # The earlier try may have arrived since, with its text.
        await self._offer(message.place, sent, content)
        return sent

    async def edit(self, sent: ka.MessageId, message: ka.Outgoing) -> None:
        room, new = await self._room_for(message.place), written(message)
        if not (await self.event(room.id, sent))["content"]:
            raise ka.MessageGone("the message has been deleted")
        content = {"msgtype": "m.text", "body": f"* {new['body'][:200]}", "m.mentions": {}}
        related = {"m.relates_to": {"rel_type": "m.replace", "event_id": sent}}
        await self._post(room, token_hex(12), content | related | {"m.new_content": new})
        await self._offer(message.place, sent, new)

    async def delete(self, place: ka.Place, sent: ka.MessageId) -> None:
        where = path("rooms/{}/redact/{}/{}", room_of(place.chat), sent, token_hex(12))
        await self.api.call("PUT", where, json={})

    async def find(self, attempt: ka.Attempt) -> ka.MessageId | None:
        """This serves once the homeserver has forgotten the transaction, which takes a day."""
        self._unfound[attempt.key] = attempt.text
        where, ours = path("rooms/{}/messages", room_of(attempt.place.chat)), [self.api.user]
        page = await self.api.get(where, dir="b", limit=100, filter=json.dumps({"senders": ours}))
        found = (event for event in page["chunk"] if event["content"].get(_KEY) == attempt.key)
        return next((event["event_id"] for event in found), None)

    async def upload(self, file: ka.Upload) -> ka.MessageId:
        data, kind = await asyncio.to_thread(file.path.read_bytes), file.mime.partition("/")[0]
        type = kind if kind in ("image", "audio", "video") else "file"
        return await self._post_file(file, data, f"m.{type}", {"body": file.caption or file.name})

    async def send_voice(self, note: ka.VoiceNote) -> ka.MessageId:
        audio = {"duration": round(note.seconds * 1000)}
        marks = {"org.matrix.msc1767.audio": audio, "org.matrix.msc3245.voice": {}}
        return await self._post_file(note, note.audio, "m.audio", {"body": note.name, **marks})

    async def react(self, place: ka.Place, message: ka.MessageId, emoji: str) -> None:
        where = path("rooms/{}/send/m.reaction/{}", room_of(place.chat), token_hex(12))
        related = {"rel_type": "m.annotation", "event_id": message, "key": emoji}
        await self.api.call("PUT", where, json={"m.relates_to": related})

    async def typing(self, place: ka.Place, active: bool) -> None:
        where = path("rooms/{}/typing/{}", room_of(place.chat), self.api.user)
        await self.api.call("PUT", where, json={"typing": active, "timeout": 30_000})

    async def open_thread(self, chat: ka.ChatId, under: ka.MessageId, title: str) -> ka.Place:
        return ka.Place(chat, ka.ThreadId(under))

    async def check(self) -> AsyncIterator[ka.Finding]:
        api, has_token = self.api, bool(self.api.settings.access_token)
        try:
            device = await api.log_in()
        except ka.AdapterError as error:
            cause, _, fix = str(error).partition(". Check ")
            key = "homeserver" if not fix else None if has_token else "password"
            yield ka.Finding("fault", cause, f"Check {fix or '`homeserver`'}", key)
            return
        yield ka.Finding("ok", f"it can log in as {api.user}: https://matrix.to/#/{api.user}")
        if not has_token:
            await api.post("logout")
            return
        keys = await api.post("keys/query", device_keys={api.user: [device]})
        name = (await api.get(path("devices/{}", device))).get("display_name")
        if keys["device_keys"].get(api.user) and name != DEVICE_NAME:
            fix = "Give `password`, or the token of a new login"
            yield ka.Finding("fault", "the token is that of another program's device", fix)

    async def close(self) -> None:
        await self.api.close()

    async def _room_for(self, place: ka.Place) -> Room:
        """Members and encryption are checked at each send, since a sync may come too late."""
        room, is_dm = await self.room(place.chat, fresh=True), place.chat != room_of(place.chat)
        if is_dm and not (room.is_dm and len(room.members) == 2):
            raise ka.ChatGone("the room is no longer a DM: someone has joined or left it")
        return room

    async def _post(self, room: Room, key: str, content: Json) -> ka.MessageId:
        type, related = "m.room.message", content.get("m.relates_to")
        if room.is_encrypted:
            type, content = ENCRYPTED, await self.encryption.encrypt(room.id, room.members, content)
            content |= {"m.relates_to": related} if related else {}
        where = path("rooms/{}/send/{}/{}", room.id, type, key)
        sent = await self.api.call("PUT", where, json=content | {_KEY: key})
        return ka.MessageId(sent["event_id"])

    async def _post_file(
        self, file: ka.Upload | ka.VoiceNote, data: bytes, type: str, content: Json
    ) -> ka.MessageId:
        room, mime, keys = await self._room_for(file.place), file.mime, None
        content |= {"msgtype": type, "filename": file.name, "m.mentions": {}, **placed(file.place)}
        content["info"] = {"mimetype": mime, "size": len(data)}
        if room.is_encrypted:
            (data, keys), mime = encrypt_attachment(data), "application/octet-stream"
        options = {"data": BytesIO(data), "headers": {"Content-Type": mime}}
        url = {"url": (await self.api.call("POST", "/media/v3/upload", **options))["content_uri"]}
        return await self._post(room, file.key, content | ({"file": keys | url} if keys else url))

    async def _offer(self, place: ka.Place, sent: ka.MessageId, content: Json) -> None:
        """Puts the buttons' reactions on a message. If that fails, people can add them."""
        with suppress(ka.AdapterError):
            for emoji in content.get(BUTTONS, ()):
                await self.react(place, sent, emoji)
