"""A creature's config, and those that it inherits from through `base_config`."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from kt_engine.config.document import Document
from kt_engine.config.fields import Section
from kt_engine.config.hints import nearest
from kt_engine.creature.locate import locate, relative
from kt_engine.creature.spec import CreatureSpec
from kt_engine.errors import ConfigError

S = TypeVar("S")


@dataclass(frozen=True)
class Layer:
    """One config file. Its paths are relative to its own folder, whoever inherits them."""

    document: Document
    spec: CreatureSpec

    def path(self, text: str) -> Path:
        return self.document.path.parent / relative(text)


@dataclass(frozen=True)
class Entry(Generic[S]):
    """An item of a list in some layer."""

    spec: S
    layer: Layer
    keys: tuple[str, int]

    def blamed(self) -> AbstractContextManager[None]:
        return self.layer.document.blamed(*self.keys)


@dataclass(frozen=True)
class Lineage:
    layers: tuple[Layer, ...]
    """The oldest ancestor first."""

    @classmethod
    def load(cls, source: Path | Document, env: Mapping[str, str]) -> "Lineage":
        layers: list[Layer] = []
        while True:
            document = Document.load(source, env) if isinstance(source, Path) else source
            spec = document.read(CreatureSpec)
            layers.append(Layer(document, spec))
            for key in set(spec.no_inherit) - set(CreatureSpec.model_fields):
                hint = nearest(key, CreatureSpec.model_fields)
                raise document.error(("no_inherit",), f"unknown key `{key}`. {hint}")
            if not spec.base_config:
                return cls(tuple(reversed(layers)))
            with document.blamed("base_config"):
                source = file = locate(spec.base_config, document.path.parent)
            if file in (files := [layer.document.path for layer in layers]):
                circle = " -> ".join(str(path) for path in [*files, file])
                raise document.error(("base_config",), f"these inherit in a circle: {circle}")

    @property
    def own(self) -> Layer:
        return self.layers[-1]

    def giving(self, *keys: str) -> list[Layer]:
        """The layers that count for a key: those since the last that refused to inherit it."""
        layers: list[Layer] = []
        for layer in self.layers:
            if set(keys) & set(layer.spec.no_inherit):
                layers = []
            layers.append(layer)
        return layers

    def joined(self, key: str, kind: type[S]) -> list[Entry[S]]:
        """A list, in which a child's item takes the place of an inherited one of its name."""
        entries: dict[object, Entry[S]] = {}
        for layer in self.giving(key):
            for index, spec in enumerate(getattr(layer.spec, key)):
                entries[getattr(spec, "name", None) or object()] = Entry(spec, layer, (key, index))
        return list(entries.values())

    def value(self, key: str) -> Any:
        """The youngest that is given. Mappings are merged, one level deep."""
        value = None
        under_controller = key in type(self.own.spec.controller).model_fields
        for layer in self.giving(key, "controller" if under_controller else key):
            for section in (layer.spec, layer.spec.controller):
                if (given := getattr(section, key, None)) is not None:
                    value = _merged(value, given)
        return value

    def error(self, key: str, problem: str) -> ConfigError:
        """An error at the line that gave a key its value."""
        for layer in reversed(self.layers):
            for keys in (("controller", key), (key,)):
                if keys in layer.document.lines:
                    return layer.document.error(keys, problem)
        return self.own.document.error((key,), problem)


def _merged(old: object, new: object) -> object:
    if isinstance(old, dict) and isinstance(new, dict):
        return old | new
    if isinstance(old, Section) and isinstance(new, type(old)):
        return old.model_copy(update={key: getattr(new, key) for key in new.model_fields_set})
    return new
