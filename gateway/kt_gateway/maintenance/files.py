"""Walking folders that tools have written in, where no link is to be followed."""

import os
import stat
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from kt_gateway.maintenance import trash

_DEEPEST = 200


@dataclass(frozen=True, slots=True)
class WalkedFile:
    path: Path
    status: os.stat_result
    folder: int
    """The open folder that it is in. Unlike its path, that cannot be swapped for a link."""


def walk(root: Path, skipped: Callable[[str], None] = lambda _: None) -> Iterator[WalkedFile]:
    """All that is under the root, each folder before what is in it. Things may vanish meanwhile."""

    def unreadable(error: OSError) -> None:
        if not isinstance(error, FileNotFoundError):
            skipped(f"{error.filename}: {error.strerror}")

    if not root.is_dir():
        return
    # With the dot, the root itself may be a link: to a larger disk, say.
    for where, folders, files, folder in os.fwalk(f"{root}/.", onerror=unreadable):
        if len((here := Path(where)).parts) - len(root.parts) > _DEEPEST:
            skipped(f"{here}: it is nested too deeply")
            folders.clear()
            continue
        if here == root:
            folders[:] = [name for name in folders if not name.startswith(trash.PREFIX)]
        for name in (*folders, *files):
            try:
                status = os.stat(name, dir_fd=folder, follow_symlinks=False)
            except OSError as error:
                unreadable(error)
            else:
                yield WalkedFile(here / name, status, folder)


def remove_older(root: Path, before: float) -> int:
    """Remove the files, and the empty folders, that last changed before a time. Counts files."""
    count = 0
    for found in walk(root):
        # Unpacking an archive sets the first of these to long ago.
        if max(found.status.st_mtime, found.status.st_ctime) >= before:
            continue
        with suppress(OSError):  # it is gone, or not empty
            if not stat.S_ISDIR(found.status.st_mode):
                os.unlink(found.path.name, dir_fd=found.folder)
                count += 1
            elif found.path.parent != root:  # a tool may be at work in an empty workspace
                os.rmdir(found.path.name, dir_fd=found.folder)
    return count
