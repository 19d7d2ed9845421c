"""Counts each model call in the commit that logs it, and checks the caps before the next.

Sub-agents and summarisers carry the ref of the turn that began them, so they draw on its budgets.
"""

import json
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from kt_adapters import Place
from kt_engine.errors import Refusal
from kt_engine.models.messages import Usage
from kt_engine.models.metering import Meter
from kt_engine.session.events import Event, LogEntry, ModelAnswered, TurnFinished
from kt_engine.session.parties import Address, Principal
from kt_engine.session.turn import Turn
from kt_engine.store.database import Statement
from kt_engine.store.inbox import InputKey
from kt_engine.store.journal import Journal
from kt_engine.store.store import Store
from kt_gateway.config.budgets import BudgetSettings
from kt_gateway.config.schema import Settings
from kt_gateway.core.account import Account
from kt_gateway.core.budgets.reservations import Reservations
from kt_gateway.core.budgets.wording import REFUSAL, refusal
from kt_gateway.db.addresses import Origin, target_of
from kt_gateway.db.spending import BudgetKey, Spending

TOTAL = BudgetKey("total")

_QUIET_SECONDS = 3600  # after a notice in a room, where each further message would get another


@dataclass(frozen=True, slots=True)
class Payer:
    principal: Principal
    address: Address | None
    origin: Origin | None
    creature: str = ""

    @property
    def person(self) -> str | None:
        """The person who pays. There is none when a creature speaks unasked."""
        if self.origin and self.origin.run:
            return self.origin.run.payer
        unasked = self.origin and self.origin.unasked
        return self.principal.id if self.principal.kind == "person" and not unasked else None

    @property
    def budget_keys(self) -> list[BudgetKey]:
        """The budgets to charge. An alert skips its chat's, which people may have used up."""
        principal, run, budget_keys = self.principal, self.origin and self.origin.run, []
        if person := self.person:
            budget_keys.append(BudgetKey("per_user", person))
        if self.address and (person or principal.kind == "person"):
            target = target_of(self.address)
            chat = target.chat if isinstance(target, Place) else target
            budget_keys.append(BudgetKey("per_chat", f"{self.address.outlet}:{chat}"))
        if principal.kind == "schedule":
            holder = principal.id if run else f"trigger:{principal.name}"
            budget_keys.append(BudgetKey("per_schedule", holder))
        elif principal.kind == "webhook":
            budget_keys.append(BudgetKey("per_webhook", principal.id))
        return [*budget_keys, TOTAL]

    def capped(self, settings: BudgetSettings, accounts: Mapping[str, Account]) -> list[BudgetKey]:
        """The budgets that have caps which apply."""
        exempt = self.exempt_from(settings, accounts)
        return [key for key in self.budget_keys if settings.caps(key.scope) and key not in exempt]

    def exempt_from(
        self, settings: BudgetSettings, accounts: Mapping[str, Account]
    ) -> list[BudgetKey]:
        """Even an exempt person's schedules are capped."""
        account = accounts.get(self.address.outlet) if self.address else None
        if not (self.person and self.origin and account):
            return []
        exempt = account.policy.owners if settings.exempt is None else settings.exempt
        if not self.origin.standing.matches(exempt):
            return []
        kept = ("per_schedule", "total") if self.origin.run else ()
        return [key for key in self.budget_keys if key.scope not in kept]


