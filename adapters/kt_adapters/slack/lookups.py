"""What an event leaves out: people, user groups, shared files and the roots of threads."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Hashable
from functools import partial
from typing import Generic, TypeVar

from kt_adapters.errors import AdapterError, Refused
from kt_adapters.messages import ChatId, Place
from kt_adapters.slack.api import Api, Json, is_dm, read_once, read_with_retries
from kt_adapters.util import BoundedDict

log = logging.getLogger(__name__)

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")

ROLES_EVERY = 300.0
LOOKUP_TIMEOUT = 2.0  # Slack wants its acknowledgement within three seconds
_KEEP_ANSWER = 900.0
_KEEP_FAILURE = 30.0


class Lookup(Generic[K, V]):
    """A cached look-up. It gives None if it fails or is slow, since the message matters more."""

    def __init__(self, fetch: Callable[[K], Awaitable[V]], size: int) -> None:
        self._fetch = fetch
        self._known: BoundedDict[K, tuple[V | None, float]] = BoundedDict(size)

    async def __call__(self, key: K) -> V | None:
        value, expires = self._known.get(key, (None, 0.0))
        if time.monotonic() < expires:
            return value
        try:
            async with asyncio.timeout(LOOKUP_TIMEOUT):
                value, keep = await self._fetch(key), _KEEP_ANSWER
        except (AdapterError, TimeoutError) as error:
            log.info("Could not look up %s: %r", key, error)
            keep = _KEEP_FAILURE
        self._known[key] = value, time.monotonic() + keep
        return value


class Directory:
    """Looks up and caches people, user groups, shared files and the roots of threads."""

    def __init__(self, api: Api, roles: frozenset[str]) -> None:
        self._api = api
        # The config may name other platforms' roles too.
        self._members = {role: frozenset[str]() for role in roles if role.startswith("S")}
        self._roles_loaded_at: float | None = None
        self.room_name = Lookup(self._room_name, size=2000)
        self.name = Lookup(self._name, size=2000)
        self.is_person = Lookup(self._is_person, size=2000)
        self.file = Lookup(self._file, size=200)
        self.root = Lookup(self._root, size=200)

    def roles(self, user: str) -> frozenset[str]:
        return frozenset(role for role, members in self._members.items() if user in members)

    async def load_roles(self) -> None:
        for role in self._members:
            try:
                read = partial(self._api.client.usergroups_users_list, usergroup=role)
                self._members[role] = frozenset((await read_with_retries(read))["users"])
            except Refused as error:
                log.warning("The user group %s counts as empty: %s", role, error)
                self._members[role] = frozenset()
        self._roles_loaded_at = time.monotonic()

    async def load_stale_roles(self) -> None:
        """This is for a process that reads history and does not listen, as a cluster's may."""
        loaded_at = self._roles_loaded_at
        if loaded_at is None or time.monotonic() - loaded_at > 2 * ROLES_EVERY:
            await self.load_roles()

    async def refresh_roles(self) -> None:
        while True:
            await asyncio.sleep(ROLES_EVERY)
            try:
                await self.load_roles()
            except AdapterError as error:
                log.warning("User groups are kept as they were: %s", error)

    async def _room_name(self, chat: ChatId) -> str:
        return "" if is_dm(chat) else str((await self._api.chat(chat)).get("name", ""))

    async def _name(self, user: str) -> str | None:
        person = await self._api.user(user)
        shown: str | None = person.get("profile", {}).get("display_name")
        return shown or person.get("real_name") or person.get("name")

    async def _is_person(self, user: str) -> bool:
        return (await self._api.user(user)).get("is_bot") is False

    async def _file(self, file: str) -> Json:
        about: Json = (await read_once(partial(self._api.client.files_info, file=file)))["file"]
        return about

    async def _root(self, place: Place) -> Json | None:
        replies = self._api.client.conversations_replies
        answer = await read_once(
            partial(replies, channel=place.chat, ts=str(place.thread), limit=1)
        )
        return next((m for m in answer["messages"] if m["ts"] == place.thread), None)
