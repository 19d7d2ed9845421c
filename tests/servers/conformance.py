"""Runs the conformance suite in another module, against whatever `chat` fixture that has."""

import pytest

from tests.end_to_end import test_conformance


def conformance_tests(**skipped):
    """The suite's tests by name, for `globals().update`. Give a reason for each one to skip."""
    tests = {name: test for name, test in vars(test_conformance).items() if name[:5] == "test_"}
    assert skipped.keys() <= tests.keys(), "the suite has no such test"
    return tests | {name: _skipping(reason) for name, reason in skipped.items()}


def _skipping(reason):
    return lambda: pytest.skip(reason)
