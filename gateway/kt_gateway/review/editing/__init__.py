"""Editing a creature: its draft, publishing that, and going back to an earlier version."""
