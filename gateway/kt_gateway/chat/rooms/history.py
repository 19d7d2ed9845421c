"""Reads a place's past: from the platform, or where that has none, from what we have seen."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from math import inf
from typing import TypeVar

from kt_adapters import (
    AdapterError,
    Author,
    MessageId,
    PageRequest,
    PastMessage,
    Place,
    RateLimited,
    ReadsHistory,
    Refused,
    Uncertain,
    Unreachable,
    UserId,
)
from kt_engine.session.events import LogEntry, MessageHeard, ModelAnswered
from kt_engine.session.parties import Audience, SessionId
from kt_engine.store.store import Store
from kt_engine.util.backoff import backoff
from kt_gateway.config.who import AccessSubject
from kt_gateway.core.account import Account
from kt_gateway.core.rate_limiter import RateLimiter
from kt_gateway.db.addresses import address_of
from kt_gateway.db.conversations import Conversations
from kt_gateway.db.posts import Posts
from kt_gateway.db.room_log import ARCHIVE, RoomLine, RoomLog

log = logging.getLogger(__name__)
T = TypeVar("T")

_RETRIES = 2


@dataclass(frozen=True, slots=True)
class ChatExcerpt:
    messages: Sequence[PastMessage]
    """Oldest first."""
    has_more: bool = False
    """Whether there are earlier ones that the limit kept out."""
    blocked: int = 0
    """How many were left out because their authors are blocked."""
    error: AdapterError | None = None
    """What cut the reading short."""


class HistoryReader:
    """Makes the platform calls of one task, within the account's rate and one deadline.

    It takes and gives the ids that the platform uses now. It checks no one's right to read.
    """

    def __init__(self, account: Account, store: Store, seconds: float) -> None:
        self.account = account
        self._store = store
        self._clock = store.clock
        self._deadline = store.clock.now() + seconds

    async def call(self, read: Callable[[], Awaitable[T]]) -> T:
        """Waits out rate limits and short faults. Raises the adapter's error if it cannot."""
        failures = count()
        while True:
            await self._wait_for_turn()
            try:
                async with asyncio.timeout(max(self._deadline - self._clock.now(), 1)):
                    return await read()
            except TimeoutError:
                raise Unreachable("the platform did not answer in time") from None
            except RateLimited as limit:
                self.account.reads_held_until = self._clock.now() + max(limit.retry_after, 0.1)
            except (Unreachable, Uncertain):
                if (failed := next(failures)) == _RETRIES:
                    raise
                await self._clock.sleep(backoff(failed, 0.2, 1, factor=5))

    async def read(
        self,
        request: PageRequest,
        server: str | None,
        audience: Audience,
        *,
        new_to: SessionId | None = None,
    ) -> ChatExcerpt:
        """With `new_to`, our own records leave out what that session is told in other ways."""
        error = None
        if isinstance(adapter := self.account.adapter, ReadsHistory):
            found, error = await self._from_platform(adapter, request)
        else:
            found = await self._from_records(request, audience, new_to)
        latest, place = found[-request.limit :], request.place
        chats = (place.chat, self.account.moves.ours(place).chat)

        def is_blocked(author: Author) -> bool:
            home = author.server or server
            subject = AccessSubject(author.id, chats, False, home, tuple(author.roles))
            return subject.matches(self.account.policy.block)

        kept = [message for message in latest if message.ours or not is_blocked(message.author)]
        return ChatExcerpt(kept, len(found) > len(latest), len(latest) - len(kept), error)

    async def _wait_for_turn(self) -> None:
        account = self.account
        rate = account.adapter.limits.reads if account.policy.pacing else None
        reads = account.reads = account.reads or RateLimiter(rate, self._clock)
        while (wait := max(reads.wait(None), account.reads_held_until - self._clock.now())) > 0:
            if self._clock.now() + wait > self._deadline:
                raise RateLimited(round(wait))
            await self._clock.sleep(wait)
        reads.count(None)

    async def _from_platform(
        self, adapter: ReadsHistory, request: PageRequest
    ) -> tuple[list[PastMessage], AdapterError | None]:
        """It reads one more than the limit, to learn whether there are more."""
        found: dict[MessageId, PastMessage] = {}
        wanted, error, cursor = request.limit + 1, None, None
        while True:
            ask = replace(request, limit=wanted, cursor=cursor)
            try:
                page = await self.call(partial(adapter.history, ask))
            except AdapterError as failure:
                error = failure
                break
            except Exception:  # A turn can go on without the past.
                log.exception("%s's adapter broke as it read history", self.account.name)
                error = Refused("the platform's answer could not be read")
                break
            new = [message for message in page.messages if message.sent_at >= request.since]
            found |= {message.id: message for message in new}
            has_enough = len(found) >= wanted or len(new) < len(page.messages)
            if not (cursor := page.cursor) or (has_enough and not page.oldest_first):
                break
        # Messages of one instant are put in the order of their ids, which is right for numbers.
        return sorted(found.values(), key=lambda m: (m.sent_at, len(m.id), m.id)), error

    async def _from_records(
        self, request: PageRequest, audience: Audience, new_to: SessionId | None
    ) -> list[PastMessage]:
        """Each is timed by when we stored it, since a platform may give only whole seconds."""
        name, place = self.account.name, self.account.moves.ours(request.place)
        lines = await RoomLog(self._store).lines(address_of(name, place), ARCHIVE)
        seen = [(line.at, _of_line(line)) for line in lines if line.kind != "event"]
        if not new_to:
            for post in await Posts(self._store).after(name, place, 0):
                seen.append((post.at, _our_own(f"post-{post.id}", post.author, post.text, post.at)))
            seen += await self._from_sessions(place, audience, request)
        seen.sort(key=lambda each: each[0])
        ids = [message.id for _, message in seen]
        if request.last in ids:
            del seen[ids.index(request.last) + 1 :]
        elif request.last and not new_to:
            return []
        has = {_of_line(line).id for line in lines if new_to and line.session == new_to}
        return [message for at, message in seen if at >= request.since and message.id not in has]

    async def _from_sessions(
        self, place: Place, audience: Audience, request: PageRequest
    ) -> list[tuple[float, PastMessage]]:
        """A DM is not in the room log, so it is read from the sessions that were held there."""
        if audience.kind != "person":
            return []
        ids = await Conversations(self._store.database).begun_in(self.account.name, place, audience)
        sessions = await self._store.sessions.get_many(ids)
        found: list[PastMessage] = []
        needed_from = request.since
        for session in sorted(sessions, key=lambda each: each.updated_at, reverse=True):
            if session.updated_at < needed_from:
                break
            async for page in self._store.log.pages_from_end(session):
                found[:0] = filter(None, (_of_entry(session.id, entry) for entry in page))
                needed_from = _needed_from(found, request)
                if page[0].at < needed_from:
                    break
        return [(message.sent_at, message) for message in found]


