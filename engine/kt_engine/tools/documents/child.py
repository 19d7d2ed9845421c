"""The child process. It answers each pickled call on stdin with a line of JSON, under limits."""

import json
import os
import pickle
import resource
import signal
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from typing import Any

from kt_engine.tools.documents.records import TooLargeError, UnreadableError
from kt_engine.util.text import well_formed

_MEMORY = 2**30


def main() -> None:
    os.nice(10)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(ValueError, OSError):  # The limit is lower already, or macOS refuses it.
        resource.setrlimit(resource.RLIMIT_AS, (_MEMORY, _MEMORY))
    # What a library prints must not end up among the answers.
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    requests = os.fdopen(0, "rb")
    while requests.peek(1):
        work, seconds = pickle.load(requests)
        # The alarm has no handler, so it ends even native code, and even if the parent is gone.
        signal.setitimer(signal.ITIMER_REAL, seconds)
        answers.write(well_formed(json.dumps(_answer(work), ensure_ascii=False)).encode() + b"\n")
        answers.flush()
        signal.setitimer(signal.ITIMER_REAL, 0)


def _answer(work: Callable[[], Any]) -> dict[str, object]:
    try:
        return {"value": asdict(work())}
    except UnreadableError as error:
        failure = error
    except MemoryError:
        failure = TooLargeError("it is too large to read within the limit on memory")
    except Exception as error:  # A damaged file can make a parser raise anything.
        failure = UnreadableError(f"it is damaged ({str(error)[:200] or repr(error)})")
    return {"error": type(failure).__name__, "message": str(failure)}


if __name__ == "__main__":
    main()
