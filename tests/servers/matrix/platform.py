"""Synapse as the conformance suite sees a platform.

The people are matrix-nio clients, and `posted` holds what they could decrypt. The bot reaches
Synapse through this server, which passes each request on and can spoil it. Besides the usual
faults, a dict changes the request's query, and "fail" is a 502 with no effect.
"""

import asyncio
import html
import io
import re
import tempfile
from secrets import token_hex

import aiohttp
import httpx2
import nio
from aiohttp import web
from nio.crypto import decrypt_attachment
from nio.store import SqliteMemoryStore
from yarl import URL

from kt_adapters import Place
from tests.emulators.platform import File, Hold, Platform, Posted
from tests.servers.matrix.synapse import NAME

PASSWORD = "correct horse"
_ENCRYPTED = {"type": "m.room.encryption", "content": {"algorithm": "m.megolm.v1.aes-sha2"}}
_NOTHING = {"not_types": ["*"]}
_FILTER = {"account_data": _NOTHING, "room": {"ephemeral": _NOTHING, "timeline": {"limit": 500}}}


def room_id(place):
    return place.chat.removeprefix("dm")


class Person(nio.AsyncClient):
    """Someone's client. It syncs only when it is told to."""

    def __init__(self, url, login):
        config = nio.AsyncClientConfig(store=SqliteMemoryStore, max_timeouts=0)
        super().__init__(url, login["user_id"], store_path=tempfile.gettempdir(), config=config)
        self.restore_login(login["user_id"], login["device_id"], login["access_token"])
        self.busy = asyncio.Lock()

    async def catch_up(self):
        """Returns the new events, each with its room."""
        sync = await self.sync(timeout=0, sync_filter=_FILTER)
        if self.should_query_keys:
            await self.keys_query()
        rooms = sync.rooms.join.items()
        return [(id, event.source) for id, room in rooms for event in room.timeline.events]


