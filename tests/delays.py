"""`KT_TEST_DELAY` slows one kind of step in the tests' process, so that a rare race fails often."""

import random
import selectors
import time
from unittest.mock import patch

from kt_engine.store import sqlite

_SECONDS = 0.012  # This is longer than two polls of `until`.


def _commits(before, after):
    commit_group = sqlite.commit_group

    def slowly(*arguments):
        time.sleep(before)
        outcomes = commit_group(*arguments)
        time.sleep(after)
        return outcomes

    return patch.object(sqlite, "commit_group", slowly)


def _sockets():
    select, chance, due = selectors.DefaultSelector.select, random.Random(0), {}

    def slowly(selector, timeout=None):
        ready, now = select(selector, timeout), time.monotonic()
        for key, _ in ready:
            is_held = chance.random() < 0.25
            due.setdefault(key.fd, now + is_held * chance.expovariate(1 / _SECONDS))
        passed = [(key, mask) for key, mask in ready if due[key.fd] <= now]
        for key, _ in passed:
            del due[key.fd]
        if ready and not passed and timeout != 0:
            time.sleep(0.001)
        return passed

    return patch.object(selectors.DefaultSelector, "select", slowly)


DELAYS = {
    "before-commit": lambda: _commits(before=_SECONDS, after=0),
    "after-commit": lambda: _commits(before=0, after=_SECONDS),
    "sockets": _sockets,
}
