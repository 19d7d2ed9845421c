"""A creature's config, and those that it inherits from through `base_config`."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from functools import reduce
from pathlib import Path
from typing import Any, Generic, TypeVar

from kt_engine.config.document import Document
from kt_engine.config.fields import Section
from kt_engine.config.files import relative
from kt_engine.config.hints import nearest_key
from kt_engine.config.secrets import keep_secrets_in
from kt_engine.config.yaml_text import Keys
from kt_engine.errors import ConfigError
from kt_engine.loader.controller import OLD_NAMES
from kt_engine.loader.locate import in_package, locate
from kt_engine.loader.spec import CreatureSpec

S = TypeVar("S", covariant=True)
T = TypeVar("T")


class UnsupportedError(Exception):
    """A part of a config needs something of KohakuTerrarium's that we lack, and is skipped."""


@dataclass(frozen=True)
class ConfigLayer:
    """One config file. Its paths are relative to its own folder, whoever inherits them."""

    document: Document
    spec: CreatureSpec
    skipped: dict[Keys, str] = field(default_factory=dict)
    """A warning for each part that has been found to have no effect."""
    missing_tools: dict[str, str] = field(default_factory=dict)
    """For each tool that it lists and that was not made, a warning with the cause and the fix."""

    def path(self, text: str) -> Path:
        folder = self.document.path.parent
        if text.startswith("@") and "/" in text and not (folder / text).exists():
            return in_package(text, folder)
        return folder / relative(text)

    def skip(self, keys: Keys, why: object, name: str = "") -> None:
        what = f"`{name}` is skipped" if name else "skipped"
        self.skipped[keys] = str(self.document.error(keys, f"{what}: {why}"))


@dataclass(frozen=True)
class ConfigItem(Generic[S]):
    """A part of some layer: as a rule, an item of a list."""

    spec: S
    layer: ConfigLayer
    keys: Keys

    @property
    def is_skipped(self) -> bool:
        return self.keys in self.layer.skipped

    def blamed(self) -> AbstractContextManager[None]:
        return self.layer.document.blamed(*self.keys)

    @contextmanager
    def loading(self) -> Iterator[None]:
        """As `blamed`, but the item is skipped if the block raises `UnsupportedError`."""
        try:
            with self.blamed():
                yield
        except UnsupportedError as lack:
            names = (getattr(self.spec, key, "") for key in ("name", "attribute", "type"))
            self.layer.skip(self.keys, lack, next(filter(None, names), ""))

    def skip(self, why: str, key: str) -> None:
        """Warn that one key of this item has no effect."""
        self.layer.skip((*self.keys, key), why)


@dataclass(frozen=True)
class ConfigChain:
    layers: tuple[ConfigLayer, ...]
    """The oldest ancestor first."""

    @classmethod
    def load(cls, source: Path | Document, env: Mapping[str, str]) -> "ConfigChain":
        layers: list[ConfigLayer] = []
        while True:
            document = Document.load(source, env) if isinstance(source, Path) else source
            keys = document.data.keys() if isinstance(document.data, dict) else ()
            if "terrarium" in keys or "creatures" in keys:
                raise document.error((), "this is a team's recipe. From Python, use `kt.Terrarium`")
            spec = document.read(CreatureSpec)
            layers.append(ConfigLayer(document, spec))
            keep_secrets_in(_module_options(spec), document.variables)
            for key in set(spec.no_inherit) - set(CreatureSpec.model_fields):
                hint = nearest_key(key, CreatureSpec.model_fields)
                raise document.error(("no_inherit",), f"unknown key `{key}`. {hint}")
            if not spec.base_config:
                return cls(tuple(reversed(layers)))
            with document.blamed("base_config"):
                source = file = locate(spec.base_config, document.path.parent)
            if file in (files := [layer.document.path for layer in layers]):
                circle = " -> ".join(str(path) for path in [*files, file])
                raise document.error(("base_config",), f"these inherit in a circle: {circle}")

    @property
    def own(self) -> ConfigLayer:
        return self.layers[-1]

    def giving(self, *keys: str) -> list[ConfigLayer]:
        """The layers that count for a key: those since the last that refused to inherit it."""
        layers: list[ConfigLayer] = []
        for layer in self.layers:
            if set(keys) & set(layer.spec.no_inherit):
                layers = []
            layers.append(layer)
        return layers

    def joined(self, key: str, kind: type[T]) -> list[ConfigItem[T]]:
        """A list, in which a child's item takes the place of an inherited one of its name."""
        entries: dict[object, ConfigItem[T]] = {}
        for layer in self.giving(key):
            for index, spec in enumerate(getattr(layer.spec, key)):
                name = getattr(spec, "name", None) or object()
                if (twin := entries.get(name)) and twin.layer is layer and twin.spec != spec:
                    problem = f"`{name}` is listed twice, and one would be lost. Join the two"
                    raise layer.document.error((key, index), problem)
                entries[name] = ConfigItem(spec, layer, (key, index))
        return list(entries.values())

    def given(self, key: str) -> list[ConfigItem[Any]]:
        """Each value that a key has been given, under its old name too. The last one wins."""
        names = [name for name in (OLD_NAMES.get(key), key) if name]
        under_controller = key in type(self.own.spec.controller).model_fields
        return [
            ConfigItem(value, layer, (*under, name))
            for layer in self.giving(*names, "controller" if under_controller else key)
            for under, section in (((), layer.spec), (("controller",), layer.spec.controller))
            for name in names
            if (value := getattr(section, name, None)) is not None
        ]

    def value(self, key: str) -> Any:
        """The youngest that is given. Mappings are merged, one level deep."""
        return reduce(_merged, (entry.spec for entry in self.given(key)), None)

    def error(self, key: str, problem: str) -> ConfigError:
        """An error at the line that gave a key its value."""
        layer, keys = self._place(key)
        return layer.document.error(keys, problem)

    def skip(self, key: str, why: str, *inner: str) -> None:
        layer, keys = self._place(key, *inner)
        layer.skip(keys, why)

    @property
    def skipped(self) -> list[str]:
        """What loading has skipped so far."""
        return [warning for layer in self.layers for warning in layer.skipped.values()]

    def _place(self, key: str, *inner: str) -> tuple[ConfigLayer, Keys]:
        places = [(entry.layer, (*entry.keys, *inner)) for entry in reversed(self.given(key))]
        exact = [(layer, keys) for layer, keys in places if keys in layer.document.lines]
        return [*exact, *places, (self.own, (key,))][0]


def _module_options(spec: CreatureSpec) -> list[dict[str, object]]:
    modules = [*spec.tools, *spec.plugins, *spec.triggers, spec.input, spec.output]
    modules += [plugin for subagent in spec.subagents for plugin in subagent.plugins]
    return [module.options for module in modules if module]


def _merged(old: object, new: object) -> object:
    if isinstance(old, dict) and isinstance(new, dict):
        return old | new
    if isinstance(old, Section) and isinstance(new, type(old)):
        return old.model_copy(update={key: getattr(new, key) for key in new.model_fields_set})
    return new
