"""Calls code that users bring, so that nothing it does can stall or end the process."""

import asyncio
import contextvars
import inspect
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from functools import partial
from typing import Any

from kt_engine.errors import ConfigError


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
    return await call_safely(partial(method, *values, **_taken(inspect.signature(method), extras)))


def require_signature(
    module: object, name: str, values: Sequence[str] = (), extras: Sequence[str] = ()
) -> None:
    """Raises `ConfigError` if the module has this method, and `call_hook` could not call it."""
    if (method := getattr(module, name, None)) is None:
        return
    try:
        signature = inspect.signature(method)
        bound = signature.bind(*values, **_taken(signature, {extra: extra for extra in extras}))
        for parameter, value in bound.arguments.items():
            if parameter in values and isinstance(value, str) and parameter != value:
                raise TypeError(f"`{parameter}` would be given `{value}`")
    except (TypeError, ValueError) as error:
        right = ", ".join(["self", *values, *(["*", *extras] if extras else [])])
        optional = " What follows the * may be left out." if extras else ""
        raise ConfigError(
            f"{type(module).__name__}.{name} has the wrong signature: {error}."
            f" Write `def {name}({right})`.{optional}"
        ) from None


def _taken(signature: inspect.Signature, extras: Mapping[str, object]) -> Mapping[str, object]:
    parameters = signature.parameters
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        return extras
    return {key: value for key, value in extras.items() if key in parameters}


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
