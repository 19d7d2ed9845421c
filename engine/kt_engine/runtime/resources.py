"""Starts and stops what creatures need in order to take turns."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from contextlib import AsyncExitStack, asynccontextmanager

from kt_engine.creature.creature import Creature
from kt_engine.creature.plugins import Plugins
from kt_engine.models.catalog import Models


@asynccontextmanager
async def equipped(
    creatures: Iterable[Creature], models: Models, loaded: Iterable[object] = ()
) -> AsyncIterator[None]:
    """Plugins among `loaded` are left to whoever loaded them."""
    family = [kin for creature in creatures for kin in creature.family()]
    toolsets = {id(group): group for creature in family for group in creature.toolsets}
    members, theirs = {id(p): p for c in family for p in c.plugins.members}, set(map(id, loaded))
    plugins = Plugins([plugin for key, plugin in members.items() if key not in theirs])
    async with AsyncExitStack() as stack:
        for name in {name for creature in family for name in creature.model_names}:
            models.get(name)  # so that no first message waits for an SDK to load
        for group in toolsets.values():
            stack.push_async_callback(group.stop)
        await asyncio.gather(*(group.start() for group in toolsets.values()))
        await plugins.notify("on_load")
        stack.push_async_callback(plugins.notify, "on_unload")
        yield
