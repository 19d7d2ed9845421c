"""Takes up a changed config or creature without a restart."""

import asyncio
import logging
from collections.abc import Mapping
from contextlib import suppress
from operator import attrgetter
from pathlib import Path
from pkgutil import resolve_name

from kt_engine.config.files import Stamp, noting_files, stamp_of
from kt_engine.creature.creature import Creature
from kt_engine.errors import KTError, StoreError
from kt_engine.library.building import skipped_by
from kt_engine.loader.own_code import forget_own_code
from kt_engine.models.catalog import Models
from kt_engine.util.text import redact
from kt_gateway.app.accounts import AccountConnections, open_accounts
from kt_gateway.app.checking import check
from kt_gateway.app.creatures import router_for
from kt_gateway.app.wiring import reconfigure
from kt_gateway.chat.rooms.tool import with_room_tool
from kt_gateway.config.environment import dotenv_kept_on_failure
from kt_gateway.config.load import Config, load_config
from kt_gateway.config.schema import WEB
from kt_gateway.core.account import Account
from kt_gateway.core.outages.releaser import wake_delayed
from kt_gateway.core.services import Services
from kt_gateway.db.health import (
    RefusedConfig,
    add_refused_config,
    clear_refused_configs,
    health_changed,
    read_refused_configs,
)
from kt_gateway.db.schedules import ScheduleTable
from kt_gateway.review.editing.versions import keep_live_versions

log = logging.getLogger(__name__)

_POLL_SECONDS = 1
_SETTLE_SECONDS = 0.3
_HTTP_KEYS = ("host", "port", "hooks", "token", "public_url", "mcp", "metrics_token")
_NEED_A_RESTART = ["data_dir", "cluster", "turns.max_concurrent"]
_NEED_A_RESTART += [f"http.{key}" for key in _HTTP_KEYS]


class Reloader:
    """Reloads when asked or when a file changes, and keeps the old config if the new one fails."""

    def __init__(
        self,
        services: Services,
        connections: AccountConnections | None,
        files: Mapping[Path, Stamp],
    ) -> None:
        self._services = services
        self._connections = connections
        self._files = dict(files)
        self._refused: RefusedConfig | None = None
        self._asked = asyncio.Event()
        self._started = asyncio.Event()
        self._one_at_a_time = asyncio.Lock()

    def ask(self) -> None:
        self._asked.set()

    async def watch(self) -> None:
        """Reload on each request or edit, until cancelled."""
        clock = self._services.store.clock
        await self._note_outcome(None)
        self._started.set()
        while True:
            await clock.wait(self._asked, _POLL_SECONDS)
            if not self._asked.is_set():
                watching = self._services.settings.watch_files
                if not watching or (seen := self._stamps()) == self._files:
                    async with self._one_at_a_time:
                        await self._store_refusal()
                    continue
                await clock.sleep(_SETTLE_SECONDS)
                if seen != self._stamps():  # an editor is still writing
                    continue
                if self._one_at_a_time.locked() or seen == self._files:  # as after a publish
                    continue
            self._asked.clear()
            await self.reload()

    async def reload(self) -> str | None:
        """Returns why the old config is kept, if it is."""
        await self._started.wait()  # Studio is served, and can publish, before all else has begun.
        async with self._one_at_a_time:
            with noting_files() as files:
                problem = await self._attempt()
            # After a failure, the mending may be in a file that this attempt never got to.
            self._files = (self._stamps() if problem else {}) | files
            await self._note_outcome(problem)
        if problem:
            log.error("The config was not reloaded, so the old one stays: %s", problem)
        return problem

    async def check(self) -> None:
        """Raises what a reload would now fail with, and changes nothing."""
        async with self._one_at_a_time:
            with dotenv_kept_on_failure():
                *_, models = await asyncio.to_thread(self._load)
        await models.close()

    async def _note_outcome(self, problem: str | None) -> None:
        """Replaces what is stored of earlier refusals."""
        store, reason = self._services.store, (problem or "")[:1500]
        self._refused = RefusedConfig(reason, store.clock.now()) if reason else None
        with suppress(StoreError):
            await store.database.commit(clear_refused_configs(but=reason))
        await self._store_refusal()
        health_changed(store).set()

    async def _store_refusal(self) -> None:
        """This is repeated while it lasts, since another node's start or reload clears it."""
        if not (refused := self._refused):
            return
        database = self._services.store.database
        with suppress(StoreError):
            if all(each.reason != refused.reason for each in await read_refused_configs(database)):
                await database.commit(add_refused_config(refused))

    def _stamps(self) -> dict[Path, Stamp]:
        return {path: stamp_of(path) for path in self._files}

    async def _attempt(self) -> str | None:
        try:
            with dotenv_kept_on_failure():
                await self._take_up(*await asyncio.to_thread(self._load))
        except Exception as error:
            if not isinstance(error, KTError):
                log.exception("Reloading broke")
            return redact(str(error) or repr(error))
        return None

    def _load(self) -> tuple[Config, dict[str, Creature], Models]:
        """This runs in a thread, since it may import an SDK."""
        old = self._services.config
        config = load_config(old.file)
        for key in _NEED_A_RESTART:
            if attrgetter(key)(config.settings) != attrgetter(key)(old.settings):
                raise config.document.error(tuple(key.split(".")), "changing this takes a restart")
        forget_own_code()
        models = Models(config.models, self._services.store.clock)
        accounts = self._services.accounts
        creatures = with_room_tool(check(config, models, accounts), router_for(config), accounts)
        in_use = [kin for own in creatures.values() for kin in own.family()]
        for name in {name for kin in in_use for name in kin.model_names}:
            models.get(name)
        for account in config.accounts.values():
            resolve_name(account.spec.load)
        return config, creatures, models

    async def _take_up(
        self, config: Config, creatures: dict[str, Creature], models: Models
    ) -> None:
        services, browser = self._services, self._services.accounts[WEB].adapter
        async with services.engine.renewing(creatures, models) as renew:
            fresh = await open_accounts(config, creatures, services.store.database, browser)
            # From here to the next wait, all changes at once.
            renew(reconfigure(services, config, creatures))
            changed = self._swap(fresh)
            services.reloaded.set()
            services.reloaded = asyncio.Event()
            ScheduleTable(services.store).changed.set()
            services.runs.starter.recover()
            for name, old in changed.items():
                if self._connections:
                    await self._connections.replace(name, services.accounts.get(name))
                elif old:
                    await old.adapter.close()
        with suppress(StoreError):  # the new config is in force all the same
            waiting = await services.store.waits.resuming_all()
            await services.store.database.commit(services.outages.table.retry_all_now(), *waiting)
            await services.dispatcher.recover()  # which fails the replies of a removed account
        await wake_delayed(services.outages, services.engine)
        await keep_live_versions(services)
        log.info("Reloaded%s", f", and reconnected {', '.join(changed)}" if changed else "")
        for warning in (*config.warnings, *skipped_by(*creatures.values())):
            log.warning("%s", warning)

    def _swap(self, fresh: dict[str, Account]) -> dict[str, Account | None]:
        """Returns the accounts whose connections must change, each as it was."""
        accounts, changed = self._services.accounts, {}
        for name in [*(accounts | fresh)]:
            old, new = accounts.get(name), fresh.get(name)
            if old and new and old.built_from == new.built_from and old.health.state != "stopped":
                old.policy, old.roles = new.policy, new.roles
                continue
            changed[name] = old
            if new:
                new.health.retry_at = 0  # someone has just tried to mend it
                accounts[name] = new
            else:
                del accounts[name]
        return changed
