"""Our packages on disk.

Each install gets a new folder, which never changes afterwards. It counts only once the package's
receipt names it, and a receipt is replaced in one step. So readers need no lock, and a crash
leaves at most a folder that nothing names, which the next change sweeps away.
"""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pydantic import BaseModel, ConfigDict, ValidationError

from kt_engine.errors import PackageError
from kt_engine.util.atomic_write import write_whole
from kt_engine.util.home import home


class InstallRecord(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    source: str
    """What `update` installs again: `@name[@version]`, a git URL or a folder."""
    location: str
    """The repository or folder that this led to."""
    ref: str | None = None
    commit: str | None = None
    slot: str | None = None
    """The folder that it was copied to. An editable package stays at its `location`."""
    previous_slot: str | None = None
    """Kept, since a running gateway still reads the files that it started with."""

    @property
    def editable(self) -> bool:
        return self.slot is None

    def root(self, name: str) -> Path:
        return (files_folder() / self.slot / name if self.slot else Path(self.location)).resolve()


def files_folder() -> Path:
    """Holds the packages' own files, and nothing else of the user's."""
    return _folder() / ".files"


def names() -> list[str]:
    return sorted(file.stem for file in _folder().glob("*.json"))


def read_receipt(name: str) -> InstallRecord | None:
    file = _receipt_file(name)
    try:
        return InstallRecord.model_validate_json(file.read_bytes())
    except FileNotFoundError:
        return None
    except OSError as error:
        raise PackageError(f"{file} cannot be read: {error.strerror}") from None
    except ValidationError:
        fix = f"Run `kt uninstall {name}`, and install it again"
        raise PackageError(f"{file} is damaged. {fix}") from None


def write_receipt(name: str, receipt: InstallRecord) -> None:
    if receipt.slot:
        _flush(files_folder() / receipt.slot)
    write_whole(_receipt_file(name), receipt.model_dump_json(indent=2).encode())


def remove_receipt(name: str) -> None:
    _receipt_file(name).unlink(missing_ok=True)


def new_slot() -> Path:
    (slot := files_folder() / secrets.token_hex(6)).mkdir()
    return slot.resolve()


@contextmanager
def changing() -> Iterator[None]:
    """One change at a time. The system releases the lock when its holder dies."""
    from filelock import FileLock

    try:
        home().mkdir(mode=0o700, parents=True, exist_ok=True)
        files_folder().mkdir(parents=True, exist_ok=True)
        with FileLock(_folder() / ".lock"):
            try:
                yield
            finally:
                _sweep()
    except OSError as error:
        raise PackageError(f"the packages in {_folder()} are unchanged: {error}") from None


def _folder() -> Path:
    return home() / "packages"


def _receipt_file(name: str) -> Path:
    return _folder() / f"{name}.json"


def _sweep() -> None:
    with suppress(PackageError, OSError):  # with a receipt unreadable, any folder may be in use
        receipts = filter(None, map(read_receipt, names()))
        used = {slot for receipt in receipts for slot in (receipt.slot, receipt.previous_slot)}
        for slot in files_folder().iterdir():
            if slot.name not in used:
                shutil.rmtree(slot, ignore_errors=True)


def _flush(folder: Path) -> None:
    """Syncs a folder to disk, so that after a power cut no receipt names missing files."""
    for path in (folder, *folder.rglob("*")):
        if not path.is_symlink():
            descriptor = os.open(path, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)
