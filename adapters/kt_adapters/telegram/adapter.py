"""The adapter: each of the contract's calls, as calls to the Bot API."""

import asyncio
import logging
import re
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, suppress

from aiohttp import web
from telegram import InputFile, Message, ReactionTypeEmoji
from telegram.constants import BotCommandLimit, ChatAction, FileSizeLimit, MessageLimit

from kt_adapters.contract import Finding, Limits, Rate, Sink
from kt_adapters.errors import (
    AdapterError,
    MessageGone,
    RateLimited,
    Refused,
    Uncertain,
    Unreachable,
)
from kt_adapters.markup import spans
from kt_adapters.messages import (
    Attachment,
    ChatId,
    MessageId,
    Outgoing,
    Place,
    Room,
    Upload,
    VoiceNote,
)
from kt_adapters.spec import Setup
from kt_adapters.telegram import outgoing
from kt_adapters.telegram.api import Api, Transport
from kt_adapters.telegram.checkup import GUIDE, checkup
from kt_adapters.telegram.failures import NotModified, PhotoRefused
from kt_adapters.telegram.incoming import Translator
from kt_adapters.telegram.intake import Intake
from kt_adapters.telegram.places import Places
from kt_adapters.telegram.polling import Poller
from kt_adapters.telegram.settings import TelegramSettings
from kt_adapters.telegram.webhook import Webhook
from kt_adapters.util import printable, unless_refused

log = logging.getLogger(__name__)

_PHOTO_TYPES = frozenset({"image/jpeg", "image/png", "image/webp"})
_MENU_NAME = re.compile(r"[a-z0-9_]{1,32}")
_MOST_NAMES = 30
_MENU_TIMEOUT = 5.0
_UPLOAD_TIMEOUT = 300.0


