"""Makes a chat show one outbox row: the one path for previews, replies and recovery."""

import logging
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Self

from kt_adapters import (
    Adapter,
    AdapterError,
    Button,
    ChatGone,
    Chunk,
    Edits,
    MarkupRefused,
    MessageGone,
    MessageId,
    Outgoing,
    Pings,
    Place,
    RateLimited,
    Reactions,
    Refused,
    SendsVoice,
    Threads,
    Uncertain,
    Upload,
    Uploads,
    VoiceNote,
)
from kt_engine.session.events import File
from kt_engine.session.outputs import Output
from kt_engine.session.parties import SessionId
from kt_engine.session.silence import chose_silence, without_marker
from kt_engine.store.database import Statement
from kt_engine.util.text import title_of
from kt_engine.util.threads import computed
from kt_gateway.core.delivery.marks import Delivery, PartSender
from kt_gateway.core.delivery.outlet import Outlet
from kt_gateway.core.notices import literal
from kt_gateway.db.addresses import Origin, RunRef
from kt_gateway.db.conversations import Conversation, Conversations
from kt_gateway.db.parts import SentPart
from kt_gateway.db.posts import POSTS_KEPT, Anchor, Posts
from kt_gateway.db.room_log import RoomLine

_LONG_TEXT = 600  # rendering more than this could hold up every other chat, if it is all markup
_VOICE_TRIES = 3
log = logging.getLogger(__name__)
REPEAT = "\n\n(possible repeat)"
CHAIN_HINT = "↳ Side thread: reply to go on, or reply !merge"


