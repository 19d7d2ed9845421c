"""Decides which of a creature's memory comes with its messages unasked."""

from collections.abc import Collection, Iterator

from kt_engine.creature.memory import Memory
from kt_engine.loader.config_chain import ConfigChain
from kt_engine.tools.memory.settings import MemorySettings


def memory_rules(
    chain: ConfigChain, settings: MemorySettings, tools: Collection[str]
) -> Iterator[Memory]:
    """By default, a creature is given only what its own tools could read."""
    ephemeral, max_messages = chain.value("ephemeral"), chain.value("max_messages")
    gives_notes = "remember" in tools or "recall" in tools
    by_default = "search_memory" in tools and not ephemeral
    recalls = by_default if settings.recall is None else settings.recall
    # The other half of `max_messages` is left for the steps of the turn itself.
    keeps = 0 if ephemeral else max_messages // 2 if max_messages else None
    if gives_notes or recalls:
        yield Memory(settings, gives_notes, recalls, keeps)
