"""The one syntax that names people: `1001`, `role:ID`, `chat:ID`, `server:ID` or `"*"`."""

import re
from dataclasses import dataclass
from typing import Annotated

from pydantic import BeforeValidator

from kt_adapters import ChatId, UserId
from kt_engine.config.hints import nearest
from kt_engine.config.pasted import plain_id, trimmed

_KINDS = ("role", "chat", "server")


@dataclass(frozen=True, slots=True)
class AccessSubject:
    """All that a rule can know of a person in a place. A thread counts as its channel."""

    user: UserId
    chats: tuple[ChatId, ...]
    """The chat's id, and any that it had before."""
    private: bool
    server: str | None = None
    roles: tuple[str, ...] = ()

    def is_named_in(self, who: frozenset[str]) -> bool:
        return self.user in who or any(f"chat:{chat}" in who for chat in self.chats)

    def matches(self, who: frozenset[str]) -> bool:
        return (
            "*" in who
            or self.is_named_in(who)
            or (self.server is not None and f"server:{self.server}" in who)
            or any(f"role:{role}" in who for role in self.roles)
        )


def users_in(who: frozenset[str]) -> list[UserId]:
    return [UserId(n) for n in sorted(who) if n != "*" and n.partition(":")[0] not in _KINDS]


def roles_in(who: frozenset[str]) -> frozenset[str]:
    return frozenset(name.removeprefix("role:") for name in who if name.startswith("role:"))


def _names(value: object) -> list[str]:
    """One name will do for a list, and so will several in one text, as a variable holds them."""
    match value:
        case list() | tuple() | frozenset():
            return [name for item in value for name in _names(item)]
        case dict():  # `chat: 5`, with a space, is a mapping to YAML
            return _names(
                [f"{kind}:{id or ''}" for kind, ids in value.items() for id in _each(ids)]
            )
        case str() | int():
            text = re.sub(r":\s+", ":", str(value))
            return [_checked(name) for name in map(trimmed, re.split(r"[,;\s]+", text)) if name]
        case None:
            return []
    raise ValueError('write a user id, role:ID, chat:ID, server:ID or "*"')


def _each(ids: object) -> list[object]:
    return ids if isinstance(ids, list) and ids else [ids]


def _checked(name: str) -> str:
    name = plain_id(name)
    kind, colon, id = name.partition(":")
    if re.fullmatch(r"(?:[A-Za-z]+:)?[@#<][^:]*", name):
        raise ValueError(f"{name} is a name, and names can change hands. Write the id")
    if not colon or not kind.isalpha():  # some platforms have colons in their ids
        return name
    if kind.lower() not in _KINDS:
        raise ValueError(
            f"`{kind}:` names no one; a user's id stands alone. {nearest(kind, _KINDS)}"
        )
    if not id:
        raise ValueError(f"`{kind}:` needs an id")
    return f"{kind.lower()}:{id}"


Who = Annotated[frozenset[str], BeforeValidator(_names)]
