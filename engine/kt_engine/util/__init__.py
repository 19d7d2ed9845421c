"""Plumbing that knows nothing of creatures."""
