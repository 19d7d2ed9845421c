"""Improving a creature: editing it as a draft, and trying a change before it goes live."""