class Matrix(Platform):
    type = "matrix"
    synapse = None
    """The running `Synapse`. Each instance has a bot of its own there."""
    suffix = "0"
    """What makes the people's ids those of the current test."""

    def __init__(self):
        super().__init__()
        self.app.router.add_route("*", "/{path:.*}", self._relay)
        self.people, self.tokens = {}, {}
        self.ciphertexts = []
        """The bodies of the bot's sends, as the homeserver got them."""
        self._blocking = httpx2.Client(base_url=f"{self.synapse.url}/_matrix/client/v3/")
        self.dms, self.creators, self._places, self._reactions = {}, {}, {}, {}
        self._syncs, self._relays, self._replay = [], set(), {}
        self._since = None
        self.syncs_pass = asyncio.Event()
        """While this is clear, the answers to the bot's syncs are held back."""
        self.syncs_pass.set()

    async def __aenter__(self):
        await super().__aenter__()
        self._http = aiohttp.ClientSession()
        self.bot = self._log_in("Bot", token_hex(3))["user_id"]
        self.users = tuple([await self.new_person(name) for name in ("Ana", "Ben", "Cleo")])
        self.room = self.new_room("general", self.users)
        self.dm(self.users[0])  # Or the bot and the test might each open one.
        return self

    async def __aexit__(self, *_):
        await super().__aexit__()
        await asyncio.gather(*self._relays, return_exceptions=True)
        await asyncio.gather(self._http.close(), *(each.close() for each in self.people.values()))
        self._blocking.close()

    def config(self):
        return {"homeserver": self.url, "user": self.bot, "access_token": self.tokens[self.bot]}

    def call(self, user, method, path, /, **body):
        """A request that needs no encryption. It blocks, as the suite expects of its set-up."""
        headers = {"Authorization": f"Bearer {self.tokens[user]}"} if user else {}
        response = self._blocking.request(method, path, json=body, headers=headers)
        assert response.is_success, response.text
        return response.json()

    def _log_in(self, name, suffix):
        user = f"{name.lower()}.{suffix}"
        new = {"username": user, "password": PASSWORD, "auth": {"type": "m.login.dummy"}}
        self._blocking.post("register", json=new | {"inhibit_login": True})  # It may exist.
        login = self.call(
            None, "POST", "login", type="m.login.password", user=user, password=PASSWORD
        )
        self.tokens[id := login["user_id"]] = login["access_token"]
        self.call(id, "PUT", f"profile/{id}/displayname", displayname=name)
        return login

    async def new_person(self, name):
        person = Person(self.synapse.url, self._log_in(name, self.suffix))
        self.people[person.user_id] = person
        await person.keys_upload()
        return person.user_id

    async def new_device(self, user):
        """A further client of someone's, which the caller closes."""
        how = {"type": "m.login.password", "user": user, "password": PASSWORD}
        person = Person(self.synapse.url, self.call(None, "POST", "login", **how))
        await person.keys_upload()
        return person

    def create(self, creator, invited, *, encrypted=True, **options):
        """A room that no one else has joined yet."""
        options = {"preset": "private_chat", "initial_state": [_ENCRYPTED] * encrypted} | options
        id = self.call(creator, "POST", "createRoom", invite=invited, **options)["room_id"]
        self.creators[id] = creator
        return id

    def enter(self, room, *users):
        for user in users:
            self.call(user, "POST", f"rooms/{room}/join")

    def dm(self, user):
        if user not in self.dms:
            self.dms[user] = self.create(user, [self.bot], is_direct=True)
            self.enter(self.dms[user], self.bot)
        return Place(f"dm{self.dms[user]}")

    def new_room(self, name, members=None):
        """A public room is not encrypted, and any other is."""
        creator, *others = *(members or self.users), self.bot
        public = {} if members else {"preset": "public_chat", "encrypted": False}
        self.enter(
            id := self.create(creator, others if members else [], name=name, **public), *others
        )
        return Place(id)

    def new_thread(self):
        where = f"rooms/{self.room.chat}/send/m.room.message/{token_hex(8)}"
        root = self.call(self.users[0], "PUT", where, msgtype="m.notice", body="An alert")
        return Place(self.room.chat, root["event_id"])

    def mention(self, user):
        return user

    def link(self, place, message_id):
        return f"https://matrix.to/#/{room_id(place)}/{message_id}?via={NAME}"

    def mute(self, user, place):
        where = f"rooms/{place.chat}/state/m.room.power_levels"
        levels = self.call(owner := self.creators[place.chat], "GET", where)
        self.call(owner, "PUT", where, **levels | {"users": levels["users"] | {user: -1}})

    async def send(self, user, place, content, type="m.room.message"):
        person = self.people[user]
        async with person.busy:
            await self._note(person)
            sent = await person.room_send(room_id(place), type, content, None, True)
        self._places[sent.event_id], self._replay[sent.event_id] = (user, place), self._since
        return sent.event_id

    async def say(self, user, place, text, *, mention=False, reply_to=None, files=(), bot=False):
        """A file is a message of its own, and the text is the caption of the last."""
        content = {"msgtype": "m.notice" if bot else "m.text", "body": text}
        if mention:
            pill = f'<a href="https://matrix.to/#/{self.bot}">Bot</a>: {html.escape(text)}'
            content |= {"body": f"Bot: {text}", "m.mentions": {"user_ids": [self.bot]}}
            content |= {"format": "org.matrix.custom.html", "formatted_body": pill}
        related = {"m.in_reply_to": {"event_id": reply_to}} if reply_to else {}
        related |= {"rel_type": "m.thread", "event_id": place.thread} if place.thread else {}
        related = {"m.relates_to": related} if related else {}
        uploads = [await self._upload(user, file) for file in files]
        for upload in uploads[:-1]:
            await self.send(user, place, upload | {"body": upload["filename"]} | related)
        return await self.send(user, place, content | (uploads or [{}])[-1] | related)

    async def _upload(self, user, file):
        size, data = len(file.data), io.BytesIO(file.data)
        done, keys = await self.people[user].upload(data, encrypt=True, filesize=size)
        content = {"msgtype": "m.file", "filename": file.name}
        return content | {"file": keys | {"url": done.content_uri}, "info": {"mimetype": file.mime}}

    async def edit(self, message_id, text):
        new = {"msgtype": "m.text", "body": text, "m.mentions": {"user_ids": [self.bot]}}
        related = {"m.relates_to": {"rel_type": "m.replace", "event_id": message_id}}
        await self.send(*self._places[message_id], new | {"m.new_content": new} | related)

    async def command(self, user, place, name, arguments=""):
        return await self.say(user, place, f"!{name} {arguments}".strip())

    async def press(self, user, post, label):
        await self.react(user, post.id, post.buttons[label])

    async def react(self, user, message_id, emoji):
        related = {"rel_type": "m.annotation", "event_id": message_id, "key": emoji}
        place = self._places[message_id][1]
        sent = await self.send(user, place, {"m.relates_to": related}, "m.reaction")
        self._reactions[user, message_id, emoji] = sent

    async def unreact(self, user, message_id, emoji):
        room = room_id(self._places[message_id][1])
        await self.people[user].room_redact(room, self._reactions[user, message_id, emoji])

    async def block(self, user):
        self.call(user, "POST", f"rooms/{self.dms[user]}/leave")

    async def redeliver(self, message_id):
        """The bot's next sync is from before that message, as it is after a crash."""
        self.inject("sync", {"since": self._replay[message_id]})
        await self.say(self.users[0], self.room, "This ends the sync that is waiting.")

    async def drop_link(self):
        for request in self._syncs:
            request.transport.abort()

    @property
    def connected(self):
        return bool(self._syncs)

    join = set_topic = pin = None  # The adapter does not perceive these.

    async def _relay(self, request):
        body = await request.read()
        if not request.path.endswith("/sync"):
            # What has reached the homeserver takes effect, even if the bot dies meanwhile.
            self._relays.add(task := asyncio.create_task(self._spoil(request, body)))
            task.add_done_callback(self._relays.discard)
            response, fault = await asyncio.shield(task)
            if fault == "cut":
                request.transport.abort()
            elif isinstance(fault, Hold):
                fault.reached.set()
                await fault.release.wait()
            return response
        self._syncs.append(request)
        self._since = request.query.get("since")
        try:
            response = await self._forward(request, body, self.next_fault("sync", None))
            await self.syncs_pass.wait()
            return response
        finally:
            self._syncs.remove(request)

    async def _spoil(self, request, body):
        room, kind = re.search(
            r"(?:rooms/([^/]+)/)?([^/]+)", request.path.split("/", 4)[4]
        ).groups()
        place = None
        if kind == "send":
            self.ciphertexts.append(body.decode())
            related = (await request.json()).get("m.relates_to", {})
            kinds = {"m.replace": "edit", "m.annotation": "react"}
            kind, place = kinds.get(related.get("rel_type"), kind), self._place(room, related)
        match fault := self.next_fault(kind, place):
            case int() | float():
                return web.json_response({"retry_after_ms": fault * 1000}, status=429), None
            case "fail":
                return web.Response(status=502), None
            case "markup":
                return web.json_response({"errcode": "M_TOO_LARGE"}, status=413), None
        response = await self._forward(request, body, fault if isinstance(fault, dict) else None)
        if kind in ("send", "edit", "react", "redact") and response.status == 200:
            await self._look(room)
        return response, fault

    async def _forward(self, request, body, query=None):
        url = URL(self.synapse.url + request.raw_path, encoded=True).update_query(query or {})
        headers = {
            k: v for k, v in request.headers.items() if k in ("Authorization", "Content-Type")
        }
        async with self._http.request(request.method, url, data=body, headers=headers) as answer:
            data = await answer.read()
        return web.Response(body=data, status=answer.status, content_type=answer.content_type)

    def _place(self, room, related):
        if related.get("rel_type") == "m.replace":
            return self._places[related["event_id"]][1]
        thread = related["event_id"] if related.get("rel_type") == "m.thread" else None
        return Place(f"dm{room}" if room in self.dms.values() else room, thread)

    async def _look(self, room):
        """Has someone in the room read what is new. They accept a DM that the bot has opened."""
        if room not in self.creators:
            members = self.call(self.bot, "GET", f"rooms/{room}/members")["chunk"]
            [user] = {member["state_key"] for member in members} - {self.bot}
            self.creators[room], self.dms[user] = user, room
            self.enter(room, user)
        async with (person := self.people[self.creators[room]]).busy:
            await self._note(person)

    async def _note(self, person):
        for room, event in await person.catch_up():
            if event["sender"] == self.bot and self.creators.get(room) == person.user_id:
                await self._record(person, room, event)

    async def _record(self, person, room, event):
        content, id = event["content"], event["event_id"]
        related, posts = content.get("m.relates_to", {}), {post.id: post for post in self.posted}
        if event["type"] == "m.room.encrypted":
            self.violations.append(f"{person.user_id} could not decrypt {id}")
        elif event["type"] == "m.room.redaction":
            posts[event.get("redacts") or content["redacts"]].deleted = True
        elif event["type"] == "m.reaction":
            self.reactions.append((related["event_id"], related["key"]))
        elif related.get("rel_type") == "m.replace":
            _show(posts[related["event_id"]], content["m.new_content"])
        elif event["type"] == "m.room.message":
            if person.rooms[room].encrypted and '"body"' in self.ciphertexts[-1]:
                self.violations.append(f"{id} was sent in clear")
            post = Posted(id, self._place(room, related), "")
            mentions = content["m.mentions"]
            post.pinged = {*mentions.get("user_ids", ()), *["everyone"] * ("room" in mentions)}
            if "filename" in content:
                post.files.append(await _download(person, content))
            if "org.matrix.msc3245.voice" in content:
                post.voice_seconds = content["org.matrix.msc1767.audio"]["duration"] / 1000
            _show(post, content)
            self._places[id] = self.bot, post.place
            self.posted.append(post)


def _show(post, content):
    post.text = content["body"]
    post.versions.append(post.text)
    post.buttons = {label: key for key, label in re.findall("(?m)^(.\ufe0f\u20e3) (.*)", post.text)}


async def _download(person, content):
    file = content.get("file")
    data = (await person.download((file or content)["url"])).body
    if file:
        data = decrypt_attachment(data, file["key"]["k"], file["hashes"]["sha256"], file["iv"])
    return File(content["filename"], content["info"]["mimetype"], data)
