"""One archive of the data folder, made while a gateway may be serving it.

The key to the vault is left out, so the tokens in an archive are of no use to whoever gets it.
"""

import io
import os
import sqlite3
import stat
import tarfile
from contextlib import closing
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from pydantic import TypeAdapter

from kt_engine.errors import ConfigError, StoreError
from kt_gateway.db.data_folder import DataFolder
from kt_gateway.maintenance.files import WalkedFile, walk

MANIFEST = "backup.json"


@dataclass(frozen=True, slots=True)
class BackupManifest:
    """The archive's first member. It is stored: add fields only with defaults."""

    homes: tuple[str, ...]
    """The data folder's path, in each way that records may spell it."""
    made_at: float


MANIFESTS = TypeAdapter(BackupManifest)


@dataclass(slots=True)
class Backup:
    path: Path
    files: int = 0
    skipped: list[str] = field(default_factory=list)


def back_up(folder: DataFolder, to: Path, now: float) -> Backup:
    """`to` is the archive, or a folder for it. It appears whole or not at all."""
    if not folder.database.exists():
        raise ConfigError(f"there is no database in {folder.path}. Give the gateway's `--config`")
    made = Backup(_archive_path(folder, to, now))
    try:
        with TemporaryDirectory(prefix=".kt-backup-", dir=made.path.parent) as scratch:
            # The database comes first, so that the files that it refers to exist by then.
            take_snapshot(folder.database, snapshot := Path(scratch, folder.database.name))
            (unfinished := Path(scratch, "archive")).touch(mode=0o600)
            with unfinished.open("wb") as file:
                with tarfile.open(fileobj=file, mode="w:gz", compresslevel=3) as archive:
                    _fill(archive, folder, snapshot, now, made)
                file.flush()
                os.fsync(file.fileno())
            unfinished.replace(made.path)
    except OSError as error:
        raise StoreError(f"cannot write {made.path}: {error.strerror}") from None
    return made


def _archive_path(folder: DataFolder, to: Path, now: float) -> Path:
    if to.is_dir():
        to /= f"kt-backup-{datetime.fromtimestamp(now, UTC):%Y%m%d-%H%M%S}.tar.gz"
    if not to.name.endswith((".tar.gz", ".tgz")):
        raise ConfigError(f"{to} is no folder. Give one that exists, or a name ending in .tar.gz")
    for root in (folder.workspaces, folder.all_media):
        if to.parent.resolve().is_relative_to(root.resolve()):
            raise ConfigError(f"creatures can read what is in {root}. Put the backup elsewhere")
    return to.absolute()


def _fill(
    archive: tarfile.TarFile, folder: DataFolder, snapshot: Path, now: float, made: Backup
) -> None:
    homes = str(folder.path), str(folder.path.resolve())
    manifest = MANIFESTS.dump_json(BackupManifest(homes, now))
    info = tarfile.TarInfo(MANIFEST)
    info.size, info.mtime = len(manifest), int(now)
    archive.addfile(info, io.BytesIO(manifest))
    snapshot.chmod(0o600)
    for file in (snapshot, *filter(Path.exists, folder.secret_files)):
        archive.add(file.resolve(), file.name)
    for root in (folder.workspaces, folder.all_media):
        for found in walk(root, made.skipped.append):
            _add(archive, found, str(found.path.relative_to(folder.path)), made)


def _add(archive: tarfile.TarFile, found: WalkedFile, name: str, made: Backup) -> None:
    """A link is kept as a link. Pipes and sockets are left out."""
    info, mode, content = tarfile.TarInfo(name), found.status.st_mode, None
    info.mode, info.mtime = mode & 0o777, int(found.status.st_mtime)
    try:
        if stat.S_ISDIR(mode):
            info.type = tarfile.DIRTYPE
        elif stat.S_ISLNK(mode):
            info.type = tarfile.SYMTYPE
            info.linkname = os.readlink(found.path.name, dir_fd=found.folder)
        elif stat.S_ISREG(mode):
            flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
            content = _Padded(os.open(found.path.name, flags, dir_fd=found.folder))
        else:
            return
    except OSError as error:
        if not isinstance(error, FileNotFoundError):
            made.skipped.append(f"{found.path}: {error.strerror}")
        return
    if content is None:
        archive.addfile(info)
        return
    with content:
        info.size = os.fstat(content.fileno()).st_size
        archive.addfile(info, content)
    made.files += 1


class _Padded(io.FileIO):
    """A tool may cut a file short while it is being read, after its size has been written down."""

    def read(self, size: int | None = -1, /) -> bytes:
        return super().read(size).ljust(size or 0, b"\0")


def take_snapshot(database: Path, copy: Path) -> None:
    """Copies the database as of one instant, while writers go on."""
    try:
        with closing(sqlite3.connect(database, timeout=10)) as connection:
            connection.execute("PRAGMA secure_delete=ON")  # which the copy takes over
            connection.execute("VACUUM INTO ?", [str(copy)])
    except sqlite3.Error as error:
        raise StoreError(f"cannot copy {database} to {copy.parent.parent}: {error}") from None


def check_snapshot(copy: Path) -> None:
    try:
        with closing(sqlite3.connect(copy)) as connection:
            if (found := connection.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
                raise sqlite3.DatabaseError(found)
    except sqlite3.Error as error:
        raise StoreError(f"the backup's database is damaged: {error}. Try an older one") from None
