"""Erasing, retention, backup and restore."""
