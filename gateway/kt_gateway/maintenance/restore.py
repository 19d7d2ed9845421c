"""From a backup to a data folder, at the same path or any other."""

import asyncio
import gzip
import os
import shutil
import tarfile
import zlib
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory, mkdtemp

from pydantic import ValidationError

from kt_engine.errors import ConfigError, ConflictError, StoreError
from kt_gateway.db.data_folder import DataFolder
from kt_gateway.db.erasures import PastErasure
from kt_gateway.maintenance.backup import MANIFEST, MANIFESTS, BackupManifest, check_snapshot
from kt_gateway.maintenance.deletion import Eraser
from kt_gateway.maintenance.erasure_log import known_erasures, log_erasures

_DAMAGE = (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError, ValidationError)


@dataclass(frozen=True, slots=True)
class Restored:
    made_at: float
    erasures_known: int
    erasures_repeated: int
    replaced: Path | None
    """Where the data that was there before has been put."""


def restore(
    folder: DataFolder, backup: Path, *, replace: bool = False, former: DataFolder | None = None
) -> Restored:
    """Nothing is put in place until all of it has been unpacked, checked and erased as need be.

    The erasures are those that the folder knows of, and those of a `former` one.
    """
    if not backup.is_file():
        raise ConfigError(f"there is no file {backup}")
    if former and not (former.database.exists() or former.erasure_log.exists()):
        raise ConfigError(f"{former.path} is not a data folder")
    with folder.serving():
        kept = folder.erasure_log, folder.key_file
        taken = [p for p in folder.path.iterdir() if p.stem != "serve" and p not in kept]
        if taken and not replace:
            raise ConflictError(
                f"{folder.path} is not empty: it has {min(taken).name}."
                " Add `--replace`, which sets its data aside, or set another `data_dir`"
            )
        try:
            known = {*known_erasures(folder), *(known_erasures(former) if former else ())}
            with TemporaryDirectory(prefix=".restoring-", dir=folder.path) as scratch:
                manifest = _unpack(backup, unpacked := DataFolder(Path(scratch).resolve()))
                check_snapshot(unpacked.database)
                repeated = _repeat_erasures(unpacked, known) if known else 0
                log_erasures(folder, {*known, *known_erasures(unpacked)})
                unpacked.erasure_log.unlink(missing_ok=True)
                replaced = _set_aside(folder)
                for path in sorted(unpacked.path.iterdir(), key=unpacked.database.__eq__):
                    path.rename(folder.path / path.name)  # the database comes last
                os.sync()
        except _DAMAGE as error:
            text = f"{backup} is damaged, or is not from `kt-gateway backup`: {error}"
            raise ConfigError(text) from None
        except OSError as error:
            raise StoreError(f"cannot restore {backup}: {error}") from None
    return Restored(manifest.made_at, len(known), repeated, replaced)


def _repeat_erasures(folder: DataFolder, known: set[PastErasure]) -> int:
    async def repeat() -> int:
        async with folder.store() as store:
            return await Eraser(store, folder).repeat(known)

    return asyncio.run(repeat())


def _set_aside(folder: DataFolder) -> Path | None:
    """Moves what a backup replaces. Installed packages and the like stay where they are."""
    database = sorted(folder.path.glob(f"{folder.database.name}*"))
    data = [*database, folder.workspaces, folder.all_media, *folder.secret_files]
    if not (present := list(filter(os.path.lexists, data))):
        return None
    aside = Path(mkdtemp(prefix="replaced-", dir=folder.path))
    for path in present:
        path.rename(aside / path.name)
    return aside


def _unpack(backup: Path, into: DataFolder) -> BackupManifest:
    with gzip.open(backup) as stream, tarfile.open(fileobj=stream, mode="r|") as archive:
        first = archive.next()
        if not first or first.name != MANIFEST or not first.isfile():
            raise tarfile.ReadError(f"it has no {MANIFEST}")
        manifest = MANIFESTS.validate_json((archive.extractfile(first) or stream).read())
        while member := archive.next():
            _write(archive, member, _place(member, into))
        while stream.read(2**20):  # the checksum is at the very end
            pass
    if not into.database.exists():
        raise tarfile.ReadError("it has no database")
    return manifest


def _place(member: tarfile.TarInfo, into: DataFolder) -> Path:
    """A link may point anywhere, as it did in its workspace, but none is written through."""
    path = into.path / PurePosixPath(member.name)
    if path in (into.database, *into.secret_files):
        belongs = member.isfile()
    else:
        belongs = any(root in path.parents for root in (into.workspaces, into.all_media))
    if not belongs or Path(os.path.realpath(path)) != path:
        raise tarfile.ReadError(f"{member.name!r} has no place in a data folder")
    return path


def _write(archive: tarfile.TarFile, member: tarfile.TarInfo, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if member.isdir():
        path.mkdir(exist_ok=True)
    elif member.issym():
        path.symlink_to(member.linkname)
    elif member.isfile() and (content := archive.extractfile(member)):
        with path.open("xb") as file:
            shutil.copyfileobj(content, file)
        path.chmod(member.mode & 0o777)
        os.utime(path, (member.mtime, member.mtime))
    else:
        raise tarfile.ReadError(f"{member.name!r} is no file, folder or link")
