"""A new creature to start from."""

import shutil
from pathlib import Path

from kt_engine.errors import ConfigError

_TEMPLATE = Path(__file__).with_name("template")


def scaffold(folder: Path) -> list[str]:
    """Fill a new or empty folder, and return the names of its files."""
    files = [path for path in sorted(_TEMPLATE.rglob("*.*")) if path.suffix != ".pyc"]
    names = [file.relative_to(_TEMPLATE).as_posix() for file in files]
    try:
        if folder.exists() and (folder.is_file() or any(folder.iterdir())):
            raise ConfigError(f"{folder} already exists. Choose another name")
        for file, name in zip(files, names, strict=True):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, folder / name)
    except OSError as error:
        raise ConfigError(f"{folder} cannot be made: {error.strerror}") from None
    return names