class Posting:
    """Renders one outbox row, and sends or edits the messages that show it."""

    def __init__(self, sender: PartSender, origin: Origin | None) -> None:
        self._sender = sender
        self._origin = origin
        self._adapter = sender.outlet.account.adapter
        self._row = sender.delivery.row
        self._place = sender.place
        self._reply_handle = origin.reply_handle if origin else ""
        self._shown: dict[int, Outgoing] = {}

    @classmethod
    async def load(
        cls, outlet: Outlet, delivery: Delivery, place: Place, origin: Origin | None
    ) -> Self:
        private = bool(origin and origin.standing.private)
        parts = await outlet.parts.of(delivery.row)
        return cls(PartSender(outlet, delivery, place, private, parts), origin)

    async def preview(self, text: str, *, streaming: bool) -> None:
        await self._show(text, final=False, streaming=streaming)
        await self._sender.commit()

    async def deliver(self) -> None:
        row, origin, text, rows = self._row, self._origin, await self.post(), []
        if text and origin and origin.overheard_as and row.session and not row.output.is_notice:
            line = RoomLine("creature", origin.overheard_as, text, row.session)
            outlet = self._sender.outlet
            rows = outlet.room_log.add(row.address, line, outlet.account.log_size)
        await self.close(*rows)

    async def post(self) -> str:
        """Returns the text that is now shown."""
        row = self._row
        text = final_text(row.output, self._origin, self._adapter)
        await self._react(row.output.reaction)
        attached = _attachable(row.output.files, self._adapter) if text.strip() else []
        await self._show(text, final=True, streaming=False, files=attached)
        for index, file in enumerate(row.output.files):
            if file not in attached:
                await self._upload(-1 - index, file)
        await self._speak(-1 - len(row.output.files), text)
        return text

    async def first_message(self) -> MessageId | None:
        await self._sender.commit()
        return part.message if (part := self._sender.parts.get(0)) else None

    async def close(self, *rows: Statement) -> None:
        store, delivered = self._sender.outlet.store, self._sender.delivery.rows
        await self._sender.commit(*(store.outbox.remove(row.id) for row in delivered), *rows)
        for row in delivered if self._sender.parts else ():
            store.wakeups.delivery_ended(row, "delivered")

    async def _show(
        self, text: str, *, final: bool, streaming: bool, files: Sequence[File] = ()
    ) -> None:
        limits, origin = self._adapter.limits, self._origin
        pings = self._sender.outlet.pings(origin) if final else Pings()  # or they would hear twice
        text = framed(text, origin, by_creature=self._row.session is not None, final=final)
        render = partial(limits.dialect, text, limits.text - len(REPEAT), pings)
        chunks = await computed(render, is_large=len(text) > _LONG_TEXT)
        for number, chunk in enumerate(chunks):
            last = number == len(chunks) - 1
            message = Outgoing(
                key="",
                place=self._place,
                chunk=chunk,
                streaming=streaming and last,
                reply_to=origin.message if origin and origin.reply and number == 0 else None,
                asker=(origin.standing.user or None) if origin else None,
                pings=pings,
                buttons=tuple(Button(c.label, c.command) for c in self._row.output.choices if last),
                reply_handle=self._reply_handle,
                files=tuple(self._as_upload(file) for file in files if last),
            )
            try:
                await self._show_part(number, message, final)
            except MarkupRefused:
                await self._show_part(number, replace(message, plain=True), final)
            self._shown[number] = message
        # What is final stays, also when the rest of its reply has been dropped.
        kept = [number + 1 for number, part in self._sender.parts.items() if part.final]
        await self._take_down_from(max([len(chunks), *kept]))

    async def _show_part(self, number: int, message: Outgoing, final: bool) -> None:
        part = await self._sender.resolve_doubt(number)
        if part and part.message:
            if part.final or await self._update(part, message, final):
                return
            await self._take_down_from(number)  # or the new message would stand below later ones
        elif part and part.tries and not final:
            raise Uncertain("a preview is not worth a possible repeat")
        message = _as_part(message, part := self._sender.next_try(number))
        text = message.chunk.plain if message.plain else message.chunk.text
        part = replace(part, text=text, streaming=message.streaming)
        await self._sender.send(part, partial(self._adapter.send, message), final)

    async def _update(self, part: SentPart, message: Outgoing, final: bool) -> bool:
        """Edit a preview. Returns False if a new message must take its place."""
        ping = self._adapter.limits.ping
        if final and ping and re.search(ping, message.chunk.text):
            return False
        unchanged = self._shown.get(part.number) == message
        if part.message and isinstance(self._adapter, Edits) and not unchanged:
            self._shown.pop(part.number, None)  # if this fails, we no longer know what it shows
            try:
                async with self._sender.paced():
                    await self._adapter.edit(part.message, _as_part(message, part))
            except Refused as error:
                may_replace = final or isinstance(error, MessageGone)
                if isinstance(error, MarkupRefused | ChatGone) or not may_replace:
                    raise
                return False
        if final:
            self._sender.remember(replace(part, final=True))
        return True

    async def _take_down_from(self, first: int) -> None:
        for number in sorted(number for number in self._sender.parts if number >= first):
            part = await self._sender.resolve_doubt(number)
            if part and part.message and isinstance(self._adapter, Edits):
                with suppress(Refused):  # a preview that must stay is no reason to hold a reply
                    async with self._sender.paced():
                        await self._adapter.delete(self._place, part.message)
            self._sender.forget(number)
            self._shown.pop(number, None)

    async def _upload(self, number: int, file: File) -> None:
        adapter, part = self._adapter, self._sender.parts.get(number)
        if (part and part.message) or obstacle(file, adapter) or not isinstance(adapter, Uploads):
            return
        part = self._sender.next_try(number)
        caption = REPEAT.strip() if part.tries > 1 else ""
        upload = replace(self._as_upload(file), key=part.key, caption=caption)
        await self._sender.send(part, partial(adapter.upload, upload), final=True)

    def _as_upload(self, file: File) -> Upload:
        path, handle = Path(file.path), self._reply_handle
        return Upload("", self._place, path, file.name, file.mime, reply_handle=handle)

    async def _speak(self, number: int, text: str) -> None:
        """A voice note that may have arrived is not sent again, since its text is there."""
        sender, adapter, origin = self._sender, self._adapter, self._origin
        if not (text and origin and origin.spoken_by and isinstance(adapter, SendsVoice)):
            return
        if number in sender.parts or not (speaker := sender.outlet.rules().speaker):
            return
        await sender.commit()  # Or a crash during the wait would leave the text in doubt.
        if not (sound := await speaker.record(self._row, origin, text)):
            return
        part = sender.next_try(number)
        note = VoiceNote(part.key, self._place, sound.audio, sound.seconds)
        # The worker's own retries would each pay for the speech again.
        for _ in range(_VOICE_TRIES):
            try:
                await sender.send(part, partial(adapter.send_voice, note), final=True)
                return
            except RateLimited as error:
                sender.outlet.pacer.hold(self._place, error.retry_after)
            except AdapterError as error:
                log.warning("The voice note of reply %d may be missing: %s", self._row.id, error)
                del sender.outlet.unanswered[part.key]
                return
        log.warning("Reply %d gets no voice note, since its chat stays rate limited", self._row.id)

    async def _react(self, emoji: str) -> None:
        message = self._origin and self._origin.message
        if emoji and message and isinstance(self._adapter, Reactions):
            with suppress(Refused):  # not every platform has every emoji
                await self._adapter.react(self._place, message, emoji)


def _attachable(files: Sequence[File], adapter: Adapter) -> list[File]:
    """The files that fit in the message with the text. Any others follow it one by one."""
    chosen, room = [], adapter.limits.upload
    for file in files if adapter.limits.whole_turns else ():
        if not obstacle(file, adapter) and (size := Path(file.path).stat().st_size) <= room:
            chosen.append(file)
            room -= size
    return chosen


