"""Decides every access of the file tools, and makes it.

Sandboxed code may swap any name for a link at any moment. So a path is first resolved and judged,
and then opened one name at a time, following no link. A swap can only make the call fail.
"""

import fcntl
import hashlib
import os
import secrets
import shutil
import stat
import sys
import threading
import time
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from io import BytesIO
from itertools import islice
from pathlib import Path
from typing import BinaryIO, Literal

from kt_engine.packages.installed import files_folder
from kt_engine.tools.quota import disk_usage
from kt_engine.tools.setup import Folder
from kt_engine.tools.tool import ToolError
from kt_engine.util.text import well_formed

LARGEST_WHOLE = 16 * 2**20
_MOST_ENTRIES = 200_000
_LOCK_SECONDS = 10
_LOCKS = tuple(threading.Lock() for _ in range(64))  # shared among paths, so that none pile up


@dataclass(frozen=True, slots=True)
class FolderItem:
    path: Path
    kind: Literal["folder", "file", "link", "special"]


class FileScope:
    """What one call may reach. Every refusal and failure is a `ToolError`."""

    def __init__(
        self,
        workspace: Path,
        folders: Iterable[Folder] = (),
        hidden: Iterable[Path] = (),
        *,
        limit: int | None = None,
        seen: dict[str, str] | None = None,
    ) -> None:
        """`limit` is the workspace's, in bytes. `seen` has the versions that the session knows."""
        self._limit = limit
        self._seen = {} if seen is None else seen
        self._workspace = workspace.resolve()
        roots = (Folder(self._workspace, write=True), *folders)
        # Outermost first. Of two at one path, the read-only one counts as the inner.
        self._roots = sorted(roots, key=lambda root: (len(root.path.parts), not root.write))
        self._hidden = [path.resolve() for path in hidden]
        # These lie in the data folder by default, and are no part of its secrets.
        self._shown = (self._workspace, files_folder().resolve())

    def locate(self, path: str | Path, *, write: bool = False) -> Path:
        """Where a path really leads, if the call may go there."""
        try:
            real = Path(os.path.realpath(self._workspace / Path(path).expanduser()))
        except (OSError, ValueError, RuntimeError):
            raise ToolError(f"{str(path)!r} is not a usable path.") from None
        roots = self._roots_of(real)
        if not roots or self._is_hidden(real):
            others = (root.path for root in self._roots if root.path != self._workspace)
            places = " or ".join(["the workspace", *map(str, others)])
            raise ToolError(f"{path} is out of bounds. Use a path in {places}.")
        if write and not roots[-1].write:
            raise ToolError(f"{path} is in a read-only folder. Write in the workspace instead.")
        return real

    def name(self, real: Path) -> str:
        """How the model should spell a located path."""
        inside = real.is_relative_to(self._workspace)
        return str(real.relative_to(self._workspace) if inside else real)

    @contextmanager
    def open(self, path: str | Path) -> Iterator[BinaryIO]:
        with _explained(path), self._parent(self.locate(path)) as (folder, name):
            # Without O_NONBLOCK, opening a FIFO would wait for a writer.
            flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
            with _closing(os.open(name, flags, dir_fd=folder)) as descriptor:
                _require_file(os.fstat(descriptor), path)
                with os.fdopen(descriptor, "rb", closefd=False) as file:
                    yield file

    @contextmanager
    def view(self, path: str | Path) -> Iterator[BinaryIO]:
        """Opens a file whose content the session is about to see."""
        with self.open(path) as file:
            self._seen[self._key(self.locate(path))] = _version(file)
            yield file

    def version(self, path: str | Path) -> str:
        """Returns a digest of a file's content, or a blank if no file can be read there."""
        with suppress(ToolError), self.open(path) as file:
            return _version(file)
        return ""

    def read(self, path: str | Path, *, shown: bool = False) -> bytes:
        with self.view(path) if shown else self.open(path) as file:
            data = file.read(LARGEST_WHOLE + 1)
        if len(data) > LARGEST_WHOLE:
            raise ToolError(f"{path} is over {LARGEST_WHOLE >> 20} MB, too large for this tool.")
        return data

    def write(self, path: str, content: BinaryIO) -> None:
        with self._changing(path) as real:
            self._save(real, content, self.version(real), merges=False)

    def update(
        self,
        path: str,
        change: Callable[[bytes], bytes],
        *,
        default: bytes | None = None,
        merges: bool = True,
    ) -> None:
        """No other call writes the file meanwhile. `default` stands in for a missing one.

        A change `merges` if it keeps what others have changed, and so needs no fresh reading.
        """
        with self._changing(path) as real:
            old = self.version(real)
            data = change(self.read(path) if default is None or self._status(real) else default)
            self._save(real, BytesIO(data), old, merges=merges)

    def entries(self, path: str | Path) -> list[FolderItem]:
        """What a folder holds, by name, without what is hidden."""
        real = self.locate(path)
        with _explained(path), self._parent(real) as (parent, name):
            with _closing(_open_folder(name, parent)) as folder, os.scandir(folder) as scan:
                found = [_entry(real, item) for item in islice(scan, _MOST_ENTRIES + 1)]
            if len(found) > _MOST_ENTRIES:
                raise ToolError(f"{path} holds too many files to list.")
        visible = (entry for entry in found if not self._is_hidden(entry.path))
        return sorted(visible, key=lambda entry: entry.path.name)

    def is_folder(self, path: str) -> bool:
        with _explained(path):
            status = self._status(self.locate(path))
        return status is not None and stat.S_ISDIR(status.st_mode)

    def _status(self, real: Path) -> os.stat_result | None:
        with suppress(FileNotFoundError), self._parent(real) as (folder, name):
            return os.stat(name, dir_fd=folder, follow_symlinks=False)
        return None

    def _key(self, real: Path) -> str:
        return well_formed(self.name(real))

    def _save(self, real: Path, content: BinaryIO, old: str, *, merges: bool) -> None:
        """Replaces the file, if it is still at the version `old`."""
        key, new = self._key(real), _version(content)
        is_stale = old not in ("", self._seen.get(key, old))
        changed = ToolError(
            f"{key} has changed since you last read it, so nothing was written. Read it again,"
            " and make your change to what it holds now."
        )
        if is_stale and not merges and new != old:  # A repeat after a crash finds its own content.
            raise changed
        self._require_room(real, content.seek(0, os.SEEK_END))
        content.seek(0)
        with self._parent(real, create=True) as (folder, name):
            _lock(folder)
            if self.version(real) != old:  # Another process was quicker.
                raise changed
            _replace(folder, name, content)
        if not (is_stale and merges):  # The others' changes are still to be read.
            self._seen[key] = new

    def _require_room(self, real: Path, size: int) -> None:
        if self._limit is None or not _within(real, self._workspace):
            return
        old = self._status(real)
        growth = size - old.st_size if old else size + 1  # Even an empty file takes room.
        if growth > 0 and disk_usage(self._workspace) + growth > self._limit:
            raise ToolError(
                f"That would take the workspace over its limit of {self._limit >> 20} MB, so"
                " nothing was written. Delete files that are not needed, or write them empty."
            )

    def _roots_of(self, real: Path) -> list[Folder]:
        return [root for root in self._roots if _within(real, root.path)]

    def _is_hidden(self, real: Path) -> bool:
        return any(
            _within(real, hidden)
            and not any(_within(shown, hidden) and _within(real, shown) for shown in self._shown)
            for hidden in self._hidden
        )

    @contextmanager
    def _changing(self, path: str) -> Iterator[Path]:
        real = self.locate(path, write=True)
        with _explained(path), _LOCKS[hash(_parts(real)) % len(_LOCKS)]:
            yield real

    @contextmanager
    def _parent(self, real: Path, *, create: bool = False) -> Iterator[tuple[int, str]]:
        """The open folder that holds a located path, and its name there."""
        root = self._roots_of(real)[0].path  # the outermost: the way to an inner one can be swapped
        *way, name = real.parts[len(root.parts) :] or (".",)
        folder = _open_folder(str(root), None)
        try:
            for step in way:
                if create:
                    with suppress(FileExistsError):
                        os.mkdir(step, dir_fd=folder)
                folder, outer = _open_folder(step, folder), folder
                os.close(outer)
            yield folder, name
        finally:
            os.close(folder)