class Budgets:
    """Records what each turn spends, and refuses calls over a cap."""

    def __init__(self, settings: Settings, store: Store, accounts: Mapping[str, Account]) -> None:
        self.spending = Spending(store.database)
        self.go_by(settings)
        self._store = store
        self._accounts = accounts
        self._reserved = Reservations(store.clock)

    def go_by(self, settings: Settings) -> None:
        self._settings = settings
        self._caps = settings.budgets

    @property
    def now(self) -> datetime:
        at = datetime.fromtimestamp(self._store.clock.now(), UTC)
        return at.astimezone(self._settings.timezone)

    def record(self, journal: Journal, entry: LogEntry) -> None:
        if usage := _usage_of(entry.event):
            session, event = journal.session.id, entry.event
            model = event.model_name or event.model if isinstance(event, ModelAnswered) else ""
            count = self._count(payer_of(journal), model, usage)
            self._reserved.correct(session, usage)
            journal.write(replace(count, on_commit=lambda _: self._reserved.release(session)))

    def meter(self, payer: Payer | None) -> Meter:
        """For calls that the log does not record. With no payer, they draw on the total alone."""
        return _Meter(self, payer)

    async def charge(self, payer: Payer | None, model: str, usage: Usage) -> None:
        await self._store.database.commit(self._count(payer, model, usage))

    def _count(self, payer: Payer | None, model: str, usage: Usage) -> Statement:
        keys, exempt = [TOTAL], set[BudgetKey]()
        if payer:
            keys = [*payer.budget_keys, BudgetKey("creature", payer.creature.split("/")[0])]
            # What exempt people spend still uses up the total, for everyone else.
            exempt = set(payer.exempt_from(self._caps, self._accounts)) - {TOTAL}
        keys += [BudgetKey("model", model)] if model else []
        return self.spending.add(keys, self.now.date(), usage, exempt)

    @asynccontextmanager
    async def admit(self, journal: Journal, prompt: Usage) -> AsyncIterator[None]:
        """Reserves a call's prompt, once that can be done without overdrawing a budget."""
        session, payer = journal.session.id, payer_of(journal)
        keys = payer.capped(self._caps, self._accounts)
        while keys and not await self._has_room(keys, journal.turn):
            await self._store.clock.wait(self._reserved.released, 1)
        with self._reserved.holding(session, keys, prompt):
            yield

    async def require_funds(self, payer: Payer | None, turn: Turn | None = None) -> None:
        """Raises `Refusal` if a budget is used up. Give the turn, if that is to end it."""
        if keys := payer.capped(self._caps, self._accounts) if payer else [TOTAL]:
            await self._has_room(keys, turn)

    async def _has_room(self, keys: list[BudgetKey], turn: Turn | None) -> bool:
        """False if the calls under way may use up a budget. It raises if one is used up already."""
        # The query may miss a call that is counted meanwhile, so that call stays reserved here.
        now, before = self.now, {key: self._reserved.on(key) for key in keys}
        sums, has_room = await self.spending.of(keys, now.date()), True
        for key, spent in sums.items():
            reserved = sum((before[key] | self._reserved.on(key)).values(), Usage())
            for cap in self._caps.caps(key.scope):
                if (used := spent.against(cap)) >= cap.amount:
                    notice = refusal(key.scope, cap, now.date(), now.tzname() or "")
                    reason = f"{REFUSAL}{key.scope}.{cap.key} is used up"
                    tell = not turn or await self._should_tell(turn, key)
                    raise Refusal(notice if tell else "", reason)
                used += reserved.total_tokens if cap.unit == "tokens" else reserved.usd
                has_room = has_room and used < cap.amount
        return has_room

    async def _should_tell(self, turn: Turn, budget_key: BudgetKey) -> bool:
        origin, address = Origin.from_ref(turn.ref), turn.address
        if turn.handoff or not address or not origin or origin.unasked:  # no chat will show it
            return True
        if origin.standing.private and not origin.run:
            return True
        key = json.dumps(
            ["refused", address.outlet, address.target, budget_key.scope, budget_key.holder]
        )
        return await self._store.inbox.accept(InputKey(key, ""), key_lasts=_QUIET_SECONDS)


@dataclass(frozen=True, slots=True)
class _Meter:
    budgets: Budgets
    payer: Payer | None

    async def require_funds(self) -> None:
        await self.budgets.require_funds(self.payer)

    async def charge(self, model: str, usage: Usage) -> None:
        await self.budgets.charge(self.payer, model, usage)


def payer_of(journal: Journal) -> Payer:
    turn = journal.turn
    return Payer(turn.principal, turn.address, Origin.from_ref(turn.ref), journal.session.creature)


def _usage_of(event: Event) -> Usage | None:
    match event:
        case ModelAnswered(cost=usage) | TurnFinished(unreported=usage):
            return usage if usage.total_tokens or usage.usd else None
    return None
