"""Delivers a run's output: its first post opens a thread, and the rest go there."""

import logging
from dataclasses import replace

from kt_adapters import MessageId, Place, Refused, Threads
from kt_engine.session.parties import SessionId
from kt_engine.store.database import Statement
from kt_engine.store.outbox import OutboxRow
from kt_engine.util.text import title_of
from kt_gateway.core.delivery.outlet import Outlet
from kt_gateway.core.delivery.posting import Posting
from kt_gateway.db.addresses import Origin, RunRef
from kt_gateway.db.conversations import Conversation, Conversations
from kt_gateway.db.posts import Anchor, Posts

log = logging.getLogger(__name__)


class RunPost:
    def __init__(
        self, outlet: Outlet, row: OutboxRow, origin: Origin, run: RunRef, session: SessionId
    ) -> None:
        self._outlet = outlet
        self._row = row
        self._origin = origin
        self._run = run
        self._session = run.session or session
        self._posts = Posts(outlet.store)
        self._key = "" if origin.standing.private else run.thread_key

    async def deliver(self, place: Place) -> None:
        address = self._row.address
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
        posting = await Posting.load(self._outlet, self._row, place, origin)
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
        anchor, address = Anchor(first, thread), self._row.address
        return [*rows, self._posts.set_anchor(self._key, address, ours, anchor, self._session)]

    def _remembered(self, place: Place, text: str) -> list[Statement]:
        account, output = self._outlet.account, self._row.output
        if not text or output.is_notice or output.choices:
            return []
        ours = account.moves.ours(place)
        return self._posts.add(account.name, ours, self._session, self._run.author, text)