def write_in_workspace(workspace: Path, relative: str, data: bytes | Path) -> None:
    """Put bytes, or a copy of a trusted file, into a workspace. Raises `ToolError`."""
    with _explained(relative):
        workspace.mkdir(parents=True, exist_ok=True)
        with BytesIO(data) if isinstance(data, bytes) else data.open("rb") as content:
            FileScope(workspace).write(relative, content)


def _version(file: BinaryIO) -> str:
    """A digest of the content, or of a large file's start, size and time. It rewinds the file."""
    digest = hashlib.sha256(file.read(LARGEST_WHOLE))
    if (size := file.seek(0, os.SEEK_END)) > LARGEST_WHOLE:
        modified = 0 if isinstance(file, BytesIO) else os.fstat(file.fileno()).st_mtime_ns
        digest.update(f"{size} {modified}".encode())
    file.seek(0)
    return digest.hexdigest()[:32]


def _lock(folder: int) -> None:
    """Holds back other processes' file tools until the folder is closed.

    A command can take the same lock, so the wait for it is bounded.
    """
    deadline = time.monotonic() + _LOCK_SECONDS
    while True:
        try:
            return fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if time.monotonic() > deadline:
                raise ToolError("Another program has locked the folder. Try again.") from None
            time.sleep(0.005)
        except OSError:  # This file system cannot lock a folder.
            return None


