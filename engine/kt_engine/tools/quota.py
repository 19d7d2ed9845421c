"""The limit on a workspace's total size, which the file tools and the sandbox share."""

import os
import sys
from dataclasses import dataclass
from pathlib import Path

_BLOCK = 4096


@dataclass(frozen=True, slots=True)
class Quota:
    workspaces: Path
    """The folder of the workspaces that it bounds. A person's own folder lies elsewhere."""
    megabytes: int

    def limit_of(self, workspace: Path) -> int | None:
        """The bytes that a workspace may hold, if it is bounded."""
        is_bounded = workspace.resolve().is_relative_to(self.workspaces.resolve())
        return self.megabytes * 2**20 if is_bounded else None


def disk_usage(folder: Path) -> int:
    """The bytes in a folder, with at least a block for each name. It reads the disk, so it blocks.

    One that cannot be measured counts as full, since anything could be hidden in it.
    """
    total, waiting, counted = 0, [str(folder)], set[int]()
    while waiting:
        try:
            with os.scandir(waiting.pop()) as scan:
                entries = list(scan)
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError:
            return sys.maxsize
        for entry in entries:
            try:
                status = entry.stat(follow_symlinks=False)
            except (FileNotFoundError, NotADirectoryError):
                continue
            except OSError:
                return sys.maxsize
            total += _BLOCK if status.st_ino in counted else max(status.st_blocks * 512, _BLOCK)
            counted.add(status.st_ino)
            if entry.is_dir(follow_symlinks=False):
                waiting.append(entry.path)
    return total
