"""A model's price and context window: from the config, or else from the genai-prices library."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from kt_engine.models.messages import Usage
from kt_engine.models.quirks import Quirk, quirks_of
from kt_engine.models.settings import ModelSettings, Price

if TYPE_CHECKING:
    from genai_prices.types import PriceCalculation

ASSUMED_WINDOW = 128_000


@dataclass(frozen=True, slots=True)
class ModelFacts:
    cost: Callable[[Usage], float] | None
    """In US dollars. None if no price is known."""
    window: int
    asks_server: bool = False
    """Whether the window is only assumed, until a local server has been asked for its own."""

    def priced(self, usage: Usage) -> Usage:
        """What a provider says that it cost stands."""
        return usage if usage.usd or not self.cost else replace(usage, usd=self.cost(usage))


def facts_of(settings: ModelSettings) -> ModelFacts:
    price, window = settings.price, settings.context_window
    if settings.provider == "echo" or settings.is_subscription:
        price = price or Price(input=0, output=0)
    listing = None if price and window else _listing(settings, Usage())
    window = window or (listing and listing.model.context_window) or None
    listed = partial(_as_listed, settings) if listing else None
    asks_server = not window and Quirk.LOCAL in quirks_of(settings)
    cost = partial(_at_price, price) if price else listed
    return ModelFacts(cost, window or ASSUMED_WINDOW, asks_server)


def _at_price(price: Price, usage: Usage) -> float:
    fresh = usage.prompt_tokens - usage.cached_tokens - usage.cache_write_tokens
    items = (
        (fresh, price.input),
        (usage.cached_tokens, price.cached),
        (usage.cache_write_tokens, price.cache_write),
        (usage.completion_tokens, price.output),
    )
    return sum(tokens * (price.input if rate is None else rate) for tokens, rate in items) / 1e6


def _as_listed(settings: ModelSettings, usage: Usage) -> float:
    listing = _listing(settings, usage)
    return float(listing.total_price) if listing else 0.0


def _listing(settings: ModelSettings, usage: Usage) -> "PriceCalculation | None":
    quirks = quirks_of(settings)
    url, by_name = settings.base_url, Quirk.HOSTED_ONLY in quirks
    if settings.provider == "echo" or (Quirk.LOCAL in quirks and not by_name):
        return None
    import genai_prices  # it takes 13 MB. Its prices come with it, and it is never let fetch any

    cached = min(usage.cached_tokens, usage.prompt_tokens)
    counted = genai_prices.Usage(
        input_tokens=usage.prompt_tokens,
        output_tokens=usage.completion_tokens,
        cache_read_tokens=cached,
        cache_write_tokens=min(usage.cache_write_tokens, usage.prompt_tokens - cached),
    )
    price = partial(genai_prices.calc_price, counted, settings.model)
    try:
        return price(provider_api_url=url) if url else price(provider_id=settings.provider)
    except LookupError:
        try:
            return price() if by_name else None
        except LookupError:
            return None
