"""One creature with one session, for use from Python."""

import asyncio
import os
from collections.abc import AsyncGenerator, Iterable, Mapping, Sequence
from contextlib import aclosing
from pathlib import Path
from typing import Self

from kt_engine.creature.creature import Creature
from kt_engine.creature.load import load_creature
from kt_engine.engine import Engine
from kt_engine.errors import AgentNotRunningError, TurnError, TurnTimeoutError
from kt_engine.models.catalog import Models, models_from_environment
from kt_engine.models.messages import Image
from kt_engine.models.model import Model
from kt_engine.models.settings import ModelSettings
from kt_engine.results import StreamEvent, TurnEnded, TurnResult
from kt_engine.run import Run
from kt_engine.session.inputs import Message, Stop
from kt_engine.session.parties import Audience, Principal, PrincipalId, SessionId
from kt_engine.store.sessions import new_session_id
from kt_engine.store.sqlite import Sqlite
from kt_engine.store.store import Store
from kt_engine.tools.function import Function
from kt_engine.tools.tool import Tool
from kt_engine.turn.host import Host

_AUDIENCE = Audience("service", "library")
_CALLER = Principal("caller", PrincipalId("python"))


class Agent:
    def __init__(self, creature: Creature, models: Models, pwd: Path, file: Path | None) -> None:
        """Use `build`."""
        self.creature = creature
        self._models = models
        self._host = Host("library", workspace=lambda _: pwd)
        self._file = file
        self._engine: Engine | None = None
        self._session = new_session_id()
        self._runs: set[Run] = set()

    @classmethod
    async def build(
        cls,
        config: str | Path,
        *,
        llm: str | Model | None = None,
        models: Mapping[str, ModelSettings] | None = None,
        tools: Iterable[Tool | Function] = (),
        pwd: str | Path | None = None,
        session: str | Path | None = None,
    ) -> Self:
        """Load a creature from a folder, a file or `@package/path`.

        `llm` is a model, or a name from `models`, which by default come from the environment.
        With `session`, the conversation is kept in that file, and goes on where it left off.
        """
        if models is None:
            models = models_from_environment(os.environ) if llm in (None, "default") else {}
        catalog = Models(models)
        folder = Path(pwd or Path.cwd())
        creature = load_creature(config, catalog, llm=llm, tools=tools, pwd=folder)
        catalog.check()
        if isinstance(creature.model, str):
            await asyncio.to_thread(catalog.get, creature.model)  # importing an SDK takes a while
        return cls(creature, catalog, folder, Path(session) if session else None)

    @property
    def is_running(self) -> bool:
        return self._engine is not None

    async def start(self) -> None:
        if self._engine:
            return
        store = await Store.open(await Sqlite.open(self._file))
        self._session = await self._find_session(store)
        self._engine = Engine(store, {self.creature.name: self.creature}, self._models, self._host)
        await self._engine.recover()

    async def stop(self) -> None:
        """Stop whatever is running or queued, and release the session and the model."""
        if not (engine := self._engine):
            return
        await self.interrupt()
        self._engine = None
        await engine.runner.drain(5)
        for run in self._runs:
            run.abandon()
        await self._models.close()
        await engine.store.database.close()

    async def __aenter__(self) -> Self:
        await self.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.stop()

    async def interrupt(self) -> None:
        """Stop the running turn, and all that are queued."""
        await self._running().send(self._session, Stop(quiet=True))

    async def run(
        self,
        content: str,
        *,
        images: Sequence[Image] = (),
        timeout: float | None = None,
        raise_on_error: bool = True,
    ) -> TurnResult:
        """Take one turn. Calls that overlap queue up, and each gets its own answer."""
        async with aclosing(self.run_stream(content, images=images, timeout=timeout)) as events:
            [result] = [event.result async for event in events if isinstance(event, TurnEnded)]
        if raise_on_error and result.status == "timeout":
            raise TurnTimeoutError(result.error)
        if raise_on_error and result.status == "error":
            raise TurnError(result.error)
        return result

    async def run_stream(
        self, content: str, *, images: Sequence[Image] = (), timeout: float | None = None
    ) -> AsyncGenerator[StreamEvent, None]:
        """Take one turn as it happens. `TurnEnded` comes last; leaving before it stops the turn."""
        engine = self._running()
        if not content and not images:
            raise ValueError("there is nothing to answer: give some text or an image")
        run = Run(timeout)
        message = Message(content, _CALLER, ref=run.ref, steers=False, images=tuple(images))
        self._runs.add(run)
        with engine.subscribed(run.notice):
            try:
                await engine.send(self._session, message)
                while event := await run.next_event():
                    yield event
            finally:
                if run.end is None and self._engine is engine:
                    await engine.send(self._session, Stop(ref=run.ref, quiet=True))
                    await run.wound_up()
                self._runs.discard(run)
        yield TurnEnded(run.result())

    def _running(self) -> Engine:
        if self._engine is None:
            raise AgentNotRunningError("start the agent first: `async with agent:` does so")
        return self._engine

    async def _find_session(self, store: Store) -> SessionId:
        name = self.creature.name
        if found := await store.sessions.of_audience(_AUDIENCE, name, limit=1):
            return found[0].id
        session = new_session_id()
        await store.database.commit(store.sessions.create(session, name, "library", _AUDIENCE))
        return session
