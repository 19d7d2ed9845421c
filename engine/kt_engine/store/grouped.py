"""Jobs that arrive while others are under way, done together in the next go."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, TypeVar

Job = TypeVar("Job")
Result = TypeVar("Result")


class Grouped(Generic[Job, Result]):
    def __init__(self, do: Callable[[list[Job]], Awaitable[Sequence[Result | Exception]]]) -> None:
        """`do` raises nothing: it gives each job's result or error, in order."""
        self._do = do
        self._waiting: list[tuple[Job, asyncio.Future[Result]]] = []
        self._task: asyncio.Task[None] | None = None

    def submit(self, job: Job) -> asyncio.Future[Result]:
        """The job is done even if the wait for it is cancelled."""
        done: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        self._waiting.append((job, done))
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._work())
        return done

    async def finish(self) -> None:
        if self._task:
            await self._task

    async def _work(self) -> None:
        while self._waiting:
            group, self._waiting = self._waiting, []
            outcomes = await self._do([job for job, _ in group])
            for (_, done), outcome in zip(group, outcomes, strict=True):
                if done.cancelled():
                    continue
                if isinstance(outcome, Exception):
                    done.set_exception(outcome)
                else:
                    done.set_result(outcome)