class TelegramAdapter(Places):
    """Implements the adapter contract for one Telegram bot."""

    guide = GUIDE
    limits = Limits(
        text=MessageLimit.MAX_TEXT_LENGTH.value,
        dialect=spans,
        per_dm=Rate(1, 1),
        per_room=Rate(20, 60),
        overall=Rate(30, 1),
        mention=r"(?<![\w/])@(\w{4,})",
        download=FileSizeLimit.FILESIZE_DOWNLOAD.value,
        upload=FileSizeLimit.FILESIZE_UPLOAD.value,
    )

    def __init__(self, setup: Setup[TelegramSettings]) -> None:
        self._setup = setup
        self._transport = Transport(setup.settings, setup.through_proxy)
        self._bot = Api(self._transport)
        self._translator: Translator | None = None
        self._source = (
            Webhook(self._bot, setup.settings, setup.request_url)
            if setup.settings.mode == "webhook"
            else Poller(self._bot, setup.settings)
        )

    async def listen(self, sink: Sink) -> None:
        try:
            if self._translator is None:
                me = await self._bot.get_me()
                self._translator = Translator(me, perceives=self._setup.perceives)
                await self._set_menu()
            await self._source.run(Intake(self._bot, self._translator, sink))
        except (Uncertain, RateLimited, Refused) as error:
            raise Unreachable(str(error)) from error

    async def handle(self, request: web.Request) -> web.StreamResponse:
        if isinstance(self._source, Webhook):
            return await self._source.handle(request)
        return web.Response(status=404)

    async def send(self, message: Outgoing) -> MessageId:
        sent = await self._bot.post_raw(
            "sendMessage",
            **outgoing.content(message),
            message_thread_id=outgoing.topic(message.place),
            reply_parameters=outgoing.reply(message),
        )
        return MessageId(str(sent["message_id"]))

    async def edit(self, sent: MessageId, message: Outgoing) -> None:
        with suppress(NotModified):
            content = outgoing.content(message)
            await self._bot.post_raw("editMessageText", **content, message_id=int(sent))

    async def delete(self, place: Place, sent: MessageId) -> None:
        with suppress(MessageGone):
            await self._bot.delete_message(place.chat, int(sent))

    async def typing(self, place: Place, active: bool) -> None:
        if active:  # It ends by itself, after five seconds or at our next message.
            await self._bot.send_chat_action(place.chat, ChatAction.TYPING, outgoing.topic(place))

    async def react(self, place: Place, message: MessageId, emoji: str) -> None:
        if not (known := outgoing.reaction(emoji)):
            raise Refused(f"Telegram has no {emoji} reaction")
        await self._bot.set_message_reaction(place.chat, int(message), ReactionTypeEmoji(known))

    def check(self) -> AsyncIterator[Finding]:
        return checkup(self._bot, self._setup)

    async def survey(self, chat: ChatId) -> Room:
        """Only admins are named: a bot can list neither ordinary members nor topics."""
        about, count, admins = await asyncio.gather(
            unless_refused(self._bot.get_chat(chat)),
            unless_refused(self._bot.get_chat_member_count(chat)),
            unless_refused(self._bot.get_chat_administrators(chat)),
        )
        # A bot may be told who the anonymous admins are. The group must not learn it from us.
        names = [a.user.full_name for a in admins or () if not getattr(a, "is_anonymous", False)]
        return Room(
            name=(about.title or "") if about else "",
            topic=(about.description or "") if about else "",
            member_count=count,
            members=tuple(names[:_MOST_NAMES]),
        )

    async def download(self, attachment: Attachment) -> AsyncGenerator[bytes, None]:
        file = await self._bot.get_file(attachment.handle)
        if not file.file_path:
            raise Refused(f"Telegram no longer has {attachment.name}")
        async with aclosing(self._transport.stream_file(file.file_path)) as pieces:
            async for piece in pieces:
                yield piece

    async def upload(self, file: Upload) -> MessageId:
        try:
            small = file.path.stat().st_size <= FileSizeLimit.PHOTOSIZE_UPLOAD
            if small and file.mime in _PHOTO_TYPES:
                with suppress(PhotoRefused):  # Telegram refuses long screenshots, for one.
                    return await self._send_file(file, as_photo=True)
            return await self._send_file(file, as_photo=False)
        except OSError as error:
            raise Refused(f"cannot read {file.name}: {error.strerror}") from error

    async def send_voice(self, note: VoiceNote) -> MessageId:
        content = InputFile(note.audio, note.name)
        content.mimetype = note.mime
        sent = await self._bot.send_voice(
            note.place.chat,
            content,
            duration=max(round(note.seconds), 1),
            message_thread_id=outgoing.topic(note.place),
            read_timeout=_UPLOAD_TIMEOUT,
        )
        return MessageId(str(sent.id))

    async def close(self) -> None:
        await self._transport.shutdown()

    async def _send_file(self, file: Upload, *, as_photo: bool) -> MessageId:
        send = self._bot.send_photo if as_photo else self._bot.send_document
        with file.path.open("rb") as stream:
            content = InputFile(stream, printable(file.name), read_file_handle=False)
            content.mimetype = file.mime
            sent: Message = await send(
                file.place.chat,
                content,
                caption=outgoing.caption(file.caption),
                message_thread_id=outgoing.topic(file.place),
                read_timeout=_UPLOAD_TIMEOUT,
            )
        return MessageId(str(sent.id))

    async def _set_menu(self) -> None:
        menu = [
            (name, (description or name)[: BotCommandLimit.MAX_DESCRIPTION])
            for name, description in self._setup.commands.items()
            if _MENU_NAME.fullmatch(name)
        ][: BotCommandLimit.MAX_COMMAND_NUMBER]
        if not menu:
            return
        try:
            await self._bot.set_my_commands(menu, read_timeout=_MENU_TIMEOUT)
        except AdapterError as error:
            log.warning("Telegram's command menu was not set. Typed commands work. %s", error)
