"""Whose a chat is. A person's main chat has their id, and `ID@NAME` is with one creature."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from aiohttp import web

from kt_adapters.messages import ChatId, UserId

OPERATOR = UserId("operator")
OPERATORS_CHAT = ChatId(OPERATOR)


def chat_with(user: UserId, creature: str) -> ChatId:
    return ChatId(f"{user}@{creature}")


def user_of(chat: ChatId) -> UserId:
    return UserId(chat.partition("@")[0])


def creature_of(chat: ChatId) -> str | None:
    return chat.partition("@")[2] or None


async def _no_objection(text: str) -> None:
    return None


@dataclass(frozen=True, slots=True)
class Visitor:
    """Whoever has made a request, as the host of these routes knows them."""

    chat: ChatId = OPERATORS_CHAT
    objection: Callable[[str], Awaitable[str | None]] = _no_objection
    """Asked of each message: why they may not say this now, if they may not."""


Admit = Callable[[web.Request], Awaitable[Visitor]]


async def admit_as_operator(request: web.Request) -> Visitor:
    return Visitor()
