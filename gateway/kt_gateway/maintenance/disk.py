"""How much of the disk the data folder takes."""

import shutil
import stat
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from kt_gateway.db.data_folder import DataFolder
from kt_gateway.maintenance.files import walk


@dataclass(frozen=True, slots=True)
class DiskUse:
    """In bytes."""

    database: int
    workspaces: int
    media: int
    free: int

    def __str__(self) -> str:
        total = self.database + self.workspaces + self.media
        return (
            f"{size_in_words(total)} in use (database {size_in_words(self.database)},"
            f" workspaces {size_in_words(self.workspaces)}, media {size_in_words(self.media)}),"
            f" {size_in_words(self.free)} free"
        )


def disk_use(folder: DataFolder) -> DiskUse:
    database = 0
    for file in folder.path.glob(f"{folder.database.name}*"):
        with suppress(FileNotFoundError):
            database += file.stat().st_size
    free = shutil.disk_usage(folder.path).free
    return DiskUse(database, _size(folder.workspaces), _size(folder.all_media), free)


def size_in_words(size: int) -> str:
    for unit, scale in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if size >= scale:
            return f"{size / scale:.1f} {unit}"
    return f"{size} B"


def _size(root: Path) -> int:
    return sum(found.status.st_size for found in walk(root) if stat.S_ISREG(found.status.st_mode))
