"""Runs that another service starts."""
