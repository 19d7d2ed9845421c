"""The data folder: the database, the workspaces, the token, and the lock that `serve` holds."""

import hashlib
import os
import secrets
import socket
from base64 import b64encode
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from kt_engine.errors import ConfigError, KTError, StoreError
from kt_engine.session.parties import Audience
from kt_engine.store.migrate import migrate
from kt_engine.store.sqlite import Sqlite
from kt_engine.store.sqlite_trouble import DAMAGED, stray_log
from kt_engine.store.store import Store
from kt_engine.util.clock import Clock
from kt_engine.util.text import keep_secret

MIGRATIONS = Path(__file__).parent / "migrations"
_SHORTEST_KEY = 32


class AlreadyServingError(KTError):
    pass


def key_in_environment() -> str:
    key = os.environ.get("KT_CREDENTIALS_KEY", "").strip()
    if 0 < len(key) < _SHORTEST_KEY:
        raise ConfigError(
            f"KT_CREDENTIALS_KEY needs at least {_SHORTEST_KEY} random characters."
            " `openssl rand -hex 32` makes one"
        )
    keep_secret(key)
    return key


def this_process() -> str:
    return f"process {os.getpid()} on {socket.gethostname()}"


@dataclass(frozen=True, slots=True)
class DataFolder:
    path: Path

    @property
    def database(self) -> Path:
        return self.path / "gateway.db"

    @property
    def workspaces(self) -> Path:
        return self.path / "workspaces"

    @property
    def all_media(self) -> Path:
        return self.path / "media"

    @property
    def erasure_log(self) -> Path:
        return self.path / "erasures.jsonl"

    @property
    def secret_files(self) -> list[Path]:
        return [self.path / "token", self.path / "signing-secret"]

    @property
    def key_file(self) -> Path:
        """It is not among the `secret_files`, since those go into backups."""
        return self.path / "credentials-key"

    def workspace(self, audience: Audience) -> Path:
        name = hashlib.sha256(audience.id.encode()).hexdigest()[:20]
        return self.workspaces / f"{audience.kind}-{name}"

    def media(self, audience: Audience) -> Path:
        return self.all_media / self.workspace(audience).name

    def token(self) -> str:
        """The HTTP token of a config that gives none, made on first use."""
        return self._kept("token", secrets.token_urlsafe(32))

    def signing_secret(self) -> str:
        """The secret that signs POSTs to a URL, made on first use."""
        return self._kept("signing-secret", "whsec_" + b64encode(secrets.token_bytes(32)).decode())

    def credentials_key(self) -> str:
        """The key to the vault. Unless the environment gives it, it is made on first use."""
        return key_in_environment() or self._kept(self.key_file.name, secrets.token_hex(32))

    @asynccontextmanager
    async def store(self, clock: Clock | None = None) -> AsyncIterator[Store]:
        """Any number of processes may have it open."""
        self.create()
        await self._require_database()
        store = await Store.open(await Sqlite.open(self.database), clock)
        try:
            await migrate(store.database, "kt_gateway", MIGRATIONS)
            yield store
        finally:
            await store.database.close()

    @contextmanager
    def serving(self) -> Iterator[None]:
        """The system releases the lock when its holder dies, so none is ever stale."""
        self.create()
        try:
            held = self._lock().acquire(timeout=0.2)  # `status` takes it for an instant
        except Timeout:
            raise AlreadyServingError(
                f"another gateway ({self.server()}) is serving {self.path}."
                " Stop it, or give this one its own `data_dir`"
            ) from None
        with held:
            with suppress(OSError):  # a full disk is for the database to report
                (self.path / "serve.pid").write_text(this_process())
            yield

    def server(self) -> str | None:
        """Who is serving this folder, if anyone is."""
        if not Path(self._lock().lock_file).exists():  # trying it would create the folder
            return None
        try:
            with self._lock().acquire(blocking=False):
                return None
        except Timeout:
            note = self.path / "serve.pid"
            return note.read_text() if note.exists() else "just starting"

    async def _require_database(self) -> None:
        """A new one gets its name only once it has a header, so an empty one is always damage."""
        if not self.database.exists() and not stray_log(self.database):
            new = self.path / f"new-{secrets.token_hex(4)}.db"
            try:
                await (await Sqlite.open(new)).close()
                with suppress(OSError):  # another process was first, or this disk has no links
                    self.database.hardlink_to(new)
            finally:
                for file in self.path.glob(f"{new.name}*"):
                    file.unlink()
        elif self.database.exists() and not self.database.stat().st_size:
            raise StoreError(f"cannot open {self.database}: it is empty. {DAMAGED.fix}")

    def _kept(self, name: str, new: str) -> str:
        self.create()
        file = self.path / name
        secret = file.read_text().strip() if file.exists() else ""
        if not secret:
            try:
                with FileLock(self.path / "secrets.lock"):  # a cluster's nodes start together
                    file.touch(mode=0o600)
                    if not (secret := file.read_text().strip()):
                        file.write_text(secret := new)
            except OSError as error:
                raise StoreError(f"cannot write {file}: {error.strerror}") from None
        keep_secret(secret)
        return secret

    def _lock(self) -> FileLock:
        return FileLock(self.path / "serve.lock")

    def create(self) -> None:
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise StoreError(f"cannot use {self.path} as `data_dir`: {error.strerror}") from None
        if not os.access(self.path, os.W_OK):
            raise StoreError(f"cannot write to {self.path}. Mend its owner, or set `data_dir`")