def _as_part(message: Outgoing, part: SentPart) -> Outgoing:
    chunk = message.chunk
    if part.tries > 1:
        chunk = Chunk(chunk.text + REPEAT, chunk.plain + REPEAT, chunk.spans)
    return replace(message, key=part.key, chunk=chunk)


class RunPost:
    """Delivers a run's output. Its first post opens a thread, and the rest go there."""

    def __init__(
        self, outlet: Outlet, delivery: Delivery, origin: Origin, run: RunRef, session: SessionId
    ) -> None:
        self._outlet = outlet
        self._delivery = delivery
        self._origin = origin
        self._run = run
        self._session = run.session or session
        self._posts = Posts(outlet.store)
        self._key = "" if origin.standing.private else run.thread_key

    async def deliver(self, place: Place) -> None:
        address = self._delivery.row.address
        anchor = await self._posts.anchor(self._key, address) if self._key else None
        try:
            await self._post(place, anchor)
        except Refused:
            if not (anchor and anchor.thread):
                raise
            # Someone has deleted or locked the thread. The same people can see a new one.
            await self._outlet.store.database.commit(self._posts.drop_anchor(self._key, address))
            await self._post(place, None)

    async def _post(self, place: Place, anchor: Anchor | None) -> None:
        origin = self._origin
        if anchor and anchor.thread:
            place = replace(place, thread=anchor.thread)
        elif anchor:
            origin = replace(origin, message=anchor.message, reply=True)
        posting = await Posting.load(self._outlet, self._delivery, place, origin)
        text = await posting.post()
        rows = self._remembered(place, text)
        if self._key and not anchor and (first := await posting.first_message()):
            rows += await self._anchored(place, first, text)
        await posting.close(*rows)

    async def _anchored(self, place: Place, first: MessageId, text: str) -> list[Statement]:
        account, thread, rows = self._outlet.account, None, []
        title = title_of(text.partition("\n")[0].strip("*_#` ")) or self._run.source
        if isinstance(account.adapter, Threads) and not place.thread:
            try:
                thread = (await account.adapter.open_thread(place.chat, first, title)).thread
            except Refused as error:
                log.warning("%s: %s gets no thread: %s", account.name, self._run.source, error)
        ours = account.moves.ours(replace(place, thread=thread))
        if thread:
            conversation = Conversation(account.name, ours, None, self._run.creature)
            session = self._session if self._run.binds else None
            conversations = Conversations(self._outlet.store.database)
            rows = [conversations.bind(conversation, session)]
            if session:  # so that `/resume` finds it
                rows.append(
                    conversations.record_origin(conversation, session, self._run.source, title)
                )
            rows += self._remembered(ours, text)
        anchor, address = Anchor(first, thread), self._delivery.row.address
        return [*rows, self._posts.set_anchor(self._key, address, ours, anchor, self._session)]

    def _remembered(self, place: Place, text: str) -> list[Statement]:
        """Each post of a digest is remembered by itself, with its own run."""
        account, statements = self._outlet.account, []
        ours = account.moves.ours(place)
        delivery = self._delivery
        for row in delivery.rows[-POSTS_KEPT:] if delivery.row.digest else [delivery.row]:
            output, origin = row.output, Origin.from_ref(row.output.ref)
            shown = final_text(output, origin, account.adapter) if row.digest else text
            if (
                shown
                and origin
                and (run := origin.run)
                and not (output.is_notice or output.choices)
            ):
                session = run.session or row.session or self._session
                statements += self._posts.add(account.name, ours, session, run.author, shown)
        return statements


def final_text(output: Output, origin: Origin | None, adapter: Adapter) -> str:
    if output.is_notice and origin and origin.unasked:
        return ""  # no one is waiting to hear why nothing came
    if origin and origin.run and output.is_interim:
        return ""  # it may yet choose to say nothing
    if origin and origin.run and output.is_notice:
        return f"{literal(origin.run.source)}: {output.text}"
    if origin and (origin.run or origin.unasked) and not output.verbatim:
        output = replace(output, text="") if chose_silence(output.text) else output
    parts = [output.text if output.verbatim else without_marker(output.text, finished=True)]
    for file in output.files:
        if reason := obstacle(file, adapter):
            parts.append(f"I cannot send `{file.name}`: {reason}.")
    return "\n\n".join(filter(None, parts))


def framed(text: str, origin: Origin | None, *, by_creature: bool, final: bool) -> str:
    if not text or not origin:
        return text
    label = f"**{origin.label}:**\n" if origin.label and by_creature else ""
    return label + text + (f"\n\n{CHAIN_HINT}" if origin.chain and final else "")


def obstacle(file: File, adapter: Adapter) -> str | None:
    path, limit = Path(file.path), adapter.limits.upload
    if not isinstance(adapter, Uploads):
        return "this chat takes no files"
    if not path.is_file():
        return "it is no longer there"
    if path.stat().st_size > limit:
        return f"it is over this chat's limit of {limit / 2**20:g} MB"
    return None
