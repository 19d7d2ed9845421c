"""Removing the workspaces and media of whole audiences: at once out of reach, then off the disk."""

import secrets
import stat
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from kt_engine.session.parties import Audience
from kt_gateway.db.data_folder import DataFolder

PREFIX = ".trash-"


@dataclass(frozen=True, slots=True)
class Trash:
    folder: DataFolder
    name: str

    def take(self, audiences: Sequence[Audience]) -> None:
        """Until `close`, only the first call does anything: what is put there later stays."""
        for heap, folder_of in zip(
            self._heaps, (self.folder.workspace, self.folder.media), strict=True
        ):
            if heap.exists():
                continue
            (unfinished := heap.with_suffix(".part")).mkdir(parents=True, exist_ok=True)
            for audience in audiences:
                with suppress(FileNotFoundError):
                    _move(folder_of(audience), unfinished)
            unfinished.rename(heap)

    def empty(self) -> None:
        for heap in self._heaps:
            while heap.exists() and (paths := list(heap.iterdir())):
                for path in paths:
                    _take_apart(path, heap)

    def close(self) -> None:
        for heap in self._heaps:
            with suppress(FileNotFoundError):
                heap.rmdir()

    @property
    def _heaps(self) -> list[Path]:
        """One beside the workspaces and one beside the media, which may be on different disks."""
        roots = self.folder.workspaces, self.folder.all_media
        return [root / f"{PREFIX}{self.name}" for root in roots]


def _take_apart(path: Path, heap: Path) -> None:
    """Its folders move to the top of the heap, so that no depth is too great."""
    if not _is_folder(path):
        return path.unlink()
    for inner in list(path.iterdir()):
        if _is_folder(inner):
            _move(inner, heap)
        else:
            inner.unlink()
    return path.rmdir()


def _move(folder: Path, into: Path) -> None:
    if _is_folder(folder):
        folder.chmod(0o700)  # a tool may have made it read-only
    folder.rename(into / secrets.token_hex(8))


def _is_folder(path: Path) -> bool:
    return stat.S_ISDIR(path.lstat().st_mode)
