"""Whose budgets a turn draws on. Its children and summarisers carry its ref, and so do too."""

from collections.abc import Mapping
from dataclasses import dataclass

from kt_adapters import Place
from kt_engine.session.parties import Address, Principal
from kt_gateway.config.budgets import BudgetSettings
from kt_gateway.core.account import Account
from kt_gateway.db.addresses import Origin, target_of
from kt_gateway.db.spending import BudgetKey

TOTAL = BudgetKey("total")


@dataclass(frozen=True, slots=True)
class Payer:
    principal: Principal
    address: Address | None
    origin: Origin | None

    @property
    def person(self) -> str | None:
        """No one has asked for what a creature says unasked, so no one pays for it."""
        if self.origin and self.origin.run:
            return self.origin.run.payer
        unasked = self.origin and self.origin.unasked
        return self.principal.id if self.principal.kind == "person" and not unasked else None

    @property
    def budget_keys(self) -> list[BudgetKey]:
        """An alert must not wait because people have used up its chat's budget."""
        principal, run, budget_keys = self.principal, self.origin and self.origin.run, []
        if person := self.person:
            budget_keys.append(BudgetKey("per_user", person))
        if self.address and (person or principal.kind == "person"):
            target = target_of(self.address)
            chat = target.chat if isinstance(target, Place) else target
            budget_keys.append(BudgetKey("per_chat", f"{self.address.outlet}:{chat}"))
        if principal.kind == "schedule":
            budget_keys.append(
                BudgetKey("per_schedule", principal.id if run else f"trigger:{principal.name}")
            )
        elif principal.kind == "webhook":
            budget_keys.append(BudgetKey("per_webhook", principal.id))
        return [*budget_keys, TOTAL]

    def capped(self, settings: BudgetSettings, accounts: Mapping[str, Account]) -> list[BudgetKey]:
        """An exempt person's schedules run unwatched, so theirs and the total's caps hold."""
        budget_keys = [
            budget_key for budget_key in self.budget_keys if settings.caps(budget_key.scope)
        ]
        account = accounts.get(self.address.outlet) if self.address else None
        if not (budget_keys and self.person and self.origin and account):
            return budget_keys
        exempt = account.policy.owners if settings.exempt is None else settings.exempt
        if not self.origin.standing.matches(exempt):
            return budget_keys
        return [p for p in budget_keys if self.origin.run and p.scope in ("per_schedule", "total")]
