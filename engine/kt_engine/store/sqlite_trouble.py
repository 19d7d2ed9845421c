"""What can be wrong with a SQLite file or its disk, rather than with one statement."""

import sqlite3
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, slots=True)
class Trouble:
    cause: str
    """Fit for strangers to read: it names no path."""
    fix: str


_RESTORE = "The file has been left as it is: restore a backup, or move it away to start afresh"

FULL = Trouble("the disk is full or refuses writes", "Make room, or check its quota and health")
DAMAGED = Trouble("the database is damaged", _RESTORE)
GONE = Trouble("the database has been moved, deleted or emptied", "Put it back, or restart")


class FileGoneError(sqlite3.OperationalError):
    """SQLite would go on writing, to a file that the next start cannot find."""


def trouble_of(error: Exception) -> Trouble | None:
    if isinstance(error, FileGoneError):
        return GONE
    code = getattr(error, "sqlite_errorcode", 0)
    if code == sqlite3.SQLITE_CORRUPT_VTAB:  # only the search index, which can be made again
        return None
    return {
        sqlite3.SQLITE_FULL: FULL,
        sqlite3.SQLITE_IOERR: FULL,  # as for a quota, or a limit on the size of files
        sqlite3.SQLITE_CORRUPT: DAMAGED,
        sqlite3.SQLITE_NOTADB: DAMAGED,
    }.get(code & 0xFF)


def explained(error: Exception) -> str:
    trouble = trouble_of(error)
    return f"{trouble.cause} ({error}). {trouble.fix}" if trouble else str(error)


def identity(path: Path) -> int | None:
    """None for a file that is missing or empty."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino if status.st_size else None


def stray_log(path: Path) -> Path | None:
    """A write-ahead log whose database is gone. Opening that would delete the log."""
    log = Path(f"{path}-wal")
    return log if identity(log) is not None and identity(path) is None else None
