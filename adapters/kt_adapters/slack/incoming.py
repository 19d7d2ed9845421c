"""Slack's messages, commands, presses and events, as `Incoming`s and `RoomEvent`s."""

import asyncio
import logging
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Literal

from kt_adapters.content import lines, note
from kt_adapters.messages import (
    Attachment,
    Author,
    ChatId,
    Incoming,
    MessageId,
    PastMessage,
    Place,
    Quote,
    Reaction,
    RoomEvent,
    UserId,
)
from kt_adapters.slack import blocks, text
from kt_adapters.slack.api import Identity, Json, is_dm
from kt_adapters.slack.lookups import Directory
from kt_adapters.unreadable import UNREADABLE

log = logging.getLogger(__name__)

ROOM_EVENT_SCOPES = frozenset({"pins:read"})
"""Joins and topics arrive as messages, and need no further scope."""
_USUAL_SUBTYPES = {None, "file_share", "thread_broadcast", "bot_message", "me_message"}
# These report on a message or a channel: an edit, an unfurl, a join. Any other subtype is input.
_REPORT_PREFIXES = ("message_", "channel_", "group_")
_REPORTS = {
    *("pinned_item", "unpinned_item", "reminder_add", "tombstone", "ekm_access_denied"),
    *("bot_add", "bot_remove", "bot_enable", "bot_disable", "emoji_changed"),
    *("app_conversation_join", "app_conversation_leave", "assistant_app_thread"),
    *("joiner_notification", "huddle_thread", "sh_room_created", "tabbed_canvas_updated"),
    *("document_comment_root", "file_mention"),
}
# These fields say who wrote a message and where, or hold content that is read elsewhere.
_KNOWN_FIELDS = {
    *("type", "subtype", "ts", "event_ts", "client_msg_id", "thread_ts", "parent_user_id"),
    *("channel", "channel_type", "team", "user_team", "source_team", "user", "user_profile"),
    *("bot_id", "bot_profile", "app_id", "username", "icons"),
    *("text", "blocks", "attachments", "files"),
}
_CLOSED_FILE_MODES = {"tombstone", "hidden_by_limit", "file_access"}
_NAMES_PER_MESSAGE = 10


@dataclass(frozen=True, slots=True)
class RawRoomEvent:
    """A `RoomEvent` whose names have yet to be looked up."""

    kind: Literal["join", "topic", "pin"]
    chat: ChatId
    user: str
    about: Json
    """The pinned message, or the topic as a message's `text`."""


def raw_room_event(event: Json) -> RawRoomEvent | None:
    match event:
        case {"subtype": "channel_join" | "group_join", "channel": chat, "user": user}:
            return RawRoomEvent("join", chat, user, {})
        case {"subtype": "channel_topic" | "group_topic", "channel": chat, "user": user}:
            return RawRoomEvent("topic", chat, user, {"text": event.get("topic")})
        case {"type": "pin_added", "channel_id": chat, "user": user, "item": {"message": pinned}}:
            return RawRoomEvent("pin", chat, user, pinned)
    return None


def is_written(message: Json) -> bool:
    """Whether someone wrote this, as opposed to Slack reporting on something."""
    subtype = message.get("subtype") or ""
    if message.get("hidden") or subtype in _REPORTS or subtype.startswith(_REPORT_PREFIXES):
        return False
    if not (message.get("user") or message.get("bot_id")):
        log.info("Message %s (%s) has no author to answer", message.get("ts"), subtype)
        return False
    return True


