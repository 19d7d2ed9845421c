"""Checks, at loading, that the hooks of a plugin or another module can be called."""

import inspect
import re
from collections.abc import Iterator
from difflib import get_close_matches

from kt_engine.errors import ConfigError
from kt_engine.util.user_code import require_signature

_ABOUT_THE_TOOL = ("tool_name", "context")
_HOOKS: dict[str, tuple[tuple[str, ...], tuple[str, ...]]] = {
    "get_prompt_content": ((), ()),
    "on_load": ((), ()),
    "on_unload": ((), ()),
    "on_agent_start": ((), ()),
    "on_agent_stop": ((), ()),
    "pre_llm_call": (("messages",), ("context",)),
    "post_llm_call": (("messages", "response", "usage"), ("context",)),
    "pre_tool_dispatch": (("call", "context"), ()),
    "pre_tool_execute": (("args",), _ABOUT_THE_TOOL),
    "pre_subagent_run": (("task",), _ABOUT_THE_TOOL),
    "post_subagent_run": (("result",), _ABOUT_THE_TOOL),
    "post_tool_execute": (("result",), _ABOUT_THE_TOOL),
}
"""Each with the values that it is always given, and those that it may ask for by name."""
_TAKEN_BY = {"write": ("text",), "write_stream": ("piece",)}


def check_hooks(plugin: object) -> None:
    """Raises `ConfigError` for a hook that would fail at each call, or never be called."""
    _require_instance(plugin)
    for hook, (values, extras) in _HOOKS.items():
        require_signature(plugin, hook, values, extras)
    owner = type(plugin).__name__
    if inspect.iscoroutinefunction(getattr(plugin, "get_prompt_content", None)):
        raise ConfigError(f"{owner}.get_prompt_content is called at loading. Remove its `async`")
    for name in _unused_methods(type(plugin)):
        if (meant := _resembled(name)) and not hasattr(plugin, meant):
            raise ConfigError(
                f"{owner}.{name} is no hook, and would never be called. Did you mean `{meant}`?"
                " If not, begin its name with an underscore"
            )


def check_methods(module: object, *required: str) -> None:
    """Checks a trigger, input or output, which must have one of the required methods."""
    _require_instance(module)
    if not any(hasattr(module, method) for method in required):
        raise ConfigError(f"{type(module).__name__} needs a method `{required[0]}`")
    for method in required:
        require_signature(module, method, _TAKEN_BY.get(method, ()))


def _require_instance(module: object) -> None:
    if isinstance(module, type):
        raise ConfigError(f"give an instance of {module.__name__}, not the class")


def _unused_methods(kind: type) -> Iterator[str]:
    """Yields the public methods that are no hooks, and that no method of the class refers to."""
    methods = dict(inspect.getmembers(kind, inspect.isfunction))
    used = {name for method in methods.values() for name in method.__code__.co_names}
    yield from (name for name in methods if name[0] != "_" and name not in {*used, *_HOOKS})


def _resembled(name: str) -> str | None:
    name = re.sub("^after", "post", re.sub("^before", "pre", name.lower()))
    cutoff = 0.75 if re.match("(pre|post)_?(tool|llm|subagent)", name) else 0.85
    return next(iter(get_close_matches(name, _HOOKS, n=1, cutoff=cutoff)), None)
