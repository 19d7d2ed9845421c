"""Which places a turn may read or post in. Whatever cannot be told is refused."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Self

from kt_adapters import (
    ChatId,
    KnowsPlaces,
    Link,
    OpensDms,
    Place,
    PlaceInfo,
    Refused,
    Rights,
    ThreadId,
)
from kt_engine.tools.tool import ToolContext, ToolError
from kt_gateway.chat.rooms.history import HistoryReader
from kt_gateway.core.account import Account
from kt_gateway.db.addresses import Origin, target_of
from kt_gateway.db.conversations import Conversations
from kt_gateway.db.runs import RunTable

_SECONDS = 90
_MOST_NAMESAKES = 5


@dataclass(frozen=True, slots=True)
class ChatAccess:
    """Where a turn is answered, and so who reads what it fetches. Ids are the platform's."""

    context: ToolContext
    origin: Origin
    here: Place
    reader: HistoryReader

    @classmethod
    async def of(cls, context: ToolContext, accounts: Mapping[str, Account]) -> Self:
        origin, address = Origin.from_ref(context.ref), context.address
        if not (origin and address and (account := accounts.get(address.outlet))):
            raise ToolError("This turn is not answered in a chat, so it can reach none.")
        reader, here = HistoryReader(account, context.engine.store, _SECONDS), target_of(address)
        if isinstance(here, Place):
            here = account.moves.theirs(here)
        elif isinstance(account.adapter, OpensDms):
            here = await reader.call(partial(account.adapter.dm, here))
        else:
            here = Place(ChatId(here))
        return cls(context, origin, here, reader)

    @property
    def account(self) -> Account:
        return self.reader.account

    @property
    def has_outside_readers(self) -> bool:
        """A webhook's sender and an API's caller get the answer, and so does each other target."""
        run, context = self.origin.run, self.context
        if context.sender.kind in ("webhook", "caller") or context.audience.kind == "service":
            return True
        return bool(run and any(target.audience != context.audience for target in run.targets))

    async def may_read(self, there: PlaceInfo) -> bool:
        """The one decision on whether everyone who can read this session may see a place."""
        place, adapter = there.place, self.account.adapter
        if self.has_outside_readers:
            return False
        if place == self.here or (place.chat == self.here.chat and not there.secluded):
            return True
        if there.is_dm or not isinstance(adapter, KnowsPlaces):
            return False
        if await RunTable(self.context.engine.store).is_shared_with_a_webhook(self.context.session):
            return False  # Its sender can fetch later answers, which may draw on what is read now.
        if self.context.audience.kind == "person" and self.origin.standing.private:
            return (await self._askers_rights(place)).read
        return await self.reader.call(partial(adapter.is_public, place, self.here.chat))

    async def may_post(self, there: PlaceInfo) -> bool:
        """A person may post where they could themselves. A run has only its route's `may_post`."""
        if there.is_dm:
            return False
        run = self.origin.run
        if self.context.sender.kind == "person" or (run and run.payer):
            return (await self._askers_rights(there.place)).write
        return True

    async def find(self, chat: str, thread: str) -> list[tuple[PlaceInfo, Link]]:
        """Lists the places that a model's words may mean, except those hidden from the bot."""
        adapter, call = self.account.adapter, self.reader.call
        if not isinstance(adapter, KnowsPlaces):
            return []
        links: list[Link] = [Link(Place(self.here.chat))]
        found = []
        with suppress(Refused):
            if chat and chat != self.here.chat:
                locate = partial(adapter.locate, chat, self.here.chat, await self._known_chats())
                links = list(await call(locate))
            for link in links[:_MOST_NAMESAKES]:
                place = Place(link.place.chat, ThreadId(thread) if thread else link.place.thread)
                found.append((await call(partial(adapter.describe, place)), link))
        return found

    async def _askers_rights(self, place: Place) -> Rights:
        adapter, user = self.account.adapter, self.origin.standing.user
        if not user or not isinstance(adapter, KnowsPlaces):
            return Rights()
        return await self.reader.call(partial(adapter.rights, user, place))

    async def _known_chats(self) -> list[ChatId]:
        places = await Conversations(self.context.engine.store.database).places(self.account.name)
        return list(dict.fromkeys(self.account.moves.theirs(place).chat for place in places))