def _parts(path: Path) -> tuple[str, ...]:
    if sys.platform == "darwin":  # where `DATA` and `data` are one folder
        return tuple(unicodedata.normalize("NFD", part.casefold()) for part in path.parts)
    return path.parts


def _within(path: Path, folder: Path) -> bool:
    return _parts(path)[: len(folder.parts)] == _parts(folder)


def _open_folder(name: str, parent: int | None) -> int:
    return os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)


def _entry(folder: Path, item: os.DirEntry[str]) -> FolderItem:
    path = folder / item.name
    if item.is_symlink():
        return FolderItem(path, "link")
    if item.is_dir(follow_symlinks=False):
        return FolderItem(path, "folder")
    return FolderItem(path, "file" if item.is_file(follow_symlinks=False) else "special")


def _require_file(status: os.stat_result, path: str | Path) -> None:
    if stat.S_ISDIR(status.st_mode):
        raise ToolError(f"{path} is a folder. Name a file in it.")
    if not stat.S_ISREG(status.st_mode):
        raise ToolError(f"{path} is not a regular file.")


def _replace(folder: int, name: str, content: BinaryIO) -> None:
    """A reader, or a crash, finds the old file or the new one and never a part."""
    try:
        old = os.stat(name, dir_fd=folder, follow_symlinks=False)
    except FileNotFoundError:
        old = None
    if old:
        _require_file(old, name)
        if not old.st_mode & 0o222:  # a rename would not ask
            raise ToolError(f"{name} is marked read-only.")
    draft = f".{secrets.token_hex(8)}.tmp"
    descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666, dir_fd=folder)
    try:
        with os.fdopen(descriptor, "wb") as file:
            if old:
                with suppress(PermissionError):
                    os.fchown(descriptor, old.st_uid, old.st_gid)
                os.fchmod(descriptor, old.st_mode & 0o777)
            shutil.copyfileobj(content, file)
            file.flush()
            os.fsync(descriptor)
        os.replace(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
    except BaseException:
        with suppress(OSError):
            os.unlink(draft, dir_fd=folder)
        raise


@contextmanager
def _closing(descriptor: int) -> Iterator[int]:
    try:
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def _explained(path: str | Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ToolError(f"{path}: {error.strerror or error}.") from error
