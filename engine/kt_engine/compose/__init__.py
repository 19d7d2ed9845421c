"""Pipelines of creatures and functions: `await (writer >> reviewer | spare)(topic)`."""

from kt_engine.compose.creatures import AgentStep, agent, factory
from kt_engine.compose.pipeline import Iteration, Parallel, Pipeline, pure

__all__ = ["AgentStep", "Iteration", "Parallel", "Pipeline", "agent", "factory", "pure"]
