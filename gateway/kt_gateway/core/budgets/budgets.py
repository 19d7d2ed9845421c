"""Counts each model call in the commit that logs it, and checks the caps before the next.

Sub-agents and summarisers carry the ref of the turn that began them, so they draw on its budgets.
"""

import asyncio
import json
import logging
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime

from kt_adapters import Place
from kt_engine.errors import StoreError
from kt_engine.models.messages import Usage
from kt_engine.session.events import Event, LogEntry, ModelAnswered, TurnFinished
from kt_engine.session.outputs import Output
from kt_engine.session.parties import Address, Principal
from kt_engine.session.turn import Turn
from kt_engine.store.inbox import InputKey
from kt_engine.store.journal import Journal, Signal
from kt_engine.store.store import Store
from kt_engine.turn.host import Refusal
from kt_gateway.config.budgets import SCOPES, BudgetSettings, Cap
from kt_gateway.config.schema import Settings
from kt_gateway.core.account import Account
from kt_gateway.core.budgets.reservations import Reservations
from kt_gateway.core.budgets.wording import REFUSAL, name_of, refusal
from kt_gateway.core.notices import literal, operator_addresses
from kt_gateway.db.addresses import Origin, target_of
from kt_gateway.db.people import People
from kt_gateway.db.spending import BudgetKey, Spending

TOTAL = BudgetKey("total")
log = logging.getLogger(__name__)

_QUIET_SECONDS = 3600  # after a notice in a room, where each further message would get another
_MOST_REMEMBERED = 10_000


@dataclass(frozen=True, slots=True)
class Payer:
    principal: Principal
    address: Address | None
    origin: Origin | None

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
        """The budgets whose caps apply. Even an exempt person's schedules are capped."""
        budget_keys = [key for key in self.budget_keys if settings.caps(key.scope)]
        account = accounts.get(self.address.outlet) if self.address else None
        if not (budget_keys and self.person and self.origin and account):
            return budget_keys
        exempt = account.policy.owners if settings.exempt is None else settings.exempt
        if not self.origin.standing.matches(exempt):
            return budget_keys
        return [p for p in budget_keys if self.origin.run and p.scope in ("per_schedule", "total")]


