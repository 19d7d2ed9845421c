"""The side that a bot sees: the Bot API's methods."""

import asyncio
import itertools
import json
import re
from dataclasses import dataclass, field
from urllib.parse import parse_qsl

from aiohttp import web

from kt_adapters import Place
from tests.emulators.platform import File, Hold, Platform, Posted
from tests.emulators.telegram import rules
from tests.emulators.telegram.rules import Refusal, Violation
from tests.emulators.telegram.updates import Updates

KINDS = {
    "sendMessage": "send",
    "editMessageText": "edit",
    "deleteMessage": "delete",
    "sendPhoto": "upload",
    "sendDocument": "upload",
    "sendVoice": "upload",
    "sendChatAction": "typing",
    "setMessageReaction": "react",
}


@dataclass
class Post(Posted):
    entities: list[dict] = field(default_factory=list)
    as_photo: bool = False


class BotApi(Platform):
    def __init__(self):
        super().__init__()
        self.token = "4242:AAH-planted_secret-of-the-emulated-bot"
        self.username = "kt_test_bot"
        self.privacy = False
        """Privacy mode, as `getMe` reports it."""
        self.updates = Updates()
        self.menu = {}
        self.answered_presses = []
        self.on_post = None
        """Called with each new message of the bot's."""
        self.flood_control = None
        """Set by `enforce_rate_limits`."""
        self.methods = {
            "getMe": self._get_me,
            "getUpdates": self.updates.get,
            "setWebhook": self.updates.set_webhook,
            "deleteWebhook": self.updates.set_webhook,
            "getWebhookInfo": self.updates.webhook_info,
            "setMyCommands": self._set_commands,
            "sendMessage": self._send_message,
            "editMessageText": self._edit_message,
            "deleteMessage": self._delete_message,
            "sendPhoto": self._send_file,
            "sendDocument": self._send_file,
            "sendVoice": self._send_voice,
            "sendChatAction": self._send_action,
            "setMessageReaction": self._react,
            "answerCallbackQuery": self._answer_press,
            "getFile": self._get_file,
        }
        """Delete one to be a server that lacks it."""
        self._ids = itertools.count(1)  # Shared by all chats, since `edit` is told no chat.
        self._chats, self._topics, self._closed_chats = {}, {}, {}
        self._messages, self._posts, self._files = {}, {}, {}
        self._open_presses = set()
        self._poll_transport = None
        self.app.router.add_route("*", "/bot{token}/{method}", self._serve)
        self.app.router.add_get("/file/bot{token}/files/{id}", self._serve_file)
        self.app.on_cleanup.append(lambda _: self.updates.stop_pushing())

    @property
    def me(self):
        id_ = int(self.token.partition(":")[0])
        return {"id": id_, "is_bot": True, "first_name": "Kit", "username": self.username}

    async def _serve(self, request):
        method = request.match_info["method"]
        if request.content_type == "application/x-www-form-urlencoded":
            form = dict(parse_qsl(await request.text(), keep_blank_values=True))
        else:
            form = {**request.query, **await request.post()}
        fault = None
        try:
            if request.match_info["token"] != self.token:
                raise Refusal(401, "Unauthorized")
            if method not in self.methods:
                raise Refusal(404, "Not Found")
            if method == "getUpdates":
                self._poll_transport = request.transport
            fault = self.next_fault(KINDS.get(method, method), self._aimed_at(form))
            await _strike_before(fault)
            answer = web.json_response({"ok": True, "result": await self.methods[method](form)})
        except Refusal as refusal:
            if isinstance(refusal, Violation):
                self.violations.append(f"{method}: {refusal}")
            answer = web.json_response(refusal.body, status=refusal.status)
        if fault == "cut":
            request.transport.abort()
        elif isinstance(fault, Hold):
            fault.reached.set()
            await fault.release.wait()
        return answer

    async def _serve_file(self, request):
        file = self._files.get(request.match_info["id"])
        if request.match_info["token"] != self.token or not file:
            raise web.HTTPNotFound
        return web.Response(body=file.data)

    def _aimed_at(self, form):
        if post := self._posts.get(form.get("message_id")):
            return post.place
        return Place(form["chat_id"], form.get("message_thread_id")) if "chat_id" in form else None

    def _chat(self, form):
        chat = form.get("chat_id")
        if chat in self._closed_chats:
            raise self._closed_chats[chat].with_traceback(None)
        if chat not in self._chats:
            raise Refusal(400, "Bad Request: chat not found")
        return chat

    def _destination(self, form):
        place = Place(self._chat(form), form.get("message_thread_id"))
        if place.thread and place not in self._topics:
            raise Refusal(400, "Bad Request: message thread not found")
        return place

    def _named_message(self, form, verb):
        chat, message = self._chat(form), self._messages.get(form["message_id"])
        if not message or str(message["chat"]["id"]) != chat:
            raise Refusal(400, f"Bad Request: message to {verb} not found")
        return message

    def _new_message(self, sender, place, reply_to=None, **content):
        message = {
            "message_id": next(self._ids),
            "date": int(self.now()),
            "chat": self._chats[place.chat],
            "from": sender,
            **content,
        }
        if parent := self._messages.get(reply_to) or self._topics.get(place):
            message["reply_to_message"] = {
                k: parent[k] for k in parent.keys() - {"reply_to_message"}
            }
        if place.thread:
            message |= {"message_thread_id": int(place.thread), "is_topic_message": True}
        elif parent and message["chat"]["type"] == "supergroup":
            message["message_thread_id"] = parent.get("message_thread_id", parent["message_id"])
        self._messages[str(message["message_id"])] = message
        return message

    def _media(self, file, kind):
        id_ = f"file{len(self._files)}"
        self._files[id_] = file
        fields = {"file_id": id_, "file_unique_id": id_, "file_size": len(file.data)}
        if kind == "photo":
            thumbnail = {"file_id": "thumbnail", "file_unique_id": "t", "width": 90, "height": 60}
            return {"photo": [thumbnail, {**fields, "width": 1280, "height": 853}]}
        extras = {
            "voice": {"duration": 3},
            "audio": {"duration": 3, "file_name": file.name},
            "video": {"duration": 3, "file_name": file.name, "width": 640, "height": 480},
            "document": {"file_name": file.name},
        }
        return {kind: {**fields, "mime_type": file.mime, **extras[kind]}}

    def _post(self, form, text, entities, content, **details):
        place, buttons = self._destination(form), rules.checked_buttons(form)
        reply = json.loads(form.get("reply_parameters", "{}"))
        reply_to = str(reply["message_id"]) if reply else None
        if reply and self._messages.get(reply_to, {}).get("chat") != self._chats[place.chat]:
            if not reply.get("allow_sending_without_reply"):
                raise Refusal(400, "Bad Request: message to be replied not found")
            reply_to = None
        self._count(place.chat)
        message = self._new_message(self.me, place, reply_to, **content)
        post = Post(str(message["message_id"]), place, "", reply_to=reply_to, **details)
        _show(post, text, entities, buttons)
        self._posts[post.id] = post
        self.posted.append(post)
        if self.on_post:
            self.on_post(post)
        return message

    def _count(self, chat):
        if self.flood_control:
            self.flood_control.count(chat, self.now())

    async def _get_me(self, form):
        return self.me | {"can_join_groups": True, "can_read_all_group_messages": not self.privacy}

    async def _set_commands(self, form):
        self.menu = rules.checked_commands(form)
        return True

    async def _send_message(self, form):
        text, entities = rules.checked_text(form)
        return self._post(form, text, entities, {"text": text, "entities": entities})

    async def _edit_message(self, form):
        message, post = self._named_message(form, "edit"), self._posts.get(form["message_id"])
        if not post or post.files:
            raise Violation("message can't be edited")
        (text, entities), buttons = rules.checked_text(form), rules.checked_buttons(form)
        self._count(post.place.chat)
        if (text.strip(), entities, buttons) == (post.text, post.entities, post.buttons):
            raise Refusal(400, "Bad Request: message is not modified")
        _show(post, text, entities, buttons)
        message |= {"text": text, "entities": entities, "edit_date": int(self.now())}
        return message

    async def _delete_message(self, form):
        self._named_message(form, "delete")
        self.delete(form["message_id"])
        return True

    def delete(self, message_id):
        """Someone deletes a message."""
        del self._messages[message_id]
        if post := self._posts.get(message_id):
            post.deleted = True

    async def _send_file(self, form):
        kind, megabytes = ("photo", 10) if "photo" in form else ("document", 50)
        with form[kind].file as stream:
            file = File(form[kind].filename, form[kind].content_type, stream.read())
        caption = form.get("caption", "")
        if not file.data:
            raise Refusal(400, "Bad Request: file must be non-empty")
        if len(file.data) > megabytes * 2**20:
            raise Violation("file is too big")
        if rules.units(caption) > 1024:
            raise Violation("message caption is too long")
        if kind == "photo" and not file.data.startswith((b"\x89PNG", b"\xff\xd8", b"RIFF")):
            raise Refusal(400, "Bad Request: IMAGE_PROCESS_FAILED")
        content = self._media(file, kind) | ({"caption": caption} if caption else {})
        return self._post(form, caption, [], content, files=[file], as_photo=kind == "photo")

    async def _send_voice(self, form):
        """Audio in another format would be shown as a document."""
        with form["voice"].file as stream:
            file = File(form["voice"].filename, form["voice"].content_type, stream.read())
        if not (file.data.startswith(b"OggS") and b"OpusHead" in file.data[:64]):
            raise Violation("a voice note must be Ogg Opus")
        if not (seconds := form.get("duration", "0")).isdecimal():
            raise Violation("duration must be an integer")
        content = self._media(file, "voice")
        return self._post(form, "", [], content, files=[file], voice_seconds=int(seconds))

    async def _send_action(self, form):
        self._chat(form)
        return True

    async def _react(self, form):
        self._named_message(form, "react")
        for reaction in json.loads(form.get("reaction", "[]")):
            if reaction.get("emoji") not in rules.REACTIONS:
                raise Violation("REACTION_INVALID")
            self.reactions.append((form["message_id"], reaction["emoji"]))
        return True

    async def _answer_press(self, form):
        if form["callback_query_id"] not in self._open_presses:
            raise Refusal(400, "Bad Request: query is too old or query ID is invalid")
        self._open_presses.remove(form["callback_query_id"])
        self.answered_presses.append(form["callback_query_id"])
        return True

    async def _get_file(self, form):
        id_ = form["file_id"]
        if id_ not in self._files:
            raise Refusal(400, "Bad Request: invalid file_id")
        if len(self._files[id_].data) > 20 * 2**20:
            raise Refusal(400, "Bad Request: file is too big")
        return {"file_id": id_, "file_unique_id": id_, "file_path": f"files/{id_}"}


async def _strike_before(fault):
    """The faults that keep a call from taking effect."""
    match fault:
        case int() | float():
            raise rules.too_many(fault)
        case "refuse":
            raise Refusal(400, "Bad Request: not enough rights to send text messages to the chat")
        case "markup":
            raise Refusal(400, "Bad Request: can't parse entities: Can't find end of the entity")
        case "hang":
            await asyncio.Event().wait()
        case Refusal():
            raise fault


def _show(post, text, entities, buttons):
    post.text, post.entities, post.buttons = text.strip(), entities, buttons
    post.versions.append(post.text)
    code = [entity for entity in entities if entity["type"] in ("code", "pre")]
    for mention in re.finditer(r"(?<!\w)@user(\d+)\b", text):
        at = rules.units(text[: mention.start()])
        if not any(each["offset"] <= at < each["offset"] + each["length"] for each in code):
            post.pinged.add(mention[1])
    for entity in entities:
        post.pinged.update(re.findall(r"^tg://user\?id=(\d+)", entity.get("url", "")))
