"""The user's sign-ins, in a vault of their own that all their projects and processes share."""

import asyncio
import secrets
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from filelock import AsyncFileLock
from pydantic import TypeAdapter

from kt_engine.errors import StoreError
from kt_engine.models.model import Fault, ModelError
from kt_engine.models.saved import logins_folder
from kt_engine.runtime.subscriptions import SERVICES
from kt_engine.runtime.subscriptions.service import Login
from kt_engine.store.sqlite import Sqlite
from kt_engine.store.store import Store
from kt_engine.store.vault import Vault, VaultKey
from kt_engine.util.atomic_write import write_whole
from kt_engine.util.text import keep_secret

_LOGIN = TypeAdapter(Login)
_MARGIN_SECONDS = 300
_reads: dict[tuple[asyncio.AbstractEventLoop, str, Login | None], asyncio.Task[Login]] = {}
"""Those under way. Calls that overlap share one, and do not queue for the vault's lock."""


async def save(service: str, login: Login | None) -> bool:
    """None deletes it. Returns whether there was one before."""
    async with _locked_vault() as vault:
        before = await vault.get(_key(service))
        await vault.compare_and_set(_key(service), before, _written(login) if login else None)
    return before is not None


async def is_signed_in(service: str) -> bool:
    if not logins_folder().exists():
        return False
    async with _locked_vault() as vault:
        return await vault.get(_key(service)) is not None


async def current(service: str, rejected: Login | None = None) -> Login:
    """A sign-in that is good now, and is not the rejected one. Raises `ModelError`."""
    if (key := (asyncio.get_running_loop(), service, rejected)) not in _reads:
        _reads[key] = asyncio.create_task(_current(service, rejected))
        _reads[key].add_done_callback(lambda _: _reads.pop(key))
    # A refresh token works once, so a turn that is stopped must still store the next.
    return await asyncio.shield(_reads[key])


async def _current(service: str, rejected: Login | None) -> Login:
    fix = f"Run `kt login {service}`"
    async with _locked_vault() as vault:
        if not (stored := await vault.get(_key(service))):
            raise ModelError(Fault.AUTH, f"no one is signed in. {fix}")
        login = _kept_secret(_LOGIN.validate_json(stored))
        if login != rejected and time.time() < login.expires_at - _MARGIN_SECONDS:
            return login
        try:
            login = _kept_secret(await SERVICES[service](login.server).refresh(login))
        except ModelError as error:
            if error.fault not in (Fault.AUTH, Fault.REJECTED):
                raise
            raise ModelError(Fault.AUTH, f"the sign-in has ended ({error}). {fix}") from None
        await vault.compare_and_set(_key(service), stored, _written(login))
        return login


@asynccontextmanager
async def _locked_vault() -> AsyncIterator[Vault]:
    """One holder at a time has it, and the system releases the lock if that one dies."""
    folder = logins_folder()
    try:
        folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.mkdir(mode=0o700, exist_ok=True)
        async with AsyncFileLock(folder / "lock", run_in_executor=False):
            if not (key := folder / "key").exists():
                write_whole(key, secrets.token_hex(32).encode())
            store = await Store.open(await Sqlite.open(folder / "vault.db"))
            try:
                yield Vault(store, key.read_text)
            finally:
                await store.database.close()
    except OSError as error:
        raise StoreError(f"cannot use {folder}: {error.strerror}") from None


def _key(service: str) -> VaultKey:
    return VaultKey("(user)", service, "login")


def _written(login: Login) -> str:
    return _LOGIN.dump_json(login).decode()


def _kept_secret(login: Login) -> Login:
    keep_secret(login.access_token)
    keep_secret(login.refresh_token)
    return login
