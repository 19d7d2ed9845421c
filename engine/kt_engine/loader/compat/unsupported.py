"""KohakuTerrarium's keys that change nothing here. One that asks for something is warned of."""

from collections.abc import Mapping
from dataclasses import dataclass

from pydantic import BaseModel

from kt_engine.config.fields import typed
from kt_engine.loader.config_chain import ConfigChain, ConfigItem
from kt_engine.loader.spec import ModuleSpec, SubagentSpec
from kt_engine.tools.memory.settings import EmbeddingSettings

_NO_PRESETS = "models have no variations. Set `reasoning_effort` or `extra_body`"
_NO_SECTIONS = "the prompt has no generated sections. Tools go to the model as schemas"
_ONE_TASK = "a sub-agent takes one task, and answers its parent"


@dataclass(frozen=True, slots=True)
class _Gap:
    why: str
    harmless: tuple[object, ...] = (None, False, "", {}, ())
    """The values that ask for what happens anyway."""


def _unless(value: object, why: str) -> _Gap:
    return _Gap(why, (None, value))


_OF_A_CREATURE = {
    "variation": _Gap(_NO_PRESETS),
    "variation_selections": _Gap(_NO_PRESETS),
    "include_tools_in_prompt": _Gap(_NO_SECTIONS),
    "include_hints_in_prompt": _Gap(_NO_SECTIONS),
    "framework_hint_overrides": _Gap(_NO_SECTIONS),
    "sanitize_orphan_tool_calls": _unless(True, "every call always has its result"),
    "session_key": _Gap("sessions share no state. See `memory.share` and `folders`"),
    "pwd_guard": _unless("block", "file tools always block. List other places under `folders`"),
    "retry_policy.jitter": _Gap("the jitter is fixed", (None,)),
    "retry_policy.retry_classes": _Gap("rate limits, outages and timeouts are retried", (None,)),
    "memory.path": _Gap("notes are kept in the database"),
    "memory.embedding.device": _unless("cpu", "the model runs on the CPU"),
    "output.controller_direct": _unless(True, "the creature's answers always go to its output"),
    "output.named_outputs": _Gap("a creature has one output. A trigger may have a `deliver_to`"),
}
_OF_A_SUBAGENT = {
    "interactive": _Gap(_ONE_TASK),
    "stateless": _unless(True, _ONE_TASK),
    "output_to": _unless("controller", _ONE_TASK),
    "context_mode": _Gap(_ONE_TASK),
    "budget_inherit": _unless(True, "a sub-agent always draws on its parent's steps"),
}
_BESIDE_A_CREATURE = dict.fromkeys(
    ("system_prompt", "prompt_file", "extra_prompt", "extra_prompt_file", "module", "config"),
    _Gap("a whole creature has its own prompt. To add to it, make one with `base_config`"),
)
_OF_A_TOOL = {
    "notify_controller_on_background_complete": _unless(True, "a job always reports"),
    "request_replay": _Gap("a call is repeated only after a crash, if its tool is `repeatable`"),
}


def skip_creature_keys(chain: ConfigChain) -> None:
    for path, gap in _OF_A_CREATURE.items():
        key, *inner = path.split(".")
        if _dug_out(chain.value(key), inner) not in gap.harmless:
            chain.skip(key, gap.why, *inner)
    embedding = _dug_out(chain.value("memory"), ["embedding"])
    if isinstance(embedding, EmbeddingSettings):
        for key in embedding.unused:
            chain.skip("memory", "a local model in ONNX form is used here", "embedding", key)


def skip_subagent_keys(entry: ConfigItem[SubagentSpec]) -> None:
    _skip(entry, dict(entry.spec), _OF_A_SUBAGENT)
    if entry.spec.creature:
        _skip(entry, dict(entry.spec), _BESIDE_A_CREATURE)


def without_unsupported_options(entry: ConfigItem[ModuleSpec]) -> dict[str, object]:
    _skip(entry, entry.spec.options, _OF_A_TOOL)
    return {key: value for key, value in entry.spec.options.items() if key not in _OF_A_TOOL}


def _skip(entry: ConfigItem[object], given: Mapping[str, object], gaps: Mapping[str, _Gap]) -> None:
    for key, gap in gaps.items():
        if typed(given.get(key)) not in gap.harmless:
            entry.skip(gap.why, key)


def _dug_out(value: object, keys: list[str]) -> object:
    for key in keys:
        value = getattr(value, key) if isinstance(value, BaseModel) else None
    return value
