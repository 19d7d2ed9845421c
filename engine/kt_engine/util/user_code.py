"""Calls code that users bring, so that nothing it does can stall or end the process."""

import asyncio
import contextvars
import inspect
import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any


async def call_safely(call: Callable[[], Any]) -> Any:
    """Sync or async. It raises only ordinary exceptions, unless this task is being cancelled."""
    try:
        result = call() if inspect.iscoroutinefunction(call) else await _in_thread(call)
        return await result if inspect.isawaitable(result) else result
    except (SystemExit, asyncio.CancelledError) as error:
        if (task := asyncio.current_task()) and task.cancelling():
            raise
        raise RuntimeError(repr(error)) from error


async def call_hook(module: object, name: str, *values: object, **extras: object) -> Any:
    """A method, if the module has it. It is given only those extras that it has room for."""
    if (method := getattr(module, name, None)) is None:
        return None
    parameters = inspect.signature(method).parameters
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        extras = {key: value for key, value in extras.items() if key in parameters}
    return await call_safely(partial(method, *values, **extras))


async def _in_thread(call: Callable[[], Any]) -> Any:
    """A thread cannot be stopped, so a stuck one must hold up neither a pool nor the exit."""
    future: Future[Any] = Future()

    def run() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(call())
            except (SystemExit, StopIteration) as error:  # neither can cross into a task
                future.set_exception(RuntimeError(repr(error)))
            except Exception as error:
                future.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=[run], daemon=True).start()
    return await asyncio.wrap_future(future)
