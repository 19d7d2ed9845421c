"""What the bot's device must remember, kept as the account's cursors."""

import asyncio
import hashlib
import json
from base64 import urlsafe_b64encode
from collections.abc import Mapping
from datetime import datetime
from typing import Any, Self

from cryptography.fernet import Fernet
from nio import crypto

import kt_adapters as ka
from kt_adapters.matrix.settings import MatrixSettings


class Store:
    """Values that only the account's token or password opens, so a backup gives none away."""

    def __init__(
        self, settings: MatrixSettings, cursors: Mapping[str, str], sink: ka.Sink | None
    ) -> None:
        secret, salt = settings.secret.encode(), settings.user.encode()
        key = hashlib.scrypt(secret, salt=salt, n=2**14, r=8, p=1, dklen=40)
        self._cipher, self._prefix = Fernet(urlsafe_b64encode(key[:32])), f"{key[32:].hex()} "
        self._sink = sink
        self._saving = asyncio.Lock()
        self._unsaved: set[str] = set()
        self.values: dict[str, Any] = {
            name.removeprefix(self._prefix): json.loads(self._cipher.decrypt(text))
            for name, text in cursors.items()
            if name.startswith(self._prefix)
        }

    @classmethod
    async def load(cls, setup: ka.Setup[MatrixSettings], sink: ka.Sink | None = None) -> Self:
        """With no sink it is a copy to read, which cannot be saved."""
        return await asyncio.to_thread(cls, setup.settings, await (sink or setup).cursors(), sink)

    def put(self, name: str, value: object) -> None:
        if value != self.values.get(name):
            self.values[name] = value
            self._unsaved.add(name)

    async def save(self, *cursors: ka.Cursor) -> None:
        """Commits all that has been put, together with the cursors."""
        assert self._sink
        async with self._saving:
            texts = {name: json.dumps(self.values[name]).encode() for name in self._unsaved}
            rows = [
                ka.Cursor(self._prefix + name, self._cipher.encrypt(text).decode())
                for name, text in texts.items()
            ]
            self._unsaved = set()
            try:
                if rows or cursors:
                    await self._sink.advance(*rows, *cursors)
            except BaseException:
                self._unsaved.update(texts)
                raise


class KeyStore:
    """The store that nio's Olm machine calls. People's devices are asked for anew, and trusted."""

    def __init__(self, store: Store, device: str) -> None:
        self._store, self._device = store, device

    def load_account(self) -> crypto.OlmAccount | None:
        pickle = self._store.values.get(f"account {self._device}")
        return crypto.OlmAccount.from_pickle(pickle.encode()) if pickle else None

    def save_account(self, account: crypto.OlmAccount) -> None:
        self._store.put(f"account {self._device}", account.pickle().decode())

    def load_sessions(self) -> crypto.SessionStore:
        sessions = crypto.SessionStore()
        for key, pickle, *times in self._all(f"olm {self._device} "):
            made, used = map(datetime.fromisoformat, times)
            sessions.add(key, crypto.Session.from_pickle(pickle.encode(), made, use_time=used))
        return sessions

    def save_session(self, key: str, session: crypto.Session) -> None:
        value = [key, session.pickle().decode(), str(session.creation_time), str(session.use_time)]
        self._store.put(f"olm {self._device} {session.id}", value)

    def load_inbound_group_sessions(self) -> crypto.GroupSessionStore:
        sessions = crypto.GroupSessionStore()
        for pickle, *origin in self._all("megolm "):
            sessions.add(crypto.InboundGroupSession.from_pickle(pickle.encode(), *origin))
        return sessions

    def save_inbound_group_session(self, session: crypto.InboundGroupSession) -> None:
        """The first copy stays, since a later one may open fewer messages."""
        if (name := f"megolm {session.sender_key} {session.id}") not in self._store.values:
            origin = session.ed25519, session.sender_key, session.room_id
            self._store.put(name, [session.pickle().decode(), *origin])

    def _all(self, prefix: str) -> list[Any]:
        return [value for name, value in self._store.values.items() if name.startswith(prefix)]

    load_device_keys, load_outgoing_key_requests = crypto.DeviceStore, dict
    is_device_ignored = staticmethod(lambda device: True)
    is_device_verified = is_device_blacklisted = save_device_keys = staticmethod(lambda _: False)
