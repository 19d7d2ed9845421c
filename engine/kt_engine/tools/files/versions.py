"""Keeps track of what a session has seen of each file, from one call to the next."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import PurePath
from weakref import WeakValueDictionary

from kt_engine.session.parties import SessionId
from kt_engine.store.file_versions import FileVersions
from kt_engine.tools.files.scope import FileScope
from kt_engine.tools.tool import ToolContext

_locks: WeakValueDictionary[SessionId, asyncio.Lock] = WeakValueDictionary()


@asynccontextmanager
async def tracking(context: ToolContext) -> AsyncIterator[ToolContext]:
    """Gives a file tool's call the session's versions, and stores those that it changes.

    A session's calls take turns, or one would take another's edit for a stranger's.
    """
    stored = FileVersions(context.engine.store.database, context.session)
    async with _locks.setdefault(context.session, asyncio.Lock()):
        before = await stored.read()
        seen = dict(before)
        yield replace(context, engine=replace(context.engine, file_versions=seen))
        await stored.save(dict(seen.items() - before.items()))


@asynccontextmanager
async def own_changes(context: ToolContext, scope: FileScope, code: str) -> AsyncIterator[None]:
    """Counts what a command does to the files that it names as the session's own edit.

    Nothing tells us who changed a file while a command ran. So a change to any other file, or one
    that another session knows of, is left to be read first.
    """
    stored = FileVersions(context.engine.store.database, context.session)

    async def on_disk(paths: list[str]) -> dict[str, str]:
        return await asyncio.to_thread(lambda: {path: scope.version(path) for path in paths})

    seen = await stored.read()
    before = await on_disk([path for path in seen if PurePath(path).name in code])
    yield
    after = await on_disk([path for path in before if before[path] == seen[path]])
    for path, version in after.items():
        if version != seen[path] and not await stored.is_known_to_another(path, version):
            async with _locks.setdefault(context.session, asyncio.Lock()):
                await stored.save({path: version})
