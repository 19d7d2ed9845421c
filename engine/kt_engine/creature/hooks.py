"""Calls a method of someone's own module, if it has that method."""

import inspect
from typing import Any


async def call_hook(module: object, name: str, *values: object, **extras: object) -> Any:
    """The method may be sync or async, and is given only those extras that it has room for."""
    if (method := getattr(module, name, None)) is None:
        return None
    parameters = inspect.signature(method).parameters
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        extras = {key: value for key, value in extras.items() if key in parameters}
    result = method(*values, **extras)
    return await result if inspect.isawaitable(result) else result
