"""Loads a creature's own triggers, input and output."""

from kt_engine.config.hints import nearest
from kt_engine.creature.io_modules import INPUT_METHOD, TRIGGER_METHOD, InputModule
from kt_engine.creature.timers import TIMER_TYPES, Timer
from kt_engine.errors import ConfigError
from kt_engine.loader.config_chain import ConfigChain, ConfigItem, UnsupportedError
from kt_engine.loader.own_code import find_code, instantiate
from kt_engine.loader.spec import ModuleSpec, SourceSpec
from kt_engine.packages.lookup import find_entry, list_entries
from kt_engine.packages.manifest import Kind

_A_TERMINALS = ("cli", "cli_nonblocking", "tui", "stdout", "stdout_prefixed", "none")


_OWN = ("custom", "package", "")


_LACKING = {
    "triggers": {
        "context": "nothing here fires when a context changes",
        "channel": "in a team, list the channel under the member's `channels.listen`",
        "idle": "an idle creature makes no model calls. See `ambient`",
        "schedule": "for a time of day, write `type: cron`",
    },
    "io": dict.fromkeys(("console_tts", "dummy_tts"), "there is no speech here"),
}


def load_sources(chain: ConfigChain) -> tuple[InputModule, ...]:
    sources = []
    for entry in chain.joined("triggers", SourceSpec):
        if entry.spec.type not in TIMER_TYPES:
            with entry.loading():
                sources.append(_source(entry, "triggers", TRIGGER_METHOD))
    for entry in _custom(chain, "input"):
        with entry.loading():
            sources.append(_source(entry, "io", INPUT_METHOD))
    return tuple(sources)


def load_output(chain: ConfigChain) -> object | None:
    for entry in _custom(chain, "output"):
        with entry.loading():
            return _module(entry, "io", "write", "write_stream")
    return None


def _custom(chain: ConfigChain, key: str) -> list[ConfigItem[SourceSpec]]:
    """An input or output, unless it is a terminal's, which hosts ignore."""
    youngest = chain.given(key)[-1:]
    return [e for e in youngest if (e.spec.type or e.spec.module or "none") not in _A_TERMINALS]


def _source(entry: ConfigItem[SourceSpec], kind: Kind, method: str) -> InputModule:
    spec, module = entry.spec, _module(entry, kind, method)
    name = spec.name or type(module).__name__
    return InputModule(name, module, method, spec.prompt, spec.deliver_to)


def _module(entry: ConfigItem[ModuleSpec], kind: Kind, *methods: str) -> object:
    spec = entry.spec
    if why := _LACKING[kind].get(spec.type):
        raise UnsupportedError(why)
    if spec.type not in _OWN:  # it names an entry of some package
        if not find_entry(kind, spec.type):
            built_in = TIMER_TYPES if kind == "triggers" else _A_TERMINALS
            packaged = (each.entry.name for each in list_entries(kind))
            hint = nearest(spec.type, [*filter(None, _OWN), *built_in, *packaged])
            raise ConfigError(f"there is no type `{spec.type}`. {hint}")
        spec = spec.model_copy(update={"name": spec.type})
    elif not spec.module and spec.type != "package":
        raise ConfigError("give the `module` (a Python file) and the `class` in it")
    return instantiate(find_code(spec, entry.layer, kind), spec.options, *methods)


def load_timers(chain: ConfigChain) -> tuple[Timer, ...]:
    entries = [e for e in chain.joined("triggers", SourceSpec) if e.spec.type in TIMER_TYPES]
    timers, taken = [], {entry.spec.name for entry in entries}
    for entry in entries:
        with entry.blamed():
            name = entry.spec.name or _unused(entry.spec.type, taken)
            timers.append(_timer(name, entry.spec.type, entry.spec))
    for layer in reversed(chain.giving("startup_trigger")):
        if spec := layer.spec.startup_trigger:
            with layer.document.blamed("startup_trigger"):
                if spec.type not in ("", "startup"):
                    raise ConfigError("it takes no `type`. List other kinds under `triggers`")
                return (*timers, _timer(_unused(spec.name or "startup", taken), "startup", spec))
    return tuple(timers)


def _timer(name: str, kind: str, spec: SourceSpec) -> Timer:
    if spec.module or spec.attribute:
        raise ConfigError(f"a `{kind}` trigger has no module. For your own, write `type: custom`")
    prompt = spec.prompt.strip() or f"{name} has fired."
    return Timer(name, prompt, spec.deliver_to, TIMER_TYPES[kind].model_validate(spec.options))


def _unused(stem: str, taken: set[str]) -> str:
    name, number = stem, 1
    while name in taken:
        name = f"{stem}-{(number := number + 1)}"
    taken.add(name)
    return name
