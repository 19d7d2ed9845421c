"""Jobs that run in order within a chat, and side by side across chats."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable

Job = Callable[[], Awaitable[None]]


class ChatQueues:
    """A job that fails ends the task group, and no job that was waiting for it runs."""

    def __init__(self, tasks: asyncio.TaskGroup) -> None:
        self._tasks = tasks
        self._last: dict[int, asyncio.Task[None]] = {}

    def add(self, chat: int, job: Job) -> None:
        before = [self._last[chat]] if chat in self._last else []
        task = self._last[chat] = self._tasks.create_task(_run_after(before, job))
        task.add_done_callback(lambda _: self._forget(chat, task))

    def add_after_all(self, job: Job) -> None:
        self._tasks.create_task(_run_after(list(self._last.values()), job))

    def _forget(self, chat: int, task: asyncio.Task[None]) -> None:
        if self._last.get(chat) is task:
            del self._last[chat]


async def _run_after(before: Iterable[asyncio.Task[None]], job: Job) -> None:
    for task in before:
        await task
    await job()
