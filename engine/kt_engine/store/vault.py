"""Secrets at rest. Each value is encrypted with a key that the database never sees.

A value that the key does not open counts as absent, so losing the key loses only the secrets.
"""

import hashlib
import json
import logging
import os
from base64 import b64decode, b64encode
from collections.abc import Callable
from dataclasses import astuple, dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from kt_engine.store.database import GuardError, Statement, Value
from kt_engine.store.store import Store

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

log = logging.getLogger(__name__)

_NONCE_BYTES = 12
_THAT_ONE = "owner = ? AND service = ? AND kind = ? AND name = ? AND retired_at = ?"
_INSERT = "INSERT INTO vault VALUES (?, ?, ?, ?, 0, ?, ?)"
_REPLACE = (
    " ON CONFLICT (owner, service, kind, name, retired_at)"
    " DO UPDATE SET ciphertext = excluded.ciphertext, expires_at = excluded.expires_at"
)


@dataclass(frozen=True, slots=True)
class VaultKey:
    """Names a value. It is stored in clear, and the value opens under no other name."""

    owner: str
    service: str
    kind: str
    name: str = ""


@dataclass(frozen=True, slots=True)
class VaultEntry:
    key: VaultKey
    value: str | None
    """None only for a retired entry that cannot be opened."""
    retired_at: float


def retire(store: Store, owner: str, service: str | None = None) -> Statement:
    """Puts an owner's values out of use. They stay until the host has revoked and deleted them."""
    return Statement(
        "UPDATE vault SET retired_at = ?"
        " WHERE owner = ? AND service = COALESCE(?, service) AND retired_at = 0",
        [store.clock.now(), owner, service],
        on_commit=lambda _: store.wakeups.tables["vault"].set(),
    )


def prune_vault(now: float) -> Statement:
    return Statement("DELETE FROM vault WHERE expires_at < ?", [now])


class Vault:
    """Reads and writes encrypted values. `secret` is called once, when it is first needed."""

    def __init__(self, store: Store, secret: Callable[[], str]) -> None:
        self.has_retired = store.wakeups.tables["vault"]
        self._database = store.database
        self._now = store.clock.now
        self._secret = secret
        self._has_warned = False

    async def get(self, key: VaultKey) -> str | None:
        return (await self._read(key))[1]

    async def compare_and_set(
        self, key: VaultKey, expected: str | None, value: str | None, seconds: float | None = None
    ) -> bool:
        """Stores the value, or deletes it for None, if `get` would return `expected`."""
        ciphertext, current = await self._read(key)
        if current != expected:
            return False
        batch = []
        if ciphertext is not None:
            sql = f"DELETE FROM vault WHERE {_THAT_ONE} AND ciphertext = ?"
            batch.append(Statement(sql, [*astuple(key), 0.0, ciphertext], guard=True))
        if value is not None:
            sql = f"{_INSERT} ON CONFLICT DO NOTHING"
            batch.append(Statement(sql, self._row(key, value, seconds), guard=True))
        try:
            await self._database.commit(*batch)
        except GuardError:
            return False
        return True

    def put(self, key: VaultKey, value: str, seconds: float | None = None) -> Statement:
        return Statement(_INSERT + _REPLACE, self._row(key, value, seconds))

    def delete(self, key: VaultKey, retired_at: float = 0.0) -> Statement:
        return Statement(f"DELETE FROM vault WHERE {_THAT_ONE}", [*astuple(key), retired_at])

    async def find(
        self, kind: str, *, owner: str | None = None, name: str | None = None
    ) -> dict[VaultKey, str]:
        given = {"kind": kind, "owner": owner, "name": name}
        wanted = {column: value for column, value in given.items() if value is not None}
        condition = "".join(f"{column} = ? AND " for column in wanted)
        in_use = "retired_at = 0 AND (expires_at IS NULL OR expires_at > ?)"
        entries = await self._select(condition + in_use, *wanted.values(), self._now())
        return {entry.key: entry.value for entry in entries if entry.value is not None}

    async def owners(self) -> list[str]:
        rows = await self._database.query("SELECT DISTINCT owner FROM vault WHERE retired_at = 0")
        return [owner for (owner,) in rows]

    async def retired(self) -> list[VaultEntry]:
        return await self._select("retired_at > 0")

    async def _select(self, condition: str, *values: Value) -> list[VaultEntry]:
        rows = await self._database.query(
            "SELECT owner, service, kind, name, ciphertext, retired_at FROM vault"
            f" WHERE {condition} ORDER BY owner, service",
            *values,
        )
        keyed = ((VaultKey(*row[:4]), row[4], row[5]) for row in rows)
        return [VaultEntry(key, self.decrypt(key, text), at) for key, text, at in keyed]

    async def _read(self, key: VaultKey) -> tuple[str | None, str | None]:
        """Returns what is stored, and its value if that has not expired and can be opened."""
        sql = f"SELECT ciphertext, expires_at FROM vault WHERE {_THAT_ONE}"
        for ciphertext, expires_at in await self._database.query(sql, *astuple(key), 0.0):
            has_expired = expires_at is not None and expires_at <= self._now()
            return ciphertext, None if has_expired else self.decrypt(key, ciphertext)
        return None, None

    def _row(self, key: VaultKey, value: str, seconds: float | None) -> list[Value]:
        expires_at = None if seconds is None else self._now() + seconds
        return [*astuple(key), self.encrypt(key, value), expires_at]

    def encrypt(self, key: VaultKey, value: str) -> str:
        """This and `decrypt` also serve for a value that is kept in another table."""
        nonce = os.urandom(_NONCE_BYTES)
        ciphertext = nonce + self._cipher.encrypt(nonce, value.encode(), _associated_data(key))
        return b64encode(ciphertext).decode()

    def decrypt(self, key: VaultKey, ciphertext: str) -> str | None:
        from cryptography.exceptions import InvalidTag

        try:
            data = b64decode(ciphertext)
            nonce, rest = data[:_NONCE_BYTES], data[_NONCE_BYTES:]
            return self._cipher.decrypt(nonce, rest, _associated_data(key)).decode()
        except (InvalidTag, ValueError):
            if not self._has_warned:
                self._has_warned = True
                log.warning("Some credentials were stored under another key, and are ignored")
            return None

    @cached_property
    def _cipher(self) -> "AESGCM":
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        return AESGCM(hashlib.sha256(self._secret().encode()).digest())


def _associated_data(key: VaultKey) -> bytes:
    return json.dumps(astuple(key)).encode()
