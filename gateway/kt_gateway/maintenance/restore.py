"""From a backup to a data folder, at the same path or any other."""

import gzip
import os
import shutil
import tarfile
import zlib
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

from pydantic import ValidationError

from kt_engine.errors import ConfigError, ConflictError, StoreError
from kt_gateway.db.data_folder import DataFolder
from kt_gateway.maintenance.backup import MANIFEST, MANIFESTS, BackupManifest, settle_snapshot

_DAMAGE = (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError, ValidationError)


def restore(folder: DataFolder, backup: Path) -> BackupManifest:
    """Nothing is put in place until all of it has been unpacked and checked."""
    if not backup.is_file():
        raise ConfigError(f"there is no file {backup}")
    with folder.serving():
        if taken := sorted(p.name for p in folder.path.iterdir() if p.stem != "serve"):
            raise ConflictError(
                f"{folder.path} is not empty: it has {taken[0]}."
                " Move the folder away, or set another `data_dir`"
            )
        try:
            with TemporaryDirectory(prefix=".restoring-", dir=folder.path) as scratch:
                manifest = _unpack(backup, unpacked := DataFolder(Path(scratch).resolve()))
                settle_snapshot(unpacked.database, manifest.homes, folder.path)
                for path in sorted(unpacked.path.iterdir(), key=unpacked.database.__eq__):
                    path.rename(folder.path / path.name)  # the database comes last
                os.sync()
        except _DAMAGE as error:
            text = f"{backup} is damaged, or is not from `kt-gateway backup`: {error}"
            raise ConfigError(text) from None
        except OSError as error:
            raise StoreError(f"cannot restore {backup}: {error}") from None
    return manifest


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
