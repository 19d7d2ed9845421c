"""Works out a creature's version from what is read while it loads."""

import hashlib
import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from kt_engine.config.files import noting_files, noting_texts, real
from kt_engine.creature.creature import Creature
from kt_engine.creature.version import Version
from kt_engine.loader.model_choice import model_id
from kt_engine.models.catalog import Models
from kt_engine.packages.manifest import manifest_file

# A model's address and key may differ from node to node, and do not change its answers.
_OF_A_MODEL = {"provider", "model", "temperature", "max_tokens", "reasoning_effort"}


def with_version(load: Callable[[], Creature], file: Path, models: Models) -> Creature:
    """Calls `load`, which must load the creature whose config is `file`."""
    with noting_files() as files, noting_texts() as read:
        creature = load()
    texts = {path: text for path, text in read.items() if not _describes_a_package(path)}
    parts = [(path.name, text) for path, text in texts.items()]
    parts += sorted((path.name, _source(path)) for path in files if path.suffix == ".py")
    names = {name for kin in creature.family() for name in kin.model_names}
    used = (models.settings[name] for name in names if name in models.settings)
    parts += sorted(("model", settings.model_dump_json(include=_OF_A_MODEL)) for settings in used)
    id = hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:12]
    model = model_id(creature.model, models)
    return replace(creature, version=Version(id, model, real(file).parent, texts))


def _describes_a_package(path: Path) -> bool:
    """Looking for one tool or skill reads these files of every package that is installed."""
    return path.suffix == ".link" or path == manifest_file(path.parent)


def _source(module: Path) -> str:
    with suppress(OSError):  # It lies beside a module that was imported, and may be unreadable.
        return module.read_text("utf-8", "replace")
    return ""
