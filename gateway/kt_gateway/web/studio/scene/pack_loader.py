"""Reads the packs. What is wrong in one is left out, and noted."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from kt_engine.config.faults import reason_of
from kt_engine.config.files import read_text
from kt_engine.config.hints import nearest
from kt_engine.errors import ConfigError
from kt_engine.util.text import well_formed
from kt_gateway.config.load import Config
from kt_gateway.web.studio.scene.pack import Gear, Pack, Theme

_BUILT_IN = Path(__file__).with_name("packs")
_DEFAULT_FOLDER = "packs"
_MOST_FILES = 50
_LARGEST = 100_000
_MOST_FAULTS = 20
_LONGEST_NOTE = 400

_Keys = tuple[str | int, ...]


class MergedPacks(BaseModel):
    """All packs as one. Of two things with one name, the later file's is kept."""

    kind: Literal["packs"] = "packs"
    themes: dict[str, Theme] = {}
    gear: dict[str, Gear] = {}
    wear: dict[str, list[str]] = {}
    notes: list[str] = []


@dataclass(frozen=True, slots=True)
class PackFile:
    path: Path
    size: int
    changed: int


@dataclass(frozen=True, slots=True)
class PackListing:
    """While this stays equal, there is nothing to read again."""

    files: tuple[PackFile, ...]
    problem: str = ""


def list_packs(config: Config) -> PackListing:
    given = config.settings.studio.packs
    folder = config.folder / Path(given or _DEFAULT_FOLDER).expanduser()
    built_in = tuple(_files_in(_BUILT_IN))
    try:
        own = list(_files_in(folder))
    except OSError as error:
        problem = f"{folder}: {error.strerror}. Check `studio.packs` in gateway.yaml"
        return PackListing(built_in, problem if given else "")
    problem = f"{folder}: only the first {_MOST_FILES} packs are read" if own[_MOST_FILES:] else ""
    return PackListing((*built_in, *own[:_MOST_FILES]), problem)


def _files_in(folder: Path) -> Iterator[PackFile]:
    for path in sorted(folder.iterdir()):
        if path.suffix.lower() == ".json" and not path.name.startswith(".") and path.is_file():
            with suppress(FileNotFoundError):  # an editor is replacing it
                status = path.stat()
                yield PackFile(path, status.st_size, status.st_ctime_ns)


def merge_packs(listing: PackListing) -> MergedPacks:
    packs, notes = MergedPacks(), [listing.problem] if listing.problem else []
    outfits: dict[str, tuple[str, list[str]]] = {}
    for file in listing.files:
        name = file.path.name
        try:
            pack, faults = _sound_part(_read_json(file))
        except ValueError as error:
            notes.append(f"{name} was skipped: {error}")
            continue
        notes += [f"{name}: {fault}" for fault in faults]
        packs.themes |= pack.themes
        packs.gear |= pack.gear
        outfits |= {wearer: (name, items) for wearer, items in pack.wear.items()}
    for wearer, (name, items) in outfits.items():
        packs.wear[wearer] = [item for item in items if item in packs.gear]
        notes += [
            f"{name}: wear.{wearer}: there is no gear `{item}`. {nearest(item, packs.gear)}"
            for item in items
            if item not in packs.gear
        ]
    packs.notes = [well_formed(note)[:_LONGEST_NOTE] for note in notes]
    return packs


def _read_json(file: PackFile) -> dict[str, object]:
    if file.size > _LARGEST:
        raise ValueError(f"it is larger than {_LARGEST // 1000} kB. Split it")
    try:
        data = json.loads(read_text(file.path))
    except ConfigError as error:
        raise ValueError(str(error).removeprefix(f"{file.path}:").strip()) from None
    except json.JSONDecodeError as error:
        raise ValueError(f"line {error.lineno} is not valid JSON: {error.msg}") from None
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    if not isinstance(data, dict):
        raise ValueError("a pack is an object with `themes`, `gear` or `wear`")
    return data


def _sound_part(data: dict[str, object]) -> tuple[Pack, list[str]]:
    """Takes the faulty elements out of the data, one by one."""
    faults: list[str] = []
    while len(faults) <= _MOST_FAULTS:
        try:
            return Pack.model_validate(data), faults
        except ValidationError as invalid:
            error = invalid.errors()[0]
        keys = _culprit(error)
        within = _dotted(error["loc"][len(keys) :])
        cause = reason_of(error)
        faults.append(f"{_dotted(keys)} was skipped: {within}{': ' if within else ''}{cause}")
        if not _remove(data, keys):
            raise ValueError(faults[-1])
    raise ValueError(f"it has more than {_MOST_FAULTS} faults. The first: {faults[0]}")


def _culprit(error: ErrorDetails) -> _Keys:
    """The smallest element that can be done without: a key, a shape, a prop, or a whole entry."""
    keys = error["loc"]
    if error["type"] == "unknown_key":
        return (*keys, error["ctx"]["key"])
    entry = 4 if keys[2:3] == ("props",) else 2
    is_shape = len(keys) > entry + 1 and keys[entry] == "shapes"
    return keys[: entry + 2 if is_shape else entry]


def _remove(data: Any, keys: _Keys) -> bool:
    """False if the keys do not lead there, as when a name is not well-formed text."""
    try:
        for key in keys[:-1]:
            data = data[key]
        if isinstance(data, list):
            data[int(keys[-1])] = None
        else:
            del data[keys[-1]]
    except LookupError:
        return False
    return True


def _dotted(keys: _Keys) -> str:
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in keys).lstrip(".")
