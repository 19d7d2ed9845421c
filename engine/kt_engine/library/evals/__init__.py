"""Trials: turns that change nothing, for replaying real ones and for running test cases."""
