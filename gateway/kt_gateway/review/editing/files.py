"""A creature's editable files. Each is named by its path from the config's folder."""

import hashlib
import json
import os
from itertools import count
from pathlib import Path

from kt_engine.config.files import read_text, real
from kt_engine.creature.version import Version
from kt_engine.errors import ConfigNotFoundError
from kt_engine.loader.locate import locate
from kt_engine.packages import list_packages
from kt_engine.packages.installed import files_folder

_EXTENSION = """\
# Whatever is not set here comes from the base.
base_config: {base}
system_prompt_file: prompt.md
# The prompt follows the base's. With this line, it takes its place:
# prompt_mode: replace
"""


def own_texts(version: Version, folder: Path) -> dict[str, str]:
    """Leaves out what belongs to a package, unless the config itself lies in that package."""
    folder = real(folder)
    # After an update, what was loaded lies in an installed folder that is no longer listed.
    packages = [real(files_folder()), *(each.root for each in list_packages())]
    roots = [root for root in packages if not folder.is_relative_to(root)]
    return {
        os.path.relpath(path, folder): text
        for path, text in version.texts.items()
        if not any(map(path.is_relative_to, roots))
    }


def extension(name: str, base: str, folder: Path) -> tuple[str, dict[str, str]]:
    """Returns the reference and texts of a creature that extends `base`, in a new folder."""
    stem = "".join(c if c.isalnum() else "-" for c in name)
    places = (f"creatures/{stem}" + (f"-{n}" if n > 1 else "") for n in count(1))
    place = next(place for place in places if not os.path.lexists(folder / place))
    if not base.startswith("@"):
        base = os.path.relpath(locate(base, folder), real(folder / place))
    config = _EXTENSION.format(base=json.dumps(base, ensure_ascii=False))
    return f"./{place}", {f"{place}/config.yaml": config, f"{place}/prompt.md": ""}


def on_disk(file: Path) -> str | None:
    try:
        return read_text(file)
    except ConfigNotFoundError:
        return None


def digest(text: str | None) -> str:
    """It is blank for a file that does not exist."""
    return "" if text is None else hashlib.sha256(text.encode()).hexdigest()
