"""Makes a chat show one outbox row: the one path for previews, replies and recovery.

Each part is marked in the database before it is sent. A part found marked may have arrived, and
is looked for. Where the platform cannot tell, it is sent again and says that it may be a repeat.
"""

import asyncio
import re
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Self

from kt_adapters import (
    AdapterError,
    Attempt,
    Button,
    ChatGone,
    Chunk,
    Edits,
    FindsSends,
    MarkupRefused,
    MessageGone,
    MessageId,
    Outgoing,
    Place,
    Reactions,
    Refused,
    Typing,
    Uncertain,
    Upload,
    Uploads,
)
from kt_engine.session.events import File
from kt_engine.store.database import Statement
from kt_engine.store.outbox import OutboxRow
from kt_gateway.addresses import Origin
from kt_gateway.delivery.outlet import Outlet
from kt_gateway.delivery.silence import without_marker
from kt_gateway.tables.parts import Part
from kt_gateway.tables.room_log import Line

REPEAT = "\n\n(possible repeat)"
CHAIN_HINT = "↳ Side thread: reply to go on, or reply !merge"
_MOST_TRIES = 3
_LONG_TEXT = 20_000  # rendering more than this would hold up every other chat


class Posting:
    def __init__(
        self, outlet: Outlet, row: OutboxRow, place: Place, ref: str, parts: dict[int, Part]
    ) -> None:
        self._outlet = outlet
        self._adapter = outlet.account.adapter
        self._row = row
        self._place = place
        self._origin = Origin.from_ref(ref)
        self._private = bool(self._origin and self._origin.standing.private)
        self._pings = outlet.pings(self._origin)
        self._parts = parts
        self._shown: dict[int, Outgoing] = {}
        self._unsaved: list[Statement] = []

    @classmethod
    async def load(cls, outlet: Outlet, row: OutboxRow, place: Place, ref: str) -> Self:
        return cls(outlet, row, place, ref, await outlet.parts.of(row))

    async def preview(self, text: str, *, streaming: bool) -> None:
        await self._show(text, final=False, streaming=streaming)
        await self._commit()

    async def deliver(self) -> None:
        output = self._row.output
        text = output.text if output.verbatim else without_marker(output.text, finished=True)
        if output.reaction:
            await self._react(output.reaction)
        for file in output.files:
            if obstacle := self._obstacle(file):
                text = f"{text}\n\nI cannot send `{file.name}`: {obstacle}.".strip()
        origin, rows = self._origin, [self._outlet.store.outbox.delivered(self._row.id)]
        if origin and origin.unasked and output.is_notice:
            text = ""  # no one is waiting to hear why nothing came
        if text and origin and origin.overheard_as and self._row.session and not output.is_notice:
            line = Line("creature", origin.overheard_as, text, self._row.session)
            rows += self._outlet.room_log.add(self._row.address, line)
        await self._show(text, final=True, streaming=False)
        for index, file in enumerate(output.files):
            if not self._obstacle(file):
                await self._upload(-1 - index, file)
        await self._commit(*rows)

    async def _show(self, text: str, *, final: bool, streaming: bool) -> None:
        limits, origin = self._adapter.limits, self._origin
        if text and origin and origin.label and self._row.session:
            text = f"**{origin.label}:**\n{text}"
        if text and origin and origin.chain and final:
            text = f"{text}\n\n{CHAIN_HINT}"
        arguments = text, limits.text - len(REPEAT), self._pings
        if len(text) > _LONG_TEXT:
            chunks = await asyncio.to_thread(limits.dialect, *arguments)
        else:
            chunks = limits.dialect(*arguments)
        for number, chunk in enumerate(chunks):
            last = number == len(chunks) - 1
            message = Outgoing(
                key="",
                place=self._place,
                chunk=chunk,
                streaming=streaming and last,
                reply_to=origin.message if origin and origin.reply and number == 0 else None,
                asker=origin.standing.user if origin else None,
                pings=self._pings,
                buttons=tuple(Button(c.label, c.command) for c in self._row.output.choices if last),
            )
            try:
                await self._show_part(number, message, final)
            except MarkupRefused:
                await self._show_part(number, replace(message, plain=True), final)
            self._shown[number] = message
        for number in [number for number in self._parts if number >= len(chunks)]:
            await self._take_down(number)

    async def _show_part(self, number: int, message: Outgoing, final: bool) -> None:
        part = await self._settle(number)
        if part and part.message:
            if part.final or await self._update(part, message, final):
                return
            with suppress(Refused):
                await self._take_down(number)
            self._forget(number)
        elif part and part.tries and not final:
            raise Uncertain("a preview is not worth a possible repeat")
        await self._send(
            number,
            lambda part: self._adapter.send(_as_part(message, part)),
            text=lambda part: _text_of(_as_part(message, part)),
            streaming=message.streaming,
            final=final,
        )

    async def _update(self, part: Part, message: Outgoing, final: bool) -> bool:
        """Edit a preview. Returns False if a new message must take its place."""
        ping = self._adapter.limits.ping
        if final and ping and re.search(ping, message.chunk.text):
            return False
        unchanged = self._shown.get(part.number) == message
        if part.message and isinstance(self._adapter, Edits) and not unchanged:
            self._shown.pop(part.number, None)  # if this fails, we no longer know what it shows
            try:
                async with self._paced():
                    await self._adapter.edit(part.message, _as_part(message, part))
            except Refused as error:
                may_replace = final or isinstance(error, MessageGone)
                if isinstance(error, MarkupRefused | ChatGone) or not may_replace:
                    raise
                return False
        if final:
            self._remember(replace(part, final=True))
        return True

    async def _take_down(self, number: int) -> None:
        part = await self._settle(number)
        if part and part.message and isinstance(self._adapter, Edits):
            async with self._paced():
                await self._adapter.delete(self._place, part.message)
        self._forget(number)

    async def _upload(self, number: int, file: File) -> None:
        adapter, part = self._adapter, self._parts.get(number)
        if isinstance(adapter, Uploads) and not (part and part.message):

            def upload(part: Part) -> Awaitable[MessageId]:
                caption = REPEAT.strip() if part.tries > 1 else ""
                path = Path(file.path)
                return adapter.upload(
                    Upload(part.key, self._place, path, file.name, file.mime, caption)
                )

            await self._send(number, upload, text=lambda _: "", streaming=False, final=True)

    async def _react(self, emoji: str) -> None:
        if self._origin and self._origin.message and isinstance(self._adapter, Reactions):
            with suppress(Refused):  # not every platform has every emoji
                await self._adapter.react(self._place, self._origin.message, emoji)

    def _obstacle(self, file: File) -> str | None:
        limit = self._adapter.limits.upload
        if not isinstance(self._adapter, Uploads):
            return "this chat takes no files"
        if not Path(file.path).is_file():
            return "it is no longer there"
        if Path(file.path).stat().st_size > limit:
            return f"it is over this chat's limit of {limit / 2**20:g} MB"
        return None

    async def _send(
        self,
        number: int,
        call: Callable[[Part], Awaitable[MessageId]],
        *,
        text: Callable[[Part], str],
        streaming: bool,
        final: bool,
    ) -> None:
        before = self._parts.get(number)
        if before and before.tries >= _MOST_TRIES:
            raise Refused(f"sent {before.tries} times, and none was confirmed. It may have arrived")
        key, tries = (before.key, before.tries + 1) if before else (secrets.token_hex(12), 1)
        async with self._paced():
            if tries > 1 and isinstance(self._adapter, Typing):
                with suppress(Refused):  # spend no try on a link that is down
                    await self._adapter.typing(self._place, True)
            part = Part(number, key, tries, self._outlet.store.clock.now(), "", streaming)
            self._remember(part := replace(part, text=text(part)))
            await self._commit()
            try:
                sent = await call(part)
            except AdapterError as error:
                if not isinstance(error, Uncertain):  # it certainly did not arrive
                    self._remember(before) if before else self._forget(number)
                    await self._commit()
                raise
        self._remember(replace(part, message=sent, final=final))

    @asynccontextmanager
    async def _paced(self) -> AsyncIterator[None]:
        await self._commit()
        async with self._outlet.pacer.call(self._place, self._private):
            yield

    async def _settle(self, number: int) -> Part | None:
        """The part, having asked the platform about one that may or may not have arrived."""
        part = self._parts.get(number)
        if not part or part.message or not part.tries or not isinstance(self._adapter, FindsSends):
            return part
        await self._commit()
        known = await self._outlet.parts.recent(self._outlet.account.name, self._place)
        attempt = Attempt(part.key, self._place, part.text, part.streaming, part.marked_at, known)
        try:
            found = await self._adapter.find(attempt)
        except (Uncertain, Refused):
            return part
        self._remember(replace(part, message=found, tries=part.tries - (found is None)))
        return self._parts[number]

    def _remember(self, part: Part) -> None:
        self._parts[part.number] = part
        self._unsaved.append(self._outlet.parts.save(self._row, self._place, part))

    def _forget(self, number: int) -> None:
        self._parts.pop(number, None)
        self._shown.pop(number, None)
        self._unsaved.append(self._outlet.parts.forget(self._row, number))

    async def _commit(self, *rows: Statement) -> None:
        """Called before each wait, so that the last part's record can share the row's commit."""
        if batch := [*self._unsaved, *rows]:
            await self._outlet.store.database.commit(*batch)
            self._unsaved = []


def _as_part(message: Outgoing, part: Part) -> Outgoing:
    chunk = message.chunk
    if part.tries > 1:
        chunk = Chunk(chunk.text + REPEAT, chunk.plain + REPEAT, chunk.spans)
    return replace(message, key=part.key, chunk=chunk)


def _text_of(message: Outgoing) -> str:
    return message.chunk.plain if message.plain else message.chunk.text
