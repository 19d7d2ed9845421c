"""Walks and removes folders that tools have written in, without following any link."""

import os
import secrets
import stat
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from kt_engine.session.parties import Audience
from kt_gateway.db.data_folder import DataFolder

_DEEPEST = 200
_TRASH_PREFIX = ".trash-"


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
            folders[:] = [name for name in folders if not name.startswith(_TRASH_PREFIX)]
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


@dataclass(frozen=True, slots=True)
class Trash:
    """Moves audiences' workspaces and media out of reach at once, and deletes them later."""

    folder: DataFolder
    name: str

    def take(self, audiences: Sequence[Audience]) -> None:
        """Until `close`, only the first call does anything: what is put there later stays."""
        finders = self.folder.workspace, self.folder.media
        for trash_dir, folder_of in zip(self._bins, finders, strict=True):
            if trash_dir.exists():
                continue
            (unfinished := trash_dir.with_suffix(".part")).mkdir(parents=True, exist_ok=True)
            for audience in audiences:
                with suppress(FileNotFoundError):
                    _move(folder_of(audience), unfinished)
            unfinished.rename(trash_dir)

    def empty(self) -> None:
        for trash_dir in self._bins:
            while trash_dir.exists() and (paths := list(trash_dir.iterdir())):
                for path in paths:
                    _take_apart(path, trash_dir)

    def close(self) -> None:
        for trash_dir in self._bins:
            with suppress(FileNotFoundError):
                trash_dir.rmdir()

    @property
    def _bins(self) -> list[Path]:
        """One beside the workspaces and one beside the media, which may be on different disks."""
        roots = self.folder.workspaces, self.folder.all_media
        return [root / f"{_TRASH_PREFIX}{self.name}" for root in roots]


def _take_apart(path: Path, trash_dir: Path) -> None:
    """Its folders move to the top of the trash, so that no depth is too great."""
    if not _is_folder(path):
        return path.unlink()
    for inner in list(path.iterdir()):
        if _is_folder(inner):
            _move(inner, trash_dir)
        else:
            inner.unlink()
    return path.rmdir()


def _move(folder: Path, into: Path) -> None:
    if _is_folder(folder):
        folder.chmod(0o700)  # a tool may have made it read-only
    folder.rename(into / secrets.token_hex(8))


def _is_folder(path: Path) -> bool:
    return stat.S_ISDIR(path.lstat().st_mode)
