"""Browsers that are signed in, and members' API tokens. Only digests of their secrets are kept."""

import secrets
from dataclasses import dataclass
from typing import Literal

from kt_adapters import UserId
from kt_engine.errors import InvalidRequestError
from kt_engine.store.database import Statement
from kt_engine.store.store import Store
from kt_gateway.members.passwords import digest

BROWSER_SECONDS = 365 * 86400
TOKEN_PREFIX = "ktm_"
UNLOCKED_MINUTES = 15
_MOST = 50

Kind = Literal["browser", "token"]

_SELECT = "SELECT id, user_id, kind, label, host, created_at, unlocked_until FROM sign_ins"
_IN_FORCE = "(expires_at IS NULL OR expires_at > ?)"


@dataclass(frozen=True, slots=True)
class SignIn:
    id: str
    user: UserId
    kind: Kind
    label: str
    host: str
    created_at: float
    unlocked_until: float
    """Until when the admin password counts as given."""


class SignIns:
    """A cookie's digest is keyed with the host token, so changing that signs every browser out."""

    def __init__(self, store: Store) -> None:
        self._database = store.database
        self._now = store.clock.now

    async def add_browser(
        self, user: UserId, label: str, host: str, host_token: str, *guards: Statement
    ) -> str:
        """Returns the cookie. The oldest of too many browsers is signed out."""
        secret, expiry = secrets.token_urlsafe(32), self._now() + BROWSER_SECONDS
        surplus = (await self.of(user, "browser"))[_MOST - 1 :]
        await self._database.commit(
            *guards,
            *(Statement("DELETE FROM sign_ins WHERE id = ?", [old.id]) for old in surplus),
            Statement("DELETE FROM sign_ins WHERE expires_at <= ?", [self._now()]),
            self._insert(user, "browser", label, host, expiry, digest(secret, host_token)),
        )
        return secret

    async def add_token(self, user: UserId, label: str) -> str:
        label = " ".join(label.split())
        if not (0 < len(label) <= 60 and label.isprintable()):
            raise InvalidRequestError("say what the token is for, in up to 60 characters")
        if len(await self.of(user, "token")) >= _MOST:
            raise InvalidRequestError(f"there are {_MOST} tokens already. Revoke one first")
        secret = TOKEN_PREFIX + secrets.token_urlsafe(32)
        await self._database.commit(self._insert(user, "token", label, "", None, digest(secret)))
        return secret

    async def by_cookie(self, secret: str, host_token: str) -> SignIn | None:
        return await self._find("browser", digest(secret, host_token))

    async def by_token(self, secret: str) -> SignIn | None:
        return await self._find("token", digest(secret))

    async def of(self, user: UserId, kind: Kind) -> list[SignIn]:
        """The newest first."""
        sql = f"{_SELECT} WHERE user_id = ? AND kind = ? AND {_IN_FORCE} ORDER BY created_at DESC"
        return [SignIn(*row) for row in await self._database.query(sql, user, kind, self._now())]

    async def revoke(self, user: UserId, id: str) -> bool:
        sql = "DELETE FROM sign_ins WHERE user_id = ? AND id = ? RETURNING id"
        [revoked] = await self._database.commit(Statement(sql, [user, id]))
        return bool(revoked)

    async def unlock(self, id: str) -> None:
        sql = "UPDATE sign_ins SET unlocked_until = ? WHERE id = ?"
        await self._database.commit(Statement(sql, [self._now() + UNLOCKED_MINUTES * 60, id]))

    async def _find(self, kind: Kind, wanted: str) -> SignIn | None:
        sql = f"{_SELECT} WHERE digest = ? AND kind = ? AND {_IN_FORCE}"
        rows = await self._database.query(sql, wanted, kind, self._now())
        return SignIn(*rows[0]) if rows else None

    def _insert(
        self, user: UserId, kind: Kind, label: str, host: str, expiry: float | None, stored: str
    ) -> Statement:
        return Statement(
            "INSERT INTO sign_ins VALUES (?, ?, ?, ?, ?, ?, 0, ?, ?)",
            [secrets.token_hex(4), user, kind, label, host, self._now(), expiry, stored],
        )
