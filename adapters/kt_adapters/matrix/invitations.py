"""Answers invitations. A sync tells of each only once, so it is stored until it is answered."""

import asyncio
import logging
import time
from itertools import count
from typing import NamedTuple

import kt_adapters as ka
from kt_adapters.matrix.api import Json, path
from kt_adapters.matrix.rooms import Rooms
from kt_adapters.matrix.store import Store
from kt_adapters.util import backoff

log = logging.getLogger(__name__)

RETRY_FOR = 24 * 3600  # seconds
FIRST_PAUSE = 2
_LONGEST_PAUSE = 600
_AT_ONCE = 10


class Invitation(NamedTuple):
    sender: ka.UserId
    is_direct: bool
    retry_until: float


class Invitations:
    """Gives each invitation a task, since a join waits for the room's server, which may be down."""

    def __init__(self, rooms: Rooms, store: Store, sink: ka.Sink) -> None:
        self._rooms, self._api, self._store, self._sink = rooms, rooms.api, store, sink
        stored = store.values.get("invitations", {})
        self._pending = {room: Invitation(*fields) for room, fields in stored.items()}
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._slots = asyncio.Semaphore(_AT_ONCE)

    def note(self, rooms: Json) -> None:
        """Puts a sync's invitations in the store, and drops those that it replaces or withdraws."""
        for room in (*rooms.get("leave", ()), *rooms.get("invite", ())):
            self._pending.pop(room, None)
            if task := self._tasks.pop(room, None):
                task.cancel()
        for room, invite in rooms.get("invite", {}).items():
            for event in invite["invite_state"]["events"]:
                if (event["type"], event["state_key"]) == ("m.room.member", self._api.user):
                    sender, is_direct = event["sender"], bool(event["content"].get("is_direct"))
                    self._pending[room] = Invitation(sender, is_direct, time.time() + RETRY_FOR)
        self._store.put("invitations", dict(self._pending))

    def start(self, tasks: asyncio.TaskGroup) -> None:
        """Save the store first, or a crash could leave the bot in a stranger's room."""
        for room in self._pending.keys() - self._tasks.keys():
            self._tasks[room] = tasks.create_task(self._keep_trying(room, self._pending[room]))

    async def _keep_trying(self, room: str, invitation: Invitation) -> None:
        for failures in count():
            try:
                async with self._slots:
                    await self._answer(room, invitation)
                break
            except (ka.Refused, ka.Uncertain, ka.Unreachable, ka.RateLimited) as error:
                if isinstance(error, ka.Refused) or time.time() > invitation.retry_until:
                    log.warning("Gave up on the invitation to chat:%s: %s", room, error)
                    break
                log.warning("Will try the invitation to chat:%s again: %s", room, error)
            await asyncio.sleep(backoff(failures, FIRST_PAUSE, _LONGEST_PAUSE))
        del self._pending[room], self._tasks[room]
        self._store.put("invitations", dict(self._pending))
        await self._store.save()

    async def _answer(self, room: str, invitation: Invitation) -> None:
        """An invitation only claims to be to a DM, so it is judged again from inside."""
        user, chat = invitation.sender, ka.ChatId(room)
        by = ka.Author(user, user, server=user.partition(":")[2])
        if await self._sink.invited(by, chat, private=invitation.is_direct):
            await self._api.post(path("rooms/{}/join", room))
            inside = await self._rooms.room(room, fresh=True)
            if await self._sink.invited(by, chat, private=inside.is_dm):
                return
        await self._api.post(path("rooms/{}/leave", room))
        log.info("Declined an invitation to chat:%s from %s, who is not allowed", room, user)
