"""Putting a file in place, whole or not at all."""

import itertools
import os
import tempfile
from pathlib import Path

PRIVATE, SHARED = 0o600, 0o644


def write_whole(file: Path, text: str, mode: int) -> None:
    """Until it is complete, only its owner can read it. A link is written through."""
    file = file.resolve()
    descriptor, draft = tempfile.mkstemp(dir=file.parent, prefix=f".{file.name}-")
    try:
        with os.fdopen(descriptor, "w", encoding="utf-8") as stream:
            stream.write(text)
            stream.flush()
            os.fsync(descriptor)
        Path(draft).chmod(mode)
        Path(draft).replace(file)
    finally:
        Path(draft).unlink(missing_ok=True)


def keep_a_copy(file: Path) -> Path:
    """A private one, under a name that is not taken."""
    names = (f"{file.name}.bak{number or ''}" for number in itertools.count())
    copy = next(path for path in map(file.with_name, names) if not os.path.lexists(path))
    copy.touch(mode=PRIVATE, exist_ok=False)
    copy.write_bytes(file.read_bytes())
    return copy
