"""The conformance suite on a real Synapse. Its DMs and its main room are encrypted."""

from tests.servers.conformance import conformance_tests

globals().update(conformance_tests())
