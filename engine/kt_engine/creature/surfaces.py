"""A creature's own ways in and out: its custom triggers, input and output."""

from dataclasses import dataclass

from kt_engine.config.hints import nearest
from kt_engine.creature.lineage import Layer, Lineage
from kt_engine.creature.own_code import instantiate
from kt_engine.creature.spec import ModuleSpec, SourceSpec
from kt_engine.creature.timers import TIMER_TYPES
from kt_engine.errors import ConfigError

_A_TERMINALS = ("cli", "cli_nonblocking", "tui", "stdout", "stdout_prefixed", "none")


@dataclass(frozen=True, slots=True)
class Source:
    name: str
    module: object
    method: str
    prompt: str
    """Put before whatever the method returns."""
    deliver_to: tuple[str, ...]
    """For the host to read."""


def load_sources(lineage: Lineage) -> tuple[Source, ...]:
    sources = []
    for entry in lineage.joined("triggers", SourceSpec):
        if entry.spec.type not in TIMER_TYPES:
            with entry.blamed():
                sources.append(_source(entry.spec, entry.layer, "wait_for_trigger", *TIMER_TYPES))
    if layer := _custom(lineage, "input"):
        assert layer.spec.input
        with layer.document.blamed("input"):
            sources.append(_source(layer.spec.input, layer, "get_input"))
    return tuple(sources)


def load_output(lineage: Lineage) -> object | None:
    if not (layer := _custom(lineage, "output")):
        return None
    assert layer.spec.output
    with layer.document.blamed("output"):
        _require_custom(layer.spec.output)
        return instantiate(layer.spec.output, layer, "write", "write_stream")


def _custom(lineage: Lineage, key: str) -> Layer | None:
    """The layer that gives an input or output, unless it is a terminal's, which hosts ignore."""
    layer = next((ly for ly in reversed(lineage.giving(key)) if getattr(ly.spec, key)), None)
    return layer if layer and getattr(layer.spec, key).type not in _A_TERMINALS else None


def _source(spec: SourceSpec, layer: Layer, method: str, *other_types: str) -> Source:
    _require_custom(spec, *other_types)
    module = instantiate(spec, layer, method)
    return Source(spec.name or type(module).__name__, module, method, spec.prompt, spec.deliver_to)


def _require_custom(spec: ModuleSpec, *other_types: str) -> None:
    if spec.type not in ("custom", ""):
        hint = nearest(spec.type, ["custom", *other_types])
        raise ConfigError(f"there is no type `{spec.type}`. {hint}")
