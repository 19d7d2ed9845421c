"""Which other node each session has just been running on, and so is likely to linger on."""

import time
from collections import OrderedDict

from kt_engine.runtime.cluster.runner import LINGER_SECONDS
from kt_engine.session.parties import SessionId


class Placement:
    """It goes by the signals on the bus. If it is wrong, that node or the sweep makes up for it."""

    def __init__(self) -> None:
        self._seen: OrderedDict[SessionId, tuple[str, float]] = OrderedDict()

    def saw(self, session: SessionId, node: str) -> None:
        self._seen[session] = node, time.monotonic()
        self._seen.move_to_end(session)
        self._expire()

    def forget(self, node: str) -> None:
        self._seen = OrderedDict(item for item in self._seen.items() if item[1][0] != node)

    def node_of(self, session: SessionId) -> str | None:
        self._expire()
        return self._seen[session][0] if session in self._seen else None

    def _expire(self) -> None:
        oldest = time.monotonic() - LINGER_SECONDS
        while self._seen and next(iter(self._seen.values()))[1] < oldest:
            self._seen.popitem(last=False)
