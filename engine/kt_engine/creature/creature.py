"""A creature, loaded and ready to take turns."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from kt_engine.models.messages import Context
from kt_engine.models.model import Model
from kt_engine.store.log import context_hash
from kt_engine.tools.tool import Tool


@dataclass(frozen=True)
class Creature:
    name: str
    description: str
    system_prompt: str
    tools: Mapping[str, Tool]
    model: str | Model
    """A name among the engine's models, or a model itself."""
    max_steps: int

    @cached_property
    def context(self) -> Context:
        return Context(self.system_prompt, tuple(tool.schema for tool in self.tools.values()))

    @cached_property
    def context_hash(self) -> str:
        return context_hash(self.context)
