"""`budgets:`."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from typing import Annotated, Literal, get_args

from pydantic import BeforeValidator, Field, NonNegativeInt

from kt_engine.config.fields import Section
from kt_gateway.config.who import Who

Scope = Literal["per_user", "per_chat", "per_schedule", "per_webhook", "total"]
SCOPES: tuple[Scope, ...] = get_args(Scope)
Period = Literal["day", "month"]


def _figure(value: object) -> object:
    """Read a figure as people write it: 200,000 or 200k, and $50."""
    text = " ".join(str(value).split()).lower().removeprefix("$")
    if isinstance(value, str) and re.fullmatch(r"[1-9]\d{0,2}(\.\d{3})+", text):
        raise ValueError(f"{text} can be read two ways. For thousands, leave the points out")
    if re.fullmatch(r"[1-9]\d{0,2}([, ]\d{3})+(\.\d+)?", text):
        return re.sub("[, ]", "", text)
    if scaled := re.fullmatch(r"(\d+(?:\.\d+)?) ?([km])", text):
        return round(float(scaled[1]) * (1000 if scaled[2] == "k" else 1_000_000))
    return text


def _share(value: object) -> object:
    percent = re.fullmatch(r"(\d+(?:\.\d+)?) ?%", str(value).strip())
    return float(percent[1]) / 100 if percent else value


Tokens = Annotated[NonNegativeInt, BeforeValidator(_figure)]
Dollars = Annotated[float, Field(ge=0, allow_inf_nan=False), BeforeValidator(_figure)]


@dataclass(frozen=True, slots=True)
class Cap:
    unit: Literal["tokens", "usd"]
    period: Period
    amount: float

    @property
    def key(self) -> str:
        return f"{self.unit}_per_{self.period}"

    def began(self, today: date) -> date:
        """The first day of the present period."""
        return today if self.period == "day" else today.replace(day=1)

    def shown(self, amount: float) -> str:
        return f"{amount:,.0f} tokens" if self.unit == "tokens" else dollars(amount)


def dollars(amount: float) -> str:
    return f"${amount:,.2f}" if amount >= 0.1 or not amount else f"${amount:.4f}"


class Caps(Section):
    tokens_per_day: Tokens | None = None
    """Such as `200000` or `200k`."""
    tokens_per_month: Tokens | None = None
    """For a calendar month."""
    usd_per_day: Dollars | None = None
    """US dollars. It needs a price for each model."""
    usd_per_month: Dollars | None = None
    """US dollars, for a calendar month."""

    def each(self) -> Iterator[Cap]:
        """Yield the longer period first, since that is the one to wait for if both are reached."""
        if self.usd_per_month is not None:
            yield Cap("usd", "month", self.usd_per_month)
        if self.tokens_per_month is not None:
            yield Cap("tokens", "month", self.tokens_per_month)
        if self.usd_per_day is not None:
            yield Cap("usd", "day", self.usd_per_day)
        if self.tokens_per_day is not None:
            yield Cap("tokens", "day", self.tokens_per_day)


def _lifted(value: object) -> object:
    return {} if str(value).strip().lower() in ("off", "false") else value


Liftable = Annotated[Caps, BeforeValidator(_lifted)]


class BudgetSettings(Section):
    per_user: Liftable = Caps.model_construct(tokens_per_day=1_000_000)
    """For each person. Linked accounts are one. `off` lifts it. Default: `1m` tokens a day."""
    per_chat: Liftable = Caps()
    """For each DM or room. Threads count to their channel."""
    per_schedule: Liftable = Caps.model_construct(tokens_per_day=1_000_000)
    """For each schedule or trigger. `off` lifts it. Default: `1m` tokens a day."""
    per_webhook: Liftable = Caps.model_construct(tokens_per_day=5_000_000)
    """For each webhook. `off` lifts it. Default: `5m` tokens a day."""
    total: Liftable = Caps()
    """For everything."""
    exempt: Who | None = None
    """Who is never stopped. `[]` is no one. Default: each account's `owners`."""
    warn_at: Annotated[float, Field(gt=0, le=1), BeforeValidator(_share)] = 0.8
    """The share of a cap at which the operator is warned."""

    @property
    def in_money(self) -> list[Scope]:
        """The scopes that have a cap in dollars."""
        return [scope for scope in SCOPES if any(cap.unit == "usd" for cap in self.caps(scope))]

    def caps(self, scope: str) -> list[Cap]:
        caps: Caps = getattr(self, scope) if scope in SCOPES else Caps()
        return list(caps.each())