class Budgets:
    """Records what each turn spends, refuses calls over a cap, and warns the owners."""

    def __init__(self, settings: Settings, store: Store, accounts: Mapping[str, Account]) -> None:
        self.spending = Spending(store.database)
        self.go_by(settings)
        self._store = store
        self._accounts = accounts
        self._to_review: set[BudgetKey] = set()
        self._wakeup = asyncio.Event()
        self._warned: set[str] = set()
        self._reserved = Reservations(store.clock)

    def go_by(self, settings: Settings) -> None:
        self._settings = settings
        self._caps = settings.budgets
        self._any_caps = any(map(self._caps.caps, SCOPES))

    @property
    def now(self) -> datetime:
        at = datetime.fromtimestamp(self._store.clock.now(), UTC)
        return at.astimezone(self._settings.timezone)

    def record(self, journal: Journal, entry: LogEntry) -> None:
        if usage := _usage_of(entry.event):
            session, keys = journal.session.id, _payer(journal.turn).budget_keys
            count = self.spending.add(keys, self.now.date(), usage)
            journal.write(replace(count, on_commit=lambda _: self._reserved.release(session)))

    @asynccontextmanager
    async def admit(self, journal: Journal, prompt: Usage) -> AsyncIterator[None]:
        """Reserves a call's prompt, once that can be done without overdrawing a budget."""
        session, payer = journal.session.id, _payer(journal.turn)
        keys = payer.capped(self._caps, self._accounts)
        while keys and not await self._has_room(journal.turn, keys):
            await self._store.clock.wait(self._reserved.released, 1)
        with self._reserved.holding(session, keys, prompt):
            yield

    async def require_funds(self, turn: Turn) -> None:
        """Raises `Refusal` if a budget is used up."""
        if keys := _payer(turn).capped(self._caps, self._accounts):
            await self._has_room(turn, keys)

    async def _has_room(self, turn: Turn, keys: list[BudgetKey]) -> bool:
        """False if the calls under way may use up a budget. It raises if one is used up already."""
        # The query may miss a call that is counted meanwhile, so that call stays reserved here.
        now, before = self.now, {key: self._reserved.on(key) for key in keys}
        sums, has_room = await self.spending.of(keys, now.date()), True
        for key, spent in sums.items():
            reserved = sum((before[key] | self._reserved.on(key)).values(), Usage())
            for cap in self._caps.caps(key.scope):
                if (used := spent.against(cap)) >= cap.amount:
                    notice = refusal(key.scope, cap, now.date(), now.tzname() or "")
                    reason = f"{REFUSAL}{key.scope}.{cap.unit}_per_{cap.period} is used up"
                    tell = await self._should_tell(turn, _payer(turn), key)
                    raise Refusal(notice if tell else "", reason)
                used += reserved.total_tokens if cap.unit == "tokens" else reserved.usd
                has_room = has_room and used < cap.amount
        return has_room

    def follow(self, signal: Signal) -> None:
        """The engine's subscriber."""
        if self._any_caps and isinstance(signal.event, ModelAnswered):
            self._to_review.update(_payer(signal.turn).capped(self._caps, self._accounts))
            if self._caps.caps("total"):  # exempt people count towards the total too
                self._to_review.add(TOTAL)
            self._wakeup.set()

    async def warn_owners(self) -> None:
        """Runs until cancelled. Each period, it warns once near a budget's cap and once at it."""
        while await self._wakeup.wait():
            self._wakeup.clear()
            budget_keys, self._to_review = list(self._to_review), set()
            try:
                for first in range(0, len(budget_keys), 100):
                    await self._review(budget_keys[first : first + 100])
            except StoreError as error:
                log.error("%s", error)
            await self._store.clock.sleep(0.2)  # so that a busy gateway reviews many at a time

    async def _review(self, budget_keys: Sequence[BudgetKey]) -> None:
        today = self.now.date()
        for budget_key, spent in (await self.spending.of(budget_keys, today)).items():
            for cap in self._caps.caps(budget_key.scope):
                if (used := spent.against(cap)) >= cap.amount * self._caps.warn_at:
                    await self._warn(budget_key, cap, used, today)

    async def _warn(self, budget_key: BudgetKey, cap: Cap, used: float, today: date) -> None:
        store, reached = self._store, used >= cap.amount
        since = today if cap.period == "day" else today.replace(day=1)
        key = json.dumps(
            ["budget", budget_key.scope, budget_key.holder, str(cap), str(since), reached]
        )
        if key in self._warned:
            return
        text = (
            f"Budget {'reached' if reached else 'warning'}:"
            f" {literal(await name_of(budget_key, People(store)))} has used {cap.shown(used)}"
            f" of {cap.shown(cap.amount)} for the {cap.period}."
        )
        addresses = operator_addresses(self._settings.notify, self._accounts)
        posts = (store.outbox.post(address, Output(text)) for address in addresses)
        is_news = await store.inbox.accept(InputKey(key, ""), *posts)
        if len(self._warned) > _MOST_REMEMBERED:
            self._warned.clear()
        self._warned.add(key)
        if is_news:
            log.warning("%s", text)

    async def _should_tell(self, turn: Turn, payer: Payer, budget_key: BudgetKey) -> bool:
        origin, address = payer.origin, turn.address
        if turn.handoff or not address or not origin or origin.unasked:  # no chat will show it
            return True
        if origin.standing.private and not origin.run:
            return True
        key = json.dumps(
            ["refused", address.outlet, address.target, budget_key.scope, budget_key.holder]
        )
        return await self._store.inbox.accept(InputKey(key, ""), key_lasts=_QUIET_SECONDS)


def _payer(turn: Turn) -> Payer:
    return Payer(turn.principal, turn.address, Origin.from_ref(turn.ref))


def _usage_of(event: Event) -> Usage | None:
    match event:
        case ModelAnswered(cost=usage) | TurnFinished(unreported=usage):
            return usage if usage.total_tokens or usage.usd else None
    return None
