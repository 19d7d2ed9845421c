"""Sets up trials of a gateway's creature, or of a change to it, paid for from `total`."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from dataclasses import replace
from functools import partial

from kt_engine.config.hints import nearest
from kt_engine.creature.creature import Creature
from kt_engine.errors import ConfigError
from kt_engine.library.evals.runner import TrialBudget, TrialRunner, trial_runner
from kt_engine.library.evals.trial import TrialError
from kt_engine.models.catalog import Models
from kt_engine.models.messages import Usage
from kt_engine.models.metering import metered_by
from kt_gateway.chat.owners import is_for_owner
from kt_gateway.chat.rooms.tool import with_room_tool
from kt_gateway.core.budgets.budgets import TOTAL
from kt_gateway.core.services import Services
from kt_gateway.db.replays import Change
from kt_gateway.review.editing.drafts import Drafts


class TotalBudget(TrialBudget):
    """No person or chat is charged for a trial, and no one is exempt from the cap."""

    def __init__(self, services: Services) -> None:
        self._services = services

    async def require_funds(self) -> None:
        if used_up := await self.exceeded_by(0, 0):
            raise TrialError(f"{used_up} is used up. Raise it, or wait for it to be renewed")

    async def exceeded_by(self, tokens: int, usd: float) -> str | None:
        """Names the cap that so much more would reach, if there is one."""
        budgets = self._services.budgets
        spent = (await budgets.spending.of([TOTAL], budgets.now.date()))[TOTAL]
        for cap in self._services.settings.budgets.caps("total"):
            if spent.against(cap) + (tokens if cap.unit == "tokens" else usd) >= cap.amount:
                return f"budgets.total.{cap.unit}_per_{cap.period}"
        return None

    async def charge(self, usage: Usage) -> None:
        budgets, database = self._services.budgets, self._services.store.database
        if usage.total_tokens or usage.usd:
            await database.commit(budgets.spending.add([TOTAL], budgets.now.date(), usage))


async def load_changed(services: Services, name: str, change: Change, models: Models) -> Creature:
    config = services.config
    draft = await Drafts(services).require(name) if change.draft else None
    if not (draft or change.folder or name in config.creatures):
        raise ConfigError(f"there is no creature `{name}`. {nearest(name, config.creatures)}")
    alone = replace(config, creatures={name: change.folder or config.creatures.get(name, "")})

    def load() -> dict[str, Creature]:
        with draft.applied(config) if draft else nullcontext(alone) as changed:
            return services.load_creatures(changed, models, llm=change.llm)

    creature = with_room_tool(await asyncio.to_thread(load), services.router, {})[name]
    if reader := creature.tools.get("read_chat"):  # It would need the bot's own sign-in.
        tools = {**creature.tools, reader.name: replace(reader, read_only=False)}
        return replace(creature, tools=tools)
    return creature


@asynccontextmanager
async def open_trials(services: Services, name: str, change: Change) -> AsyncIterator[TrialRunner]:
    """Raises `ConfigError` if the changed creature cannot be loaded."""
    models = Models(services.config.models, services.store.clock)
    try:
        creature = await load_changed(services, name, change, models)
        budget = TotalBudget(services)
        with metered_by(services.budgets.meter(None)):  # New documents may be embedded.
            async with trial_runner(creature, models, services.store, budget) as runner:
                yield replace(runner, is_for_owner=partial(is_for_owner, services))
    finally:
        await models.close()
