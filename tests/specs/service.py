"""What is checked for one service, and how the outcome is judged."""

import json
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pytest
import yaml

from tests.emulators.traffic import Exchange

VARIABLE = "KT_TEST_SPECS"


@dataclass(frozen=True)
class Problem:
    where: str
    """Such as `POST /channels/{channel_id}/messages request $.nonce`."""
    what: str
    test: str = ""

    def __str__(self):
        return f"{self.where}: {self.what}"


@dataclass(frozen=True)
class Allowed:
    """An exception: a problem that is accepted, with the reason."""

    pattern: str
    """A regular expression, which is searched for in `where: what`."""
    reason: str
    test: str = ""
    """A regular expression that limits the exception to the tests whose ids it is found in."""

    def covers(self, problem):
        return bool(re.search(self.pattern, str(problem)) and re.search(self.test, problem.test))


@dataclass(frozen=True)
class Service:
    file: str
    """The spec's name in the folder of specs."""
    published: str
    """Where to get it."""
    check: Callable[[dict, list[Exchange]], Iterable[Problem]]
    suites: tuple[str, ...] = ()
    """Pytest's arguments."""
    selects: Callable[[Exchange], bool] | None = None
    """Picks the service's exchanges. It is None where a file is checked, and no traffic."""
    exceptions: tuple[Allowed, ...] = ()

    def failures(self, spec, exchanges):
        """A line for each distinct thing that is wrong."""
        if self.selects and not exchanges:
            return ["No traffic was recorded."]
        problems = list(self.check(spec, exchanges))
        left = [p for p in problems if not any(each.covers(p) for each in self.exceptions)]
        tests = {str(problem): problem.test for problem in left}
        lines = [f"{text} ({n}x) {tests[text]}" for text, n in Counter(map(str, left)).items()]
        unused = (each for each in self.exceptions if not any(map(each.covers, problems)))
        return sorted(lines) + [f"Nothing needs the exception {each.pattern}" for each in unused]


@cache
def load(path):
    text = path.read_text(encoding="utf-8")
    if path.suffix == ".json":
        return json.loads(text)
    return yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))


def spec_for_test(file):
    if not (folder := os.environ.get(VARIABLE)):
        pytest.skip("`make test-specs` runs this", allow_module_level=True)
    return load(Path(folder) / file)
