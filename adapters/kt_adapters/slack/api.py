"""The Web API: one connection pool, who we are, and reading in pages."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import aiohttp
from slack_sdk.web.async_client import AsyncWebClient
from slack_sdk.web.async_slack_response import AsyncSlackResponse

from kt_adapters.errors import RateLimited
from kt_adapters.messages import Place, UserId
from kt_adapters.slack.failures import reading
from kt_adapters.slack.settings import SlackSettings

Json = dict[str, Any]
Read = Callable[[], Awaitable[AsyncSlackResponse]]
Reader = Callable[[Read], Awaitable[AsyncSlackResponse]]

_TIMEOUT = aiohttp.ClientTimeout(total=300, connect=10, sock_read=30)
PAGE = 200


@dataclass(frozen=True, slots=True)
class Identity:
    user: UserId
    bot: str
    team: str
    scopes: frozenset[str] | None
    """None if a proxy dropped the header that lists them."""

    def wrote(self, message: Json) -> bool:
        return message.get("user") == self.user or message.get("bot_id") == self.bot


async def read_once(read: Read) -> AsyncSlackResponse:
    with reading():
        return await read()


async def read_with_retries(read: Read) -> AsyncSlackResponse:
    """Wait out rate limits. This is for reads of our own, which the gateway cannot retry."""
    while True:
        try:
            return await read_once(read)
        except RateLimited as limit:
            await asyncio.sleep(limit.retry_after)


def is_dm(chat: str) -> bool:
    # Only some events carry `channel_type`, and history never does.
    return chat.startswith("D")


class Api:
    """Holds one account's Web API client, its connection pool and the bot's identity."""

    def __init__(self, settings: SlackSettings, proxying: aiohttp.ClientMiddlewareType) -> None:
        self._session: aiohttp.ClientSession | None = None
        self._settings = settings
        self._proxying = proxying
        self._identity: Identity | None = None

    @property
    def session(self) -> aiohttp.ClientSession:
        if self._session is None:
            self._session = aiohttp.ClientSession(
                timeout=_TIMEOUT, cookie_jar=aiohttp.DummyCookieJar(), middlewares=[self._proxying]
            )
        return self._session

    @cached_property
    def client(self) -> AsyncWebClient:
        return AsyncWebClient(
            self._settings.bot_token.get_secret_value(),
            self._settings.api_url,
            session=self.session,
            retry_handlers=[],  # the default posts again after a dropped connection
        )

    async def close(self) -> None:
        if self._session:
            await self._session.close()

    async def identity(self) -> Identity:
        return self._identity or await self.identify()

    async def identify(self) -> Identity:
        """Ask Slack again who the bot is, which also proves the token and the link."""
        answer = await read_once(self.client.auth_test)
        granted = answer.headers.get("X-OAuth-Scopes")
        scopes = None if granted is None else frozenset(granted.replace(",", " ").split())
        self._identity = Identity(answer["user_id"], answer["bot_id"], answer["team_id"], scopes)
        return self._identity

    async def socket_url(self, app_token: str) -> str:
        answer = await read_once(partial(self.client.apps_connections_open, app_token=app_token))
        return str(answer["url"])

    async def user(self, user: str) -> Json:
        about: Json = (await read_once(partial(self.client.users_info, user=user)))["user"]
        return about

    async def users(self) -> list[Json]:
        return await _pages(read_once, self.client.users_list, "members")

    async def chat(self, chat: str) -> Json:
        answer = await read_once(partial(self.client.conversations_info, channel=chat))
        about: Json = answer["channel"]
        return about

    async def members(self, chat: str) -> set[str]:
        read = partial(self.client.conversations_members, channel=chat)
        return set(await _pages(read_once, read, "members"))

    async def chats(self, reader: Reader) -> list[Json]:
        """The conversations that the bot is in."""
        kinds = "im,mpim,private_channel,public_channel"
        read = partial(self.client.users_conversations, types=kinds, exclude_archived=True)
        return await _pages(reader, read, "channels")

    async def messages(self, reader: Reader, place: Place, after: str) -> list[Json]:
        """A place's messages since a timestamp, in no promised order, and without its root."""
        read = partial(self.client.conversations_history, channel=place.chat)
        if place.thread:
            read = partial(self.client.conversations_replies, channel=place.chat, ts=place.thread)
        read = partial(read, oldest=after, include_all_metadata=True)
        return [m for m in await _pages(reader, read, "messages") if m["ts"] != place.thread]


def next_cursor(page: AsyncSlackResponse) -> str | None:
    return (page["response_metadata"] or {}).get("next_cursor") or None


async def _pages(
    reader: Reader, read: Callable[..., Awaitable[AsyncSlackResponse]], field: str
) -> list[Any]:
    items = []
    cursor = None
    while True:
        page = await reader(partial(read, limit=PAGE, cursor=cursor))
        items += page[field]
        if not (cursor := next_cursor(page)):
            return items
