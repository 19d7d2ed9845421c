"""What hosts an `Agent` or a `Terrarium`, in place of a gateway."""

from collections.abc import AsyncIterator
from contextlib import AbstractContextManager, asynccontextmanager, nullcontext
from pathlib import Path

from kt_engine.errors import SessionLockedError
from kt_engine.library.approver import Approve, answer_approvals
from kt_engine.library.session_client import CALLER
from kt_engine.runtime.engine import Engine
from kt_engine.store.sqlite import Sqlite
from kt_engine.store.store import Store
from kt_engine.turn.host import Approvals, Host
from kt_engine.util.background import in_background

LIBRARY = "library"


def library_host(pwd: Path, approve: Approve | None) -> Host:
    approvals = Approvals(ask=lambda *_: ()) if approve else Approvals()
    return Host(LIBRARY, lambda _: pwd, lambda _: pwd / ".kt" / "media", approvals=approvals)


@asynccontextmanager
async def own_store(file: Path | None) -> AsyncIterator[Store]:
    """No one else may use the file meanwhile. With none, it is in memory."""
    with _only_user_of(file) if file else nullcontext():
        store = await Store.open(await Sqlite.open(file))
        try:
            yield store
        finally:
            await store.database.close()


@asynccontextmanager
async def approving(engine: Engine, approve: Approve | None) -> AsyncIterator[None]:
    async with (
        in_background(answer_approvals(engine, approve, CALLER)) if approve else nullcontext()
    ):
        yield


def _only_user_of(file: Path) -> AbstractContextManager[object]:
    from filelock import FileLock, Timeout

    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        return FileLock(f"{file}.lock").acquire(blocking=False)
    except Timeout:
        raise SessionLockedError(f"another agent is using {file}. Stop it first") from None
