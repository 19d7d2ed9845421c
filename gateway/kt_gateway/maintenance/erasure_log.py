"""The record of erasures, which a restore applies to a backup from before them.

It is in a file as well as in the database, since the database may be too damaged to read.
"""

import os
from collections.abc import Iterable
from contextlib import suppress

from pydantic import ValidationError

from kt_engine.errors import StoreError
from kt_engine.store.read_only import ReadOnlySqlite
from kt_gateway.db.data_folder import DataFolder
from kt_gateway.db.erasures import PAST_ERASURES, PastErasure


def log_erasures(folder: DataFolder, erasures: Iterable[PastErasure]) -> None:
    logged = {erasure.id for erasure in logged_erasures(folder)}
    # A line that a crash cut short must not spoil the next.
    if text := "".join(f"\n{e.to_json()}\n" for e in erasures if e.id not in logged):
        folder.erasure_log.touch(mode=0o600)
        with folder.erasure_log.open("a", encoding="utf-8") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())


def logged_erasures(folder: DataFolder) -> list[PastErasure]:
    found = []
    with suppress(FileNotFoundError):
        for line in folder.erasure_log.read_bytes().splitlines():
            with suppress(ValidationError):
                found.append(PastErasure.from_json(line))
    return found


def known_erasures(folder: DataFolder) -> list[PastErasure]:
    """Lists the erasures in the file, and those in the database if it can still be read."""
    found = logged_erasures(folder)
    with suppress(StoreError, ValidationError):
        rows = (
            ReadOnlySqlite(folder.database).read(PAST_ERASURES) if folder.database.exists() else []
        )
        found += [PastErasure.from_json(body) for (body,) in rows]
    return list(dict.fromkeys(found))
