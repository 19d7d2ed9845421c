"""Imports the Python files that a creature brings."""

import hashlib
import importlib
import sys
import traceback
from pathlib import Path
from types import ModuleType

from kt_engine.config.fields import typed
from kt_engine.config.hints import nearest
from kt_engine.creature.lineage import Layer
from kt_engine.creature.spec import ModuleSpec
from kt_engine.errors import ConfigError


def instantiate(spec: ModuleSpec, layer: Layer, *methods: str) -> object:
    """The entry's class, made with its options. It must have one of the methods, if any given."""
    if not spec.module or not spec.attribute:
        raise ConfigError("give the `module` (a Python file) and the `class` in it")
    members = vars(import_file(layer.path(spec.module)))
    classes = {name: member for name, member in members.items() if isinstance(member, type)}
    if spec.attribute not in classes:
        hint = nearest(spec.attribute, classes)
        raise ConfigError(f"{spec.module} has no class `{spec.attribute}`. {hint}")
    try:
        made = classes[spec.attribute](**{k: typed(v) for k, v in spec.options.items()})
    except Exception as error:
        raise ConfigError(f"{spec.attribute}: {type(error).__name__}: {error}") from None
    if methods and not any(hasattr(made, method) for method in methods):
        raise ConfigError(f"{spec.attribute} needs a method `{methods[0]}`")
    return made


def import_file(file: Path) -> ModuleType:
    """Each folder is a package of its own, so two creatures may both have a `tools.py`."""
    file = file.resolve()
    if not file.is_file() or file.suffix != ".py":
        raise ConfigError(f"there is no Python file {file}")
    name = f"kt_creature_{hashlib.sha256(bytes(file.parent)).hexdigest()[:12]}"
    sys.modules.setdefault(name, ModuleType(name)).__path__ = [str(file.parent)]
    importlib.invalidate_caches()
    try:
        return importlib.import_module(f"{name}.{file.stem}")
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        line = next((f":{f.lineno}" for f in reversed(frames) if f.filename == str(file)), "")
        missing = error.name if isinstance(error, ModuleNotFoundError) else None
        beside = missing and file.with_name(f"{missing}.py").exists()
        hint = f". For a file beside it, write `from . import {missing}`" if beside else ""
        raise ConfigError(f"{file}{line}: {type(error).__name__}: {error}{hint}") from None
