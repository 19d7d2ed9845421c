"""Counts paid calls that the log does not record: embeddings, transcription, speech and images.

They are made deep within tools, rules and indexers. So whoever begins such work says who pays, with
`metered_by`, and that holds for every task that the work starts.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Protocol

from kt_engine.models.messages import Usage


class Meter(Protocol):
    """One payer's budgets."""

    async def require_funds(self) -> None:
        """Raises `Refusal` if one of them is used up."""

    async def charge(self, model: str, usage: Usage) -> None: ...


_meter = ContextVar[Meter | None]("meter", default=None)


@contextmanager
def metered_by(meter: Meter | None) -> Iterator[None]:
    """With None, whoever was paying goes on doing so."""
    token = _meter.set(meter or _meter.get())
    try:
        yield
    finally:
        _meter.reset(token)


async def require_funds() -> None:
    if meter := _meter.get():
        await meter.require_funds()


@dataclass(frozen=True, slots=True)
class Tariff:
    """What a model at an endpoint costs."""

    model: str
    base_url: str
    price: float | None
    """US dollars for one unit, such as a minute. With None, any listed price counts."""

    @property
    def is_known(self) -> bool:
        return self.price is not None or self._listed() is not None

    async def charge(self, usage: Usage, units: float, **details: float) -> None:
        """`details` are what else a listed price may go by, under genai-prices' names."""
        if not (meter := _meter.get()):
            return
        tokens = {"input_tokens": usage.prompt_tokens, "output_tokens": usage.completion_tokens}
        usd = self._listed(**tokens, **details) if self.price is None else self.price * units
        await meter.charge(self.model, replace(usage, usd=usd or 0.0))

    def _listed(self, **amounts: float) -> float | None:
        import genai_prices

        usage = genai_prices.Usage(**amounts)
        try:
            listing = genai_prices.calc_price(usage, self.model, provider_api_url=self.base_url)
        except LookupError:
            return None
        return float(listing.total_price)