def _needed_from(found: Sequence[PastMessage], request: PageRequest) -> float:
    """The time before which no message can be among those asked for, or the one before them."""
    end = next((m.sent_at for m in found if m.id == request.last), 0) if request.last else inf
    times = sorted((m.sent_at for m in found if m.sent_at < end), reverse=True)
    return max([request.since, *times[request.limit : request.limit + 1]])


def _of_line(line: RoomLine) -> PastMessage:
    id, at = line.message or f"line-{line.id}", line.sent_at or line.at
    author = Author(UserId(line.user), line.author, is_bot=line.kind == "creature")
    ours = author.is_bot and not line.user
    return PastMessage(MessageId(id), author, line.text, at, line.files, ours)


def _of_entry(session: SessionId, entry: LogEntry) -> PastMessage | None:
    id = MessageId(f"{session}-{entry.position}")
    match entry.event:
        case MessageHeard(message=heard) if heard.sender.kind == "person" and not heard.hops:
            author = Author(UserId(heard.sender.handle), heard.sender.name)
            return PastMessage(id, author, heard.text, entry.at)
        case ModelAnswered(withheld=False) as answer if answer.text.strip():
            return _our_own(id, "", answer.text, entry.at)
    return None


def _our_own(id: str, name: str, text: str, at: float) -> PastMessage:
    return PastMessage(MessageId(id), Author(UserId(""), name, is_bot=True), text, at, ours=True)