class Translator:
    """Turns Slack's payloads into the contract's records, looking up the names they lack."""

    def __init__(self, me: Identity, directory: Directory, commands: Collection[str]) -> None:
        self.me = me
        self._commands = commands
        self._directory = directory

    def is_input(self, message: Json) -> bool:
        """Whether this is a new message from someone other than the bot."""
        return is_written(message) and not self.me.wrote(message)

    def is_reaction(self, event: Json) -> bool:
        """Whether someone other than the bot has changed a reaction to a message, not to a file."""
        match event:
            case {
                "type": "reaction_added" | "reaction_removed",
                "user": str(user),
                "reaction": str(),
                "item": {"channel": str(), "ts": str()},
            }:
                return user != self.me.user
        return False

    async def message(self, chat: ChatId, message: Json) -> Incoming:
        """Reads only what `message`, `app_mention` and history share, so that all three agree."""
        place = _place(chat, message)
        markup, share = blocks.own_words(message), next(iter(blocks.shares(message)), None)
        # A mention within a shared message or a link preview addresses nobody.
        said = lines(
            _unknown_part(message, markup),
            text.without_mention(markup, self.me.user),
            blocks.borrowed_words(message, skip=share),
        )
        author, (words, files), quote, root, room_name = await asyncio.gather(
            self._author(message),
            self._with_files(said, blocks.files(message, skip=share)),
            self._shared(share),
            self._root(place),
            self._directory.room_name(chat),
        )
        mentioned = self.me.user in text.mentioned(markup)
        return Incoming(
            id=MessageId(message["ts"]),
            bot=self.me.user,
            place=place,
            author=author,
            text=words,
            private=is_dm(chat),
            addressed=mentioned or message.get("parent_user_id") == self.me.user,
            first_post=not (place.thread or is_dm(chat)),
            server=self.me.team,
            sent_at=float(message["ts"]),
            attachments=files,
            quote=quote,
            thread_root=root,
            forwarded=share is not None,
            mentioned=mentioned,
            for_others=not mentioned and text.calls_on_someone(markup),
            room_name=room_name or "",
        )

    async def past(self, place: Place, message: Json) -> PastMessage:
        """A message from the history of a place."""
        ts, files = message["ts"], tuple[Attachment, ...]()
        try:
            author = await self._author(message)
            markup = blocks.content(message)
            markup = lines(_unknown_part(message, markup), markup)
            words, files = await self._with_files(markup, blocks.files(message))
        except Exception as error:
            log.warning("Message %s in chat:%s could not be read: %r", ts, place.chat, error)
            author, words = self._unnamed_author(message), UNREADABLE
        return PastMessage(
            id=ts,
            author=author,
            text=words,
            sent_at=float(ts),
            attachments=files,
            ours=self.me.wrote(message),
            is_root=ts == place.thread,
            thread=ts if message.get("reply_count") and not place.thread else None,
        )

    def envelope(self, chat: ChatId, message: Json) -> Incoming:
        """Who wrote a message and where, from as few fields as will tell."""
        mentioned = text.mentioned(str(message.get("text")))
        return Incoming(
            id=MessageId(message["ts"]),
            bot=self.me.user,
            place=_place(chat, message),
            author=self._unnamed_author(message),
            text="",
            private=is_dm(chat),
            addressed=self.me.user in (message.get("parent_user_id"), *mentioned),
            server=self.me.team,
            sent_at=float(message["ts"]),
        )

    def interaction_envelope(self, body: Json) -> Incoming:
        """The same for a command or a press."""
        chat = body.get("channel_id") or body["channel"]["id"]
        return Incoming(
            id=MessageId(body["trigger_id"]),
            bot=self.me.user,
            place=Place(chat),
            author=self._unnamed_author({"user": body.get("user_id") or body["user"]["id"]}),
            text="",
            private=is_dm(chat),
            addressed=True,
            visible=False,
            server=self.me.team,
        )

    async def command(self, body: Json) -> Incoming:
        """The manifest may give a command its own slash. Any other slash is for all of them."""
        name, text = body.get("command", "").removeprefix("/"), body.get("text", "").strip()
        text = f"{name} {text}".strip() if name in self._commands else text.lstrip("/!")
        words = await self._readable(text or "help")
        place = Place(body["channel_id"])
        return await self._interaction(body["trigger_id"], place, body["user_id"], f"/{words}")

    async def press(self, body: Json) -> Incoming:
        place = _place(body["channel"]["id"], body["message"])
        command = body["actions"][0]["value"]
        return await self._interaction(body["trigger_id"], place, body["user"]["id"], command)

    async def room_event(self, raw: RawRoomEvent) -> RoomEvent:
        author, detail = await asyncio.gather(
            self._author({"user": raw.user}), self._readable(blocks.content(raw.about))
        )
        place = _place(raw.chat, raw.about) if raw.kind == "pin" else Place(raw.chat)
        return RoomEvent(raw.kind, place, author, detail)

    async def reaction(self, event: Json) -> Reaction:
        item = event["item"]
        return Reaction(
            Place(item["channel"]),
            MessageId(item["ts"]),
            await self._author({"user": event["user"]}),
            text.emoji_from_name(event["reaction"]),
            added=event["type"] == "reaction_added",
            private=is_dm(item["channel"]),
            server=self.me.team,
        )

    async def _interaction(self, trigger: str, place: Place, user: str, words: str) -> Incoming:
        return Incoming(
            id=MessageId(trigger),
            bot=self.me.user,
            place=place,
            author=await self._author({"user": user}),
            text=words,
            private=is_dm(place.chat),
            addressed=True,
            visible=False,
            server=self.me.team,
        )

    async def _author(self, message: Json) -> Author:
        author = self._unnamed_author(message)
        name = message.get("username") or (message.get("bot_profile") or {}).get("name")
        if await self._is_person_using_an_app(message):
            author, name = replace(author, is_bot=False), None
        if not name and message.get("user"):
            name = await self._directory.name(author.id)
        return replace(author, name=name or author.id)

    async def _is_person_using_an_app(self, message: Json) -> bool:
        """A bot's own posts have `user` and `bot_id` too, so Slack is asked what the user is."""
        match message:
            case {"subtype": "bot_message"} | {"user": "USLACKBOT"}:
                return False
            case {"user": str(user), "bot_id": str()} if not self.me.wrote(message):
                return bool(await self._directory.is_person(user))
        return False

    def _unnamed_author(self, message: Json) -> Author:
        user = UserId(message.get("user") or message.get("bot_id") or "")
        is_bot = bool(message.get("bot_id")) or user == "USLACKBOT"
        return Author(user, user, is_bot, self._directory.roles(user))

    async def _readable(self, markup: str) -> str:
        users = text.mentioned(markup)[:_NAMES_PER_MESSAGE]
        names = await asyncio.gather(*map(self._directory.name, users))
        return text.readable(markup, dict(zip(users, names, strict=True)))

    async def _root(self, place: Place) -> Quote | None:
        root = await self._directory.root(place) if place.thread else None
        if root is None:
            return None
        try:
            author = await self._author(root)
            words, files = await self._with_files(blocks.content(root), blocks.files(root))
            return Quote(author.name, words, files)
        except Exception as error:  # Or no message in the thread could be read.
            log.warning("The root of thread %s could not be read: %r", place.thread, error)
            return Quote("", UNREADABLE)

    async def _shared(self, share: Json | None) -> Quote | None:
        if share is None:
            return None
        markup = lines(blocks.share_heading(share), blocks.shared_words(share))
        words, files = await self._with_files(markup, blocks.files(share))
        return Quote(share.get("author_name") or "", words, files)

    async def _with_files(
        self, markup: str, listed: list[Json]
    ) -> tuple[str, tuple[Attachment, ...]]:
        """The readable words and the files. A file that cannot be had becomes a note."""
        words, files = await asyncio.gather(
            self._readable(markup), asyncio.gather(*map(self._file, listed))
        )
        notes = ["[A file that is deleted, or that Slack did not hand over]"] * files.count(None)
        return lines(words, *notes), tuple(filter(None, files))

    async def _file(self, file: Json) -> Attachment | None:
        if file.get("file_access") == "check_file_info":  # Slack Connect sends only the id.
            file = await self._directory.file(file["id"]) or file
        if file.get("mode") in _CLOSED_FILE_MODES:
            return None
        return Attachment(
            name=file.get("name") or file["id"],
            mime=file.get("mimetype") or "application/octet-stream",
            size=file.get("size"),
            handle=file.get("url_private_download") or file.get("url_private") or "",
        )


def _place(chat: ChatId, message: Json) -> Place:
    # A top-level message names itself as its thread once it has replies.
    thread = message.get("thread_ts")
    return Place(chat, None if thread == message["ts"] else thread)


def _unknown_part(message: Json, words: str) -> str:
    """A note of the other fields, if the subtype is unusual or nothing else was found.

    Slack adds many undocumented fields to ordinary messages, so those get no note.
    """
    subtype = message.get("subtype")
    if subtype in _USUAL_SUBTYPES and (words or message.get("files") or message.get("attachments")):
        return ""
    unknown = {key: value for key, value in message.items() if key not in _KNOWN_FIELDS}
    return note(subtype or "message", unknown)
