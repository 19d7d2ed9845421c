"""Submits the MCP server's questions as runs, and waits for their results."""

import math
from dataclasses import dataclass

from kt_gateway.core.services import Services
from kt_gateway.db.runs import Run
from kt_gateway.web.api.questions import Question, ask
from kt_gateway.web.server.caller import Caller


@dataclass(frozen=True)
class RunClient:
    services: Services
    caller: Caller

    async def ask(self, question: Question) -> str:
        """Returns the run's id."""
        return (await ask(self.services, self.caller, question)).id

    async def result(self, id: str) -> Run | None:
        """When it is over. None if it has been deleted."""
        return await self.services.runs.result(id, math.inf)
